"""Ratios of totals in groups of sequences: their errors, and a permutation test of many at once.

Each sequence has counts y and n, and a group's value is sum(y) / sum(n). Its variance comes from
the sequences' residuals y - value * n, so nothing is supposed of the documents within a sequence.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from .chains import Floats

_LEAST_TOTAL = 0.5  # A group with less has no value.
_CELLS_AT_ONCE = 2**22


class Counts(NamedTuple):
    """(M, ...) each sequence's mean over draws of the states, and (draws, G, ...) groups' sums."""

    means: Floats
    draws: Floats


class Errors(NamedTuple):
    """Standard errors from both the choice of sequences and the doubt about states."""

    sizes: Floats
    freedom: Floats

    @classmethod
    def of(cls, sampling: Floats, unsteadiness: Floats, doubts: Floats) -> Errors:
        """The degrees of freedom are Satterthwaite's, whose denominator is `unsteadiness`."""
        variance = sampling + doubts.var(axis=0) + 1e-18
        return cls(np.sqrt(variance), variance**2 / (unsteadiness + 1e-42))

    def margins(self, prob: float) -> Floats:
        return stdtrit(self.freedom, (1 + prob) / 2) * self.sizes

    def p_values(self, estimates: Floats) -> Floats:
        return 2 * stdtr(self.freedom, -abs(estimates) / self.sizes)


class Ratios:
    """Column r of `y` over column `of[r]` of `n`, in the groups that the (M,) `codes` give."""

    def __init__(self, y: Counts, n: Counts, of: NDArray[np.int64], codes: NDArray[Any]) -> None:
        self.y, self.n, self.of, self.codes, self.sizes = y, n, of, codes, np.bincount(codes)
        self.totals = n.draws.mean(axis=0)[:, of]
        self.values = _over(y.draws.mean(axis=0), self.totals)
        self.pairs = np.triu_indices(len(self.sizes), 1)[::-1]
        self.differences = self.values[self.pairs[0]] - self.values[self.pairs[1]]

    @cached_property
    def doubts(self) -> Floats:
        """(draws, G, R) how far each draw of the states moves each value."""
        return _over(self.y.draws - self.values * self.n.draws[..., self.of], self.totals)

    @cached_property
    def squares(self) -> Floats:
        """(G, R) sums of squared residuals."""
        y, n, rows = self.y.means, self.n.means, (self.codes == g for g in range(len(self.sizes)))
        pairs = zip(rows, np.nan_to_num(self.values), strict=True)
        return np.array([np.square(y[x] - value * n[x][:, self.of]).sum(0) for x, value in pairs])

    def errors(self) -> Errors:
        """(G, R) of the values."""
        sampling = self._own_variances(self.squares, self.totals)
        return Errors.of(sampling, sampling**2 / (self.sizes[:, None] - 1), self.doubts)

    def errors_of_differences(self, with_doubt: bool = True) -> Errors:
        """(pairs, R) of `differences`."""
        one, other = self.pairs
        own = self._own_variances(self.squares, self.totals) ** 2 / (self.sizes[:, None] - 1)
        sampling = self._pair_variances(self.squares, self.totals)
        doubts = self.doubts[:, one] - self.doubts[:, other] if with_doubt else np.zeros(1)
        return Errors.of(sampling, own[one] + own[other], doubts)

    def adjusted_p_values(self, num_shuffles: int, seed: int) -> Floats:
        """(pairs, R) a difference must pass three tests, so the first bounds false findings.

        Shuffling is exact if groups are random, but too kind if a small group varies more, which
        Student's t with Bonferroni's factor allows for. Both see only means over the draws of the
        states, so a difference must also stand out from the doubt about those.
        """
        gaps = self.differences
        student = self.errors_of_differences(with_doubt=False).p_values(gaps) * gaps.size
        doubted = self.errors_of_differences().p_values(gaps)
        return np.fmax.reduce([self._shuffled(num_shuffles, seed), student, doubted]).clip(0, 1)

    def _shuffled(self, num_shuffles: int, seed: int) -> Floats:
        """How often the largest |t| of all is as large as each, when the groups are shuffled."""
        # About the value of all sequences, so that single precision loses nothing by subtraction.
        y, n = self.y.means, self.n.means
        centre = y.sum(axis=0) / np.maximum(n.sum(axis=0)[self.of], 1e-9)
        terms = np.empty((len(y), 3 * y.shape[1] + 2 * n.shape[1]), np.float32)
        bounds = np.cumsum([*[y.shape[1]] * 3, n.shape[1]])
        r, rr, rn, n1, nn = np.split(terms, bounds, axis=1)
        n1[:], nn[:], rn[:] = n, n * n, n[:, self.of]
        r[:] = y - centre * n[:, self.of]
        rr[:] = r * r
        rn *= r
        whole, largest = terms.sum(axis=0, dtype=float), self.sizes.argmax()
        floor = 1e-3 * rr.sum(axis=0, dtype=float) * self.sizes[:, None] / len(y)

        def statistics(codes: NDArray[Any]) -> Floats:
            sums = np.zeros((len(codes), len(self.sizes), len(whole)))
            for group in set(range(len(self.sizes))) - {largest}:
                sums[:, group] = (codes == group).astype(np.float32) @ terms
            sums[:, largest] = whole - sums.sum(axis=1)
            r, rr, rn, n1, nn = np.split(sums, bounds, axis=-1)
            values = _over(r, totals := n1[..., self.of])
            squares = np.fmax(rr - 2 * values * rn + values**2 * nn[..., self.of], floor)
            gaps = abs(values[:, self.pairs[0]] - values[:, self.pairs[1]])
            return np.nan_to_num(gaps / np.sqrt(self._pair_variances(squares, totals) + 1e-12))

        generator, codes = np.random.default_rng(seed), self.codes.astype(np.int8)[None]
        (seen,), by_chance = statistics(codes), list[float]()
        block = max(_CELLS_AT_ONCE // max(len(y), 8 * seen.size), 1)
        for start in range(0, num_shuffles, block):
            copies = codes.repeat(min(block, num_shuffles - start), axis=0)
            by_chance.extend(statistics(generator.permuted(copies, axis=1)).max(axis=(1, 2)))
        # Small groups can be shuffled into themselves, and rounding must not break that tie.
        below = np.searchsorted(np.sort(by_chance), seen * (1 - 1e-3))
        return (1 + num_shuffles - below) / (1 + num_shuffles)

    def _own_variances(self, squares: Floats, totals: Floats) -> Floats:
        return _over(_over(squares, totals), totals) * (self.sizes / (self.sizes - 1))[:, None]

    def _pair_variances(self, squares: Floats, totals: Floats) -> Floats:
        """The larger of Welch's variance and the pooled one.

        Welch's is too small if a small group happens to lack a rare move. The pooled one is too
        small if the small group varies more.
        """
        spread = squares.sum(axis=-2, keepdims=True) / (totals.sum(axis=-2, keepdims=True) + 1e-9)
        both = np.array([self._own_variances(squares, totals), _over(spread, totals)])
        return (both[..., self.pairs[0], :] + both[..., self.pairs[1], :]).max(axis=0)


def _over(values: Floats, totals: Floats) -> Floats:
    return values / np.where(totals >= _LEAST_TOTAL, totals, np.nan)
