"""Simulated clinical notes: three kinds of text at irregular times, under one known state."""

import numpy as np
import pandas as pd

from sttm.model.errors import require_count

_STATES = ("admitted", "worsening", "recovering", "stable")
# A patient's state from one day to the next.
_MOVES = np.array(
    [
        [0.60, 0.25, 0.15, 0.00],
        [0.00, 0.80, 0.20, 0.00],
        [0.00, 0.07, 0.78, 0.15],
        [0.00, 0.06, 0.04, 0.90],
    ]
)
# For each kind: the notes in an average day, the words of all its notes, and those of each state.
_KINDS = {
    "nursing": (
        0.9,
        "patient shift bed vitals checked overnight family care plan call bell skin turned "
        "monitor given per chart pain fluids room",
        (
            "arrived oriented belongings baseline wristband settled history allergies",
            "restless febrile confused oxygen suction escalated drowsy clammy",
            "sitting weaning sips brighter assisted chair eating physio",
            "independent walking comfortable showered slept cheerful dressed teaching",
        ),
    ),
    "physician": (
        0.6,
        "assessment exam reviewed labs impression continue discussed team plan dose history "
        "medication abdomen heart lungs noted rounds orders consult results",
        (
            "presents onset admit workup differential complaint cultures empiric",
            "sepsis hypotension deteriorating intensive broaden lactate failure urgent",
            "improving responding afebrile narrow taper trending resolving wean",
            "discharge outpatient oral home followup resolved prescriptions clinic",
        ),
    ),
    "radiology": (
        0.25,
        "chest view portable findings comparison technique contrast lobe left right cardiac "
        "silhouette pleural study image impression lungs osseous mediastinum report",
        (
            "initial baseline opacity suspected indication new screening focal",
            "increased worsening bilateral effusion consolidation edema progression diffuse",
            "decreased improved aeration clearing residual smaller interval partial",
            "clear normal unremarkable unchanged resolved intact negative expanded",
        ),
    ),
}
# Most of a note shows only its kind. These shares show its own state, and any state at random.
_TELLING, _MISLEADING = 0.12, 0.2
_MEAN_WORDS = 25


def simulate_notes(num_patients: int = 150, seed: int = 0) -> pd.DataFrame:
    """Make up hospital stays, with four states that follow a Markov chain from day to day.

    Days count from a patient's first note. A day may have no note, or several of any kind. Returns
    a row for each note: `sequence`, `time`, `kind`, `text` and `true_state`.
    """
    generator, rows = np.random.default_rng(require_count("seed", seed, 0)), []
    for patient in range(1, require_count("num_patients", num_patients) + 1):
        arrival = pd.Timestamp("2024-01-01") + pd.Timedelta(minutes=generator.integers(500_000))
        state, name = 0, f"patient-{patient:03}"
        rows.append((name, arrival, "nursing", _note("nursing", state, generator), _STATES[state]))
        for day in range(generator.integers(8, 30)):
            for kind, (rate, *_) in _KINDS.items():
                for minute in generator.integers(1, 24 * 60, generator.poisson(rate)):
                    time = arrival + pd.Timedelta(days=day, minutes=minute)
                    rows.append((name, time, kind, _note(kind, state, generator), _STATES[state]))
            state = generator.choice(len(_STATES), p=_MOVES[state])
    notes = pd.DataFrame(rows, columns=["sequence", "time", "kind", "text", "true_state"])
    return notes.sort_values(["sequence", "time"], ignore_index=True)


def _note(kind: str, state: int, generator: np.random.Generator) -> str:
    _, common, of_states = _KINDS[kind]
    sources = of_states[state], " ".join(of_states), common
    shares = _TELLING, _MISLEADING, 1 - _TELLING - _MISLEADING
    sizes = generator.multinomial(1 + generator.poisson(_MEAN_WORDS - 1), shares)
    words = [generator.choice(x.split(), n) for x, n in zip(sources, sizes, strict=True)]
    return " ".join(generator.permutation(np.concatenate(words)))
