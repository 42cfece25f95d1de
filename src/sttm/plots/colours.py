"""The colours of states, and the shades of heat maps."""

from functools import cache

from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

# Seven are Okabe and Ito's. The next five, and then eight more, were searched for to lie far from
# all the others (CIEDE2000), both as they are and under each kind of colour blindness.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#aa2244", "#00eeee", "#443366", "#ffbbaa", "#224400"),
    *("#aadd77", "#8877ee", "#997755", "#006666", "#0044aa", "#aa4488", "#775500", "#bbaa77"),
)

_BLUES, _GREYS = colormaps["Blues"], colormaps["Greys"]


def colours(numbers: list[int]) -> list[str]:
    """By a state's number if there are enough, so that naming or merging states changes none."""
    places = numbers if max(numbers) < len(PALETTE) else range(len(numbers))
    return [PALETTE[place % len(PALETTE)] for place in places]


def shade(share: float, is_trusted: bool = True) -> str:
    """White to dark blue, or else to grey. The square root keeps small shares visible."""
    depth = float(share) ** 0.5
    return to_hex(_BLUES(depth) if is_trusted else _GREYS(0.7 * depth))


@cache
def ink(background: str) -> str:
    """Black or white, whichever reads better on this colour."""
    red, green, blue = (channel**2.2 for channel in to_rgb(background))
    return "#000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else "#fff"
