"""The search for formulas that give a column exactly: sums with whole coefficients, and rates.

It works on a *sample*: an array of variables by rows, whose last variable is the constant 1. No
two of its rows are of one household, so a count of rows is a count of households.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from raysynth.constraints.dependencies import Dependencies
from raysynth.disclosure.policy import MIN_HOUSEHOLDS, Policy
from raysynth.encoding.graph import CONSTANT, Forecast, Formula, Formulas, terms_of
from raysynth.encoding.rounding import count_decimals

SEARCHED_ROWS = 5_000
IDENTITY_SHARE = 0.8  # of the rows follow an identity; its terms may come later in the file
MIN_SHARE = 0.03  # of the rows follow any other formula
MIN_MATCHES = 20  # rows, beyond chance
MAX_SUMS, MAX_TERMS, MAX_RATES = 3, 64, 16  # for one column; they bound the time
MAX_WHOLE = 3  # terms of a sum that others are shares of; with more, scf lost a fifth of its draws
REGRESSED_ROWS = 300
RATE_WIDTH = 0.006  # ratios this close, relatively, may be one rate


def solved(equations: Iterable[Formula], names: Sequence[str]) -> Formulas:
    """Each equation, whose terms add up to 0, solved for the last of `names` that it can be."""
    found: Formulas = {}
    for equation in equations:
        terms = terms_of(equation)
        for result in reversed(names) if len(terms) > 1 and terms <= {*names} else ():
            if result in terms and terms & Dependencies(found).dependents(result) == {result}:
                formula = {k: -c / equation[result] for k, c in equation.items() if k != result}
                found.setdefault(result, []).append(formula)
                break
    return found


def add_formulas(
    found: Dependencies,
    numbers: Mapping[str, np.ndarray],
    households: np.ndarray,
    levels: Mapping[str, int],
    policy: Policy,
    rng: np.random.Generator,
) -> None:
    """Add those that the numbers show to the known ones. No term is of a later level."""
    if len(numbers) < 2:
        return
    names = [*numbers, CONSTANT]
    values = np.nan_to_num(np.array([*numbers.values(), np.ones(len(households))]))
    steps = np.array([step_of(column) for column in values])
    # An identity such as a + b = c can be solved for any column. The result is taken to be the one
    # that is least often 0, and then largest. Other formulas are sought next, in the file's order.
    fullest = np.lexsort(
        [-np.log1p(np.abs(values)).mean(axis=1), -np.count_nonzero(values, axis=1)]
    )
    unsigned = {
        name for name, one in numbers.items() if not policy.is_frequent(households[one < 0])
    }
    for indices, share in ((fullest, IDENTITY_SHARE), (range(len(names)), MIN_SHARE)):
        for index in indices:
            name, identity = names[index], share == IDENTITY_SHARE
            forecast = found.forecasts.get(name)  # a share may still follow a formula in part
            if name in (CONSTANT, *found.formulas) or (
                forecast and (identity or forecast.kind != "share")
            ):
                continue
            sample = values[:, telling_rows(values[index], households, rng)]
            barred, level = found.dependents(name), levels.get(name, 0)
            usable = np.array([n not in barred and levels.get(n, 0) <= level for n in names])
            for row in _search(sample, index, steps[index], usable, share, policy):
                formula = {names[term]: float(row[term]) for term in np.flatnonzero(row)}
                parts = [term for term, c in formula.items() if c < 0 and term != CONSTANT]
                if parts and unsigned >= {name, *parts}:
                    _add_remainder(found, name, formula, parts, levels)
                else:
                    found.formulas.setdefault(name, []).append(formula)


def _add_remainder(
    found: Dependencies, name: str, formula: Formula, parts: list[str], levels: Mapping[str, int]
) -> None:
    """Add name = whole - parts, where no amount is negative, in a form that cannot overdraw.

    If the whole is one column whose own formula only lacks `name`, that formula is completed.
    Otherwise each part is drawn as a share of what is left (stick-breaking). If a part is computed
    already, or the whole is a long sum, the difference would be noise, so the formula is left out.
    """
    whole = {term: c for term, c in formula.items() if term not in parts}
    if len(whole) > MAX_WHOLE or any(levels.get(p, 0) != levels.get(name, 0) for p in parts):
        return
    (total, factor), *others = whole.items() or [(CONSTANT, 0.0)]
    if not others and terms_of(*found.formulas.get(total, ())) == {*parts}:
        if name not in found.dependents(total):
            found.formulas[total] = [{p: -formula[p] / factor for p in parts} | {name: 1 / factor}]
    elif not any(found.parents(part) or found.dependents(part) & {*whole} for part in parts):
        found.formulas.setdefault(name, []).append(formula)
        for part in parts:
            left = {term: c / -formula[part] for term, c in whole.items()}
            if terms_of(left):  # the first part of a constant cannot overdraw it
                found.forecasts[part] = Forecast("share", left)
            whole[part] = formula[part]


def telling_rows(
    result: np.ndarray, households: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rows with a result other than 0, one a household: its members often repeat one amount."""
    rows = rng.permutation(np.flatnonzero(result))[: 4 * SEARCHED_ROWS]
    return rows[np.sort(np.unique(households[rows], return_index=True)[1])][:SEARCHED_ROWS]


def step_of(values: np.ndarray) -> float:
    distinct, rows = np.unique(values, return_counts=True)
    return 10.0 ** -count_decimals(
        distinct, rows, Policy(max(MIN_HOUSEHOLDS, 1 + len(values) // 100))
    )


def _search(
    sample: np.ndarray, result: int, step: float, usable: np.ndarray, share: float, policy: Policy
) -> list[np.ndarray]:
    earlier = usable & (np.arange(len(sample)) < result)
    # Only an identity is worth drawing its terms out of the file's order.
    sums = _find_sums(
        sample, result, step, usable if share >= IDENTITY_SHARE else earlier, share, policy
    )
    return sums or _find_rates(sample, result, step, earlier, share, policy)


def matches(
    computed: np.ndarray, actual: np.ndarray, step: float, rate: bool = False
) -> np.ndarray:
    """Equal but for rounding. A rate may be rounded either way, as may the terms of a large sum."""
    slack = 1.01 * step if rate else np.clip(1e-4 * np.abs(actual), 0.51 * step, 3.01 * step)
    return np.abs(computed - actual) <= slack


def _find_sums(
    sample: np.ndarray, result: int, step: float, usable: np.ndarray, share: float, policy: Policy
) -> list[np.ndarray]:
    """Whole coefficients, each set explaining this share of the rows, the best first."""
    found: list[np.ndarray] = []
    needed = max(MIN_MATCHES, policy.min_households, share * sample.shape[1])
    while len(found) < MAX_SUMS and sample.shape[1] >= needed:
        target = sample[result]
        varying = np.append(usable[:-1], False)
        candidates = [_grow(sample, target, step, varying)]
        if share > 0.5:
            few = sample[:, :REGRESSED_ROWS]
            candidates += [_regress(few, few[result], terms, policy) for terms in (varying, usable)]
        for one in candidates:
            support = (sample[:, matches(one @ sample, target, step)] != 0).sum(axis=1)
            one[policy.censored(support) == 0] = 0
        # Of two columns that often agree, the later one is the copy.
        candidates = [c for c in candidates if np.count_nonzero(c[:-1]) > 1 or c[:result].any()]
        if not candidates:
            break
        best = max(candidates, key=lambda c: matches(c @ sample, target, step).sum())
        if _beyond_chance(best @ sample, target, np.roll(target, 1), step) < needed:
            break
        found.append(best)
        sample = sample[:, ~matches(best @ sample, target, step)]
    return found


def _find_rates(
    sample: np.ndarray, result: int, step: float, usable: np.ndarray, share: float, policy: Policy
) -> list[np.ndarray]:
    """Multiples of one column that together explain this share: amounts per head, tariffs."""
    # Small results are left out: after rounding, they would match almost any rate.
    rows = np.flatnonzero(np.abs(sample[result]) > 50 * step)
    best: list[np.ndarray] = []
    most = max(MIN_MATCHES, policy.min_households, share * sample.shape[1])
    for term in np.flatnonzero(usable):
        both = rows[sample[term, rows] * sample[result, rows] > 0]
        if len(both) >= most:
            rates, explained = _rates(sample[term, both], sample[result, both], step, policy)
            if explained >= most and rates != [1]:
                best, most = [rate * (np.arange(len(sample)) == term) for rate in rates], explained
    return best


def _beyond_chance(
    computed: np.ndarray, target: np.ndarray, others: np.ndarray, step: float, rate: bool = False
) -> int:
    """The rows that match, less twice those that match the results of `others`."""
    by_chance = matches(computed, others, step, rate).sum()
    return int(matches(computed, target, step, rate).sum() - 2 * by_chance)


def _neighbours(values: np.ndarray) -> np.ndarray:
    """For each value, the one that is a twentieth of the ranks lower."""
    order, found = np.argsort(values, kind="stable"), np.empty(len(values))
    found[order] = np.roll(values[order], 1 + len(values) // 20)
    return found


def _rates(
    term: np.ndarray, target: np.ndarray, step: float, policy: Policy
) -> tuple[list[float], int]:
    ratios = np.sort(target / term)
    rates: list[float] = []
    explained, needed = 0, max(policy.min_households, 0.002 * len(term))
    while len(rates) < MAX_RATES and len(ratios):
        ends = np.searchsorted(ratios, ratios * (1 + RATE_WIDTH), "right")
        start = int(np.argmax(ends - np.arange(len(ratios))))
        rate = tidy(float(np.median(ratios[start : ends[start]])))
        hit = matches(rate * term, target, step, rate=True)
        beside = matches(rate * (1 + 4 * RATE_WIDTH) * term, target, step, rate=True)
        # Round amounts such as 500 and 1,000 have simple ratios by chance, and so do neighbours.
        others = np.roll(target, 1) if rate == 1 else _neighbours(target)
        gain = _beyond_chance(rate * term, target, others, step, rate=True) - 3 * beside.sum()
        if (
            gain < (needed if rates else MIN_MATCHES)
            or len(np.unique(target[hit])) < MIN_MATCHES / 4
            or rate in rates
        ):
            break
        rates.append(rate)
        explained += int(hit.sum())
        term, target = term[~hit], target[~hit]
        ratios = np.sort(target / term)
    return rates, explained


def tidy(rate: float) -> float:
    """The rate as n or 1/n if it is nearly that, and otherwise to five digits."""
    whole = float(round(rate)) if rate >= 1 else 1 / round(1 / rate)
    return whole if abs(whole / rate - 1) < 1e-4 else float(f"{rate:.5g}")


def _grow(sample: np.ndarray, target: np.ndarray, step: float, usable: np.ndarray) -> np.ndarray:
    """Add the term that makes most rows match, while that helps. Suits terms that are mostly 0."""
    coefficients = np.zeros(len(sample))
    candidates = np.flatnonzero(usable)
    terms, total = sample[candidates], np.zeros(len(target))
    present = terms != 0
    matched = np.zeros(len(target), dtype=bool)
    for count in range(1, min(MAX_TERMS, len(candidates)) + 1):
        rest = np.flatnonzero(~matched)
        mended = matches(total[rest] + terms.take(rest, axis=1), target[rest], step).sum(axis=1)
        gain = mended - (present & matched).sum(axis=1)
        if count > 1:  # a true term makes many of the rows match in which it is not 0
            gain[(mended < 0.3 * present.sum(axis=1)) | (coefficients[candidates] != 0)] = 0
        if gain.max() < 2:
            break
        coefficients[candidates[gain.argmax()]] = 1
        total += terms[gain.argmax()]
        matched = matches(total, target, step)
    return coefficients


def _regress(
    sample: np.ndarray, target: np.ndarray, usable: np.ndarray, policy: Policy
) -> np.ndarray:
    """Least squares on terms chosen one by one, rounded. Suits terms that are seldom 0.

    Rows are scaled alike, and the last fit leaves out the worst of them (least trimmed squares),
    so that a household with an editing error does not hide the formula.
    """
    scales = np.abs(target) + np.median(np.abs(target))
    sample, target = sample / scales, target / scales
    norms = np.linalg.norm(sample, axis=1)
    rest, residual = sample.copy(), target.copy()
    chosen: list[int] = []
    while len(chosen) < min(MAX_TERMS, len(target) // 3) and np.linalg.norm(
        residual
    ) > 1e-5 * np.linalg.norm(target):
        lengths = np.linalg.norm(rest, axis=1)
        gain = np.abs(rest @ residual) / np.maximum(lengths, 1e-300)
        gain[~usable | (lengths <= 1e-5 * norms)] = 0
        if not gain.any():
            break
        chosen.append(int(gain.argmax()))
        direction = rest[chosen[-1]] / lengths[chosen[-1]]
        residual -= direction * (direction @ residual)
        rest -= np.outer(rest @ direction, direction)
    coefficients = np.zeros(len(sample))
    kept = np.argsort(-np.abs(residual))[policy.min_households - 1 :]
    coefficients[chosen] = np.rint(np.linalg.lstsq(sample[chosen].T[kept], target[kept])[0])
    return coefficients
