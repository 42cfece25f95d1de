import signal
import weakref

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def ctrl_c():
    """A function that presses Ctrl-C, even in a background job, which starts by ignoring it."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture
def unraisable_ctrl_c(ctrl_c):
    """Press it in a finaliser, where Python drops exceptions, as it does in JAX's GC callback."""
    return lambda: weakref.finalize(set(), ctrl_c)


@pytest.fixture(scope="session")
def ward_notes():
    """Shuffled notes of two kinds. Words show a week's `truth`, and each patient's `ailment`."""

    def simulate(num_patients, seed):
        generator, rows = np.random.default_rng(seed), []
        for patient in range(num_patients):
            truth, ailment = 0, patient % 2
            for week in range(10):
                for kind in ("<b>lab", "nurse"):
                    if generator.random() < 0.6 or week == 0:
                        pools = generator.choice([f"s{truth}", f"a{ailment}"], 8, p=[0.7, 0.3])
                        pools[[0, -1]] = f"s{truth}"
                        text = " ".join(f"{pool}{generator.choice(list('xyz'))}" for pool in pools)
                        day = 7 * week + (generator.integers(7) if week else 0)
                        time = pd.Timestamp("2024-01-01") + pd.Timedelta(days=patient + day)
                        place = ["<i>ward", "home"][truth]
                        rows.append((f"p{patient}", time, kind, place, text, truth, ailment))
                truth ^= generator.random() < 0.3
        columns = ["sequence", "time", "kind", "place", "text", "truth", "ailment"]
        return pd.DataFrame(rows, columns=columns).sample(frac=1, random_state=0, ignore_index=True)

    return simulate
