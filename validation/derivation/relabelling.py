"""Judge conditionals on partitions, where a model's labels only name its clusters.

Labels that lead to the same partition are one outcome, and their weights may be split in any way.
Where the model allows one labelling only, the sampler is taken to restore it after each draw.
"""

from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from ..exact.collapsing import CollapsedJoint
from ..exact.draws import Draws
from ..exact.enumeration import DiscreteDistribution
from ..exact.partitions import Partitions
from .claims import Answers, Claims, Conditionals, Logs, LogWeights, Moves, Said
from .findings import Counterexample
from .updates import Questions, Update, sites_of
from .weights import Weights, read_factors

SHARED = (
    "This is judged on partitions. Where several labels open the same new cluster, its true "
    "probability is shared among them as the claimed one is."
)


class PartitionClaims(Claims):
    """The same claims, with the labels of each answer set aside."""

    def __init__(
        self,
        partitions: Partitions,
        joint: CollapsedJoint,
        conditionals: Conditionals,
        args: tuple[Any, ...],
        log_weights: LogWeights,
        tolerance: float | None,
    ) -> None:
        super().__init__(joint, conditionals, args, log_weights, tolerance)
        self.partitions = partitions

    def can_enumerate(self, limit: int) -> bool:
        return len(self.configurations) <= limit

    @cached_property
    def _is_possible(self) -> NDArray[np.bool_]:
        return sum(self.true_factors.values(), np.zeros(self.space.size)) > -inf

    @cached_property
    def configurations(self) -> NDArray[np.int64]:
        return self.space.configurations(np.flatnonzero(self._is_possible))

    @cached_property
    def log_joint(self) -> NDArray[np.float64]:
        logs = np.full(self.space.size, -inf)
        logs[self.partitions.representatives] = self.partitions.log_joint
        return logs

    def posterior(self) -> DiscreteDistribution:
        return DiscreteDistribution(self.space, np.exp(self.log_joint - logsumexp(self.log_joint)))

    def shape(self, update: Update) -> tuple[int, ...]:
        if not self._is_open(update):
            return super().shape(update)
        # Room for every cluster that the others can make, and for a label beyond them.
        (group,) = (g for g in self.partitions.labels if update.variables[0] in g.variables)
        return (max(*super().shape(update), len(group.variables) + group.first + 1),)

    def _is_open(self, update: Update) -> bool:
        """Whether the weights may be of any length, as a restaurant's list of tables is."""
        site, *others = sites_of(update.key)
        return site in self.partitions.sites and not (others or self.partitions.symmetric)

    def moves(self, update: Update) -> Moves:
        targets, logs = super().moves(update)
        everywhere = Moves(
            np.arange(self.space.size)[:, None].repeat(logs.shape[1], axis=1),
            np.full((self.space.size, logs.shape[1]), np.nan),
        )
        own = self._is_possible
        everywhere.targets[own], everywhere.logs[own] = targets, logs
        return everywhere

    def _targets(self, asked: Questions) -> NDArray[np.int64]:
        near = self.partitions.canonical(asked.alternatives())
        return np.minimum(near, self.space.sizes - 1) @ self.space.strides

    def _read(self, result: Any, asked: Questions) -> dict[str, Weights]:
        open_ended = self._is_open(asked.updates[0])
        return read_factors(result, asked.shape, asked.key in self._in_logs, open_ended)

    def _possible(self, asked: Questions, joint: NDArray[Any]) -> NDArray[np.bool_]:
        return self._is_possible[asked.configurations @ self.space.strides]

    def _truth(self, asked: Questions, said: Said | None) -> Logs:
        reached = self.partitions.index(asked.alternatives())
        numbers, labels = self.partitions.representatives[reached], self.partitions.sites
        true = {name: x[numbers] for name, x in self.true_factors.items() if name not in labels}
        own = np.where(reached < 0, -inf, self.partitions.log_joint[reached] - sum(true.values()))
        site = sites_of(asked.key)[0]
        return true | {site: true.get(site, 0) + own + log_shares(reached, said)}

    def exact_factors(self, asked: Questions) -> list[dict[str, Fraction | None]]:
        return []

    def draws(self, asked: Questions) -> dict[str, Draws]:
        return {}

    def explain(self, found: Counterexample, answers: Answers, row: int) -> Counterexample:
        return replace(found, notes=(SHARED,))


def could_excuse(partitions: Partitions, answers: Answers) -> bool:
    """Whether each wrong answer has labels that lead to one partition, and so may yet be right."""
    if not answers.wrong.any():
        return not answers.unusable.any()
    reached = partitions.index(answers.asked.take(np.flatnonzero(answers.wrong)).alternatives())
    return bool((np.diff(np.sort(reached)) == 0).any(axis=1).all())


def log_shares(reached: NDArray[Any], said: Said | None) -> NDArray[np.float64]:
    """(n, values) each value's part of the partition that it reaches, as claimed if it can be."""
    same = reached[:, :, None] == reached[:, None, :]
    claimed = np.zeros(reached.shape) if said is None else np.fmax(said.total, -inf)
    unweighted = ~(same & (claimed[:, None] > -inf)).any(axis=2)
    claimed = np.where(unweighted, np.where(np.tril(same, -1).any(axis=2), -inf, 0), claimed)
    return claimed - logsumexp(np.where(same, claimed[:, None], -inf), axis=2)
