"""The two updates of the derivation note, as printed. Both are wrong, so this check fails.

    sttm check examples/printed_note.py

state_transitions.py has the right ones.
"""

from functools import partial

from sttm import STTM
from sttm.validation import tiny_corpora
from sttm.validation.note import printed_state_conditional, printed_topic_conditional

model = STTM(num_states=2, num_topics=2, alpha=1, beta=1, gamma=1)
conditionals = {
    "s": partial(printed_state_conditional, model),
    "z": partial(printed_topic_conditional, model),
}
cases = [(corpus,) for corpus in tiny_corpora(model)]
