from .collapsed.factors import state_conditional as state_conditional
from .collapsed.factors import topic_conditional as topic_conditional
from .derived.kernel import DerivedGibbs as DerivedGibbs
from .kernels import BlockedGibbs as BlockedGibbs
from .kernels import CollapsedGibbs as CollapsedGibbs
from .kernels import ReferenceGibbs as ReferenceGibbs
from .uncollapsed.kernel import UncollapsedGibbs as UncollapsedGibbs
