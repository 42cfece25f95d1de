"""Relabelling of draws, so that a state or a topic means the same thing in all of them.

Each draw gets the permutation that best matches a reference (an assignment problem), and the
reference is then re-estimated from the relabelled draws. Raw labels play no part in the result.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from sttm.model.numerics.compiling import compiled

REFERENCE_DRAWS = 32
REFERENCE_ROUNDS = 4
# Documents at a time, so as to need no (D, S) table.
_BLOCK = 4096


class Reference(NamedTuple):
    """What the labels mean: each document's usual state, and each state's share of documents."""

    states: NDArray[Any]  # (D,)
    shares: NDArray[np.float64]  # (S,)

    def by_falling_share(self) -> Reference:
        order = np.argsort(-self.shares, kind="stable")
        return Reference(
            np.argsort(order).astype(self.states.dtype)[self.states], self.shares[order]
        )


def find_reference(
    draws: NDArray[Any], num_states: int, start: Reference | None = None
) -> Reference:
    """The states of one chain's (draws, D) values of s, numbered like `start` where they match."""
    draws = np.ascontiguousarray(draws[evenly_spaced(len(draws), REFERENCE_DRAWS)])
    if start is None:
        last = _by_first_appearance(draws[-1], num_states).astype(draws.dtype)[draws[-1]]
        start = Reference(last, np.bincount(last, minlength=num_states) / len(last))
    for _ in range(REFERENCE_ROUNDS):
        refined = summarise(draws, align_states(draws, start))
        if np.array_equal(refined.states, start.states):
            break
        start = refined
    return refined


def align_states(draws: NDArray[Any], reference: Reference) -> NDArray[np.int64]:
    """(draws, S) the aligned label of each raw label."""
    labels = np.empty((len(draws), len(reference.shares)), np.int64)
    for draw, states in enumerate(draws):
        rows, overlaps = _overlaps(states, reference.states, reference.shares)
        labels[draw] = best_match(overlaps)[rows]
    return labels


def summarise(draws: NDArray[Any], labels: NDArray[np.int64]) -> Reference:
    """Each document's most frequent aligned state, and the states' mean shares."""
    usual, totals = np.empty_like(draws[0]), np.zeros(labels.shape[1])
    for start in range(0, len(usual), _BLOCK):
        shares = memberships(draws[:, start : start + _BLOCK], labels)
        usual[start : start + _BLOCK] = shares.argmax(axis=1)
        totals += np.rint(shares.sum(axis=0) * len(draws))
    return Reference(usual, totals / draws.size)


def memberships(draws: NDArray[Any], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """(D, S) how often each document is in each aligned state."""
    counts = np.zeros((draws.shape[1], labels.shape[1]))
    tally(np.ascontiguousarray(draws), labels, counts)
    counts /= len(draws)
    return counts


def relabel(table: NDArray[Any], labels: NDArray[np.int64], size: int, *axes: int) -> NDArray[Any]:
    """Add up these axes of a table under `size` new labels. A start row stays last.

    The table and the (..., S) labels begin with the same axes, such as chains and draws.
    """
    draws, place = np.indices(labels.shape[:-1], sparse=True), labels.ndim - 1
    for axis in axes:
        old, starts = np.split(np.moveaxis(table, axis, place), labels.shape[-1:], place)
        new = np.zeros((*labels.shape[:-1], size, *old.shape[place + 1 :]), old.dtype)
        for label, rows in zip(np.moveaxis(labels, -1, 0), np.moveaxis(old, place, 0), strict=True):
            new[*draws, label] += rows
        table = np.moveaxis(np.concatenate([new, starts], place), place, axis)
    return table


def align_topics(draws: Sequence[sparse.csc_array]) -> NDArray[np.int64]:
    """(draws, K) the aligned label of each raw topic, from (K, V) counts of words."""
    roots = [draw.sqrt().tocsr() for draw in draws]
    chosen = [roots[index] for index in evenly_spaced(len(draws), REFERENCE_DRAWS // 4)]
    middle = chosen[len(chosen) // 2].T.toarray(order="C")
    matched = [root[np.argsort(best_match(root @ middle))] for root in chosen]
    reference = sum(matched[1:], matched[0]).T.toarray(order="C")
    return np.array([best_match(root @ reference) for root in roots])


def best_match(scores: NDArray[Any]) -> NDArray[np.int64]:
    """The column for each row, in the one-to-one matching with the highest total."""
    return linear_sum_assignment(scores, maximize=True)[1]


def evenly_spaced(size: int, most: int) -> NDArray[np.int64]:
    """Up to `most` positions spread over `size`, with the last one among them."""
    return np.linspace(size - 1, 0, min(size, most)).round().astype(np.int64)[::-1]


def _by_first_appearance(states: NDArray[Any], num_states: int) -> NDArray[np.int64]:
    first = np.full(num_states, len(states))
    np.minimum.at(first, states, np.arange(len(states)))
    return np.argsort(np.argsort(first, kind="stable"))


def _overlaps(
    states: NDArray[Any], reference: NDArray[Any], shares: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Documents in common, and each raw label's row, which must not depend on the label."""
    rows, size = _by_first_appearance(states, len(shares)), len(shares)
    counts = np.bincount((rows * size)[states] + reference, minlength=size**2).reshape(size, size)
    # Worth less than one document: it matches by size the states that are no document's usual one.
    return rows, counts + counts.sum(axis=1, keepdims=True) / len(states) * shares / 2


@compiled
def tally(draws: NDArray[Any], labels: NDArray[np.int64], counts: NDArray[np.float64]) -> None:
    """Add each document's aligned states to its row of `counts`."""
    for draw in range(len(draws)):
        for document in range(draws.shape[1]):
            counts[document, labels[draw, draws[draw, document]]] += 1
