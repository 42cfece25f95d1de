from .corpus import Corpus as Corpus
from .counts import Counts as Counts
from .declaration import STTM as STTM
from .errors import InputError as InputError
from .marginal import marginal_model as marginal_model
from .parameters import Parameters as Parameters
from .parameters import Priors as Priors
from .simulation import simulate as simulate
