"""Work on all cores, for compiled loops that release the GIL."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from sttm.model.numerics.compiling import NUM_CORES


def on_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """The results in order. Only a few are made ahead, since each may be large."""
    with ThreadPoolExecutor(NUM_CORES, "sttm-summary") as pool:
        for first in range(0, len(items), NUM_CORES):
            yield from pool.map(function, items[first : first + NUM_CORES])
