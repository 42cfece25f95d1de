"""Find the factor of a wrong conditional that is at fault, and the draw within that factor.

A variable can touch one table in several draws, as a state touches the transitions on its way in
and on its way out. The factor is then a product with a term for each: the chance of that draw,
given the untouched ones and those before it. The variable's own draw comes first.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .claims import Answers, Claims
from .findings import Counterexample, Draw, Factor
from .updates import Questions, name_of
from .weights import WHOLE, Probabilities, Weights, compare, probabilities

_MOST_ROWS, _MOST_ELEMENTS = 1000, 2**21

Pairs = dict[str, tuple[list[str], list[str]]]


def pair_factors(keys: list[str], names: list[str], factor_of: dict[str, str]) -> Pairs:
    """Pair the claimed keys with the true factors that they stand for.

    A key may name a factor, or any site in it. Keys that name the same one are judged together.
    So are those that name none, against all that was not named.
    """
    groups: dict[str | None, list[str]] = {}
    for key in keys:
        name = key if key in names else factor_of.get(key)
        groups.setdefault(name if name in names else None, []).append(key)
    others, unnamed = groups.get(None), [name for name in names if name not in groups]
    pairs = {" * ".join(own): (own, [name]) for name, own in groups.items() if name}
    if others:
        return pairs | {" * ".join(others): (others, unnamed)}
    return pairs | {name: ([], [name]) for name in unnamed}


def in_play(answers: Answers, rows: Any) -> NDArray[np.float64]:
    """Log 0 at the values that both sides rule out, where no factor matters, or else log 1."""
    true = sum(logs[rows] for logs in answers.true.values())
    return np.where(np.isneginf(true) & np.isneginf(answers.log_probabilities[rows]), -np.inf, 0.0)


def blame_factors(claims: Claims, answers: Answers) -> dict[str, NDArray[np.bool_]]:
    """The rows at which each factor is at fault, among those whose product is wrong."""
    rows_of: dict[tuple[str, ...], list[int]] = {}
    for row in np.flatnonzero(answers.wrong).tolist():
        rows_of.setdefault(tuple(answers.said.factors[row]), []).append(row)
    rows_of.pop((WHOLE,), None)
    blamed: dict[str, NDArray[np.bool_]] = {}
    for given, rows in rows_of.items():
        pairs = pair_factors(list(given), list(answers.true), claims.joint.factor_of)
        for label, (keys, names) in pairs.items():
            true = [answers.true[name][rows] for name in names]
            differ = _differ(claims, answers, rows, keys, true)
            blamed.setdefault(label, np.zeros_like(answers.wrong))[rows] = differ
    return blamed


def _differ(
    claims: Claims, answers: Answers, rows: Any, keys: list[str], true: list[NDArray[Any]]
) -> NDArray[np.bool_]:
    flat, said = in_play(answers, rows), answers.said
    claimed, expected = sum((said.logs[key][rows] for key in keys), flat), sum(true, flat)
    _, differ = compare(claimed, expected, claims.tolerance, claims.epsilon, said.lossy[rows])
    return np.asarray(differ.any(axis=1))


class _Term(NamedTuple):
    """The draws from one parameter at one site, either the update's own or the others."""

    parameter: str
    name: str  # such as "s[3]", at the first row
    present: NDArray[np.bool_]  # (rows,) whether the update touches any of them
    logs: NDArray[np.float64]  # (rows, values)


def blame_draws(
    claims: Claims, answers: Answers, row: int, found: Counterexample
) -> Counterexample:
    """Narrow each faulty factor down to a key and a draw, as far as the other rows allow."""
    if not found.faulty_factors or found.index is None:
        return found
    most = min(_MOST_ROWS, _MOST_ELEMENTS // prod((*answers.asked.shape, len(claims.sizes))))
    usable = np.flatnonzero(answers.possible & ~np.isnan(answers.log_probabilities[:, 0]))
    rows = np.array([row, *np.random.default_rng(0).permutation(usable)[:most]])
    terms = _split(claims, answers.asked.take(rows))
    pairs = pair_factors(
        list(answers.said.factors[row]), list(answers.true), claims.joint.factor_of
    )

    def shown(logs: Iterable[Any]) -> Probabilities:
        parts = map(Weights, [in_play(answers, [row])[0], *logs])
        return probabilities(list(parts), claims.low_precision)

    def is_match(key: str, logs: NDArray[Any]) -> bool:
        tells = np.isfinite(logs).all() and np.ptp(logs, axis=1).any()
        return bool(tells) and not _differ(claims, answers, rows, [key], [logs]).any()

    factors, draws = {}, {}
    for label, factor in found.factors.items():
        if not factor.wrong:
            factors[label] = factor
            continue
        keys, names = pairs[label]
        true = {name: answers.true[name][rows] for name in names}
        uncleared = own = [term for term in terms if term.parameter in names]
        # A key that matches a factor or a draw at every row is cleared, and takes that with it.
        for key in keys if len(keys) > 1 else ():
            parts = [(name, None, logs) for name, logs in true.items()]
            for name, term, logs in parts + [(x.parameter, x, x.logs) for x in uncleared]:
                if len(keys) > 1 and is_match(key, logs):
                    factors[key] = Factor(shown([logs[0]]), shown([logs[0]]), False)
                    keys, true[name] = [x for x in keys if x != key], true[name] - logs
                    uncleared = [
                        x for x in uncleared if x is not term and (term or x.parameter != name)
                    ]
                    break
        if keys != pairs[label][0]:
            claimed = shown(answers.said.logs[key][row] for key in keys)
            label = " * ".join(keys)
            factor = Factor(claimed, shown(logs[0] for logs in true.values()), True)
        factors[label] = factor

        wrong = answers.wrong[rows] & _differ(claims, answers, rows, keys, list(true.values()))
        suspects = _suspects(uncleared, wrong)
        if 0 < len(suspects) < len(own):
            for term in (term for term in own if term.present[0]):
                at_fault = any(term is suspect for suspect in suspects)
                draws[term.name] = Draw(shown([term.logs[0]]), at_fault)
    return replace(found, factors=factors, draws=draws)


def _suspects(terms: list[_Term], wrong: NDArray[np.bool_]) -> list[_Term]:
    """The fewest terms that are ever wrong together, less those that are right without them."""
    if not terms or not wrong.any():
        return []
    present = np.transpose([term.present for term in terms])
    kinds, kind_of = np.unique(present, axis=0, return_inverse=True)
    is_wrong = np.bincount(kind_of.ravel(), wrong) > 0
    fewest = min(kinds[is_wrong], key=sum)
    return list(compress(terms, fewest & ~kinds[~is_wrong].any(axis=0)))


def _split(claims: Claims, asked: Questions) -> list[_Term]:
    """Each Dirichlet or Beta factor as a product of terms, where its prior stays the same."""
    terms, shape = [], (len(asked.updates), prod(asked.shape), -1)
    variables = [[claims.space.variables[v] for v in update.variables] for update in asked.updates]
    for parameter, draws in claims.draws(asked).items():
        cells, times = (x.reshape(shape) for x in (draws.cells * (draws.times > 0), draws.times))
        touched = (np.ptp(cells, axis=1) > 0) | (np.ptp(times, axis=1) > 0)
        if not touched.any() or np.ptp(draws.prior, axis=0).any():
            continue
        places = list(zip(draws.sites.tolist(), draws.positions.tolist(), strict=True))
        is_own = np.array([[place in own for place in places] for own in variables])
        included = ~touched
        before = draws.log_evidence(included.repeat(shape[1], axis=0))
        for own, site in product((True, False), dict.fromkeys(draws.sites.tolist())):
            if (group := touched & (is_own == own) & (draws.sites == site)).any():
                included = included | group
                after = draws.log_evidence(included.repeat(shape[1], axis=0))
                # Only a latent site is sure to make one draw for each of its elements.
                names = [name_of(site, i) for i in draws.positions[group[0]].tolist()]
                name = ", ".join(names) if site in claims.space.sites else site
                logs, before = (after - before).reshape(shape[:2]), after
                terms.append(_Term(parameter, name, group.any(axis=1), logs))
    return terms
