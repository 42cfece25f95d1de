"""Work on all cores, for compiled loops that release the GIL."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from sttm.model.numerics.compiling import NUM_CORES

# The most that the results which are made ahead may take together.
_BYTES_AHEAD = 2**28


def on_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], bytes_each: int = 1
) -> Iterator[Result]:
    """The results in order. Only a few are made ahead, since each may be large."""
    threads = min(NUM_CORES, max(_BYTES_AHEAD // bytes_each, 1))
    with ThreadPoolExecutor(threads, "sttm-summary") as pool:
        for first in range(0, len(items), threads):
            yield from pool.map(function, items[first : first + threads])
