"""Numbers that are worked out from others: sums, copies, differences and rates.

A formula need not hold in every row. A hidden variable, drawn just before the result, says
which formula a row follows, if any, so a generator learns that like any other answer.
"""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from raysynth.constraints.formula_search import find_rates, find_sums, matches
from raysynth.disclosure.policy import MIN_HOUSEHOLDS, Policy
from raysynth.encoding.rounding import count_decimals
from raysynth.survey.variable import Variable

Formula = dict[str, float]  # a coefficient for each term; a term that is not a number counts as 0
Formulas = dict[str, list[Formula]]  # by result, in order of preference

CONSTANT = "(constant)"  # a term that is always 1
FREE = "free"  # the hidden variable's label where no formula holds; else the formula's index
SEARCHED_ROWS = 5_000
MIN_SHARE = 0.03
IDENTITY_SHARE = 0.8


def gate_name(result: str) -> str:
    return f"(formula of {result})"


def apply(formula: Formula, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    parts = [c * np.nan_to_num(numbers[term]) for term, c in formula.items() if term != CONSTANT]
    return np.sum(parts, axis=0) + formula.get(CONSTANT, 0)


def terms_of(*formulas: Formula) -> set[str]:
    return {term for formula in formulas for term in formula} - {CONSTANT}


def solved(equations: Iterable[Formula], names: Sequence[str]) -> Formulas:
    """Each equation, whose terms add up to 0, solved for the last of `names` that it can be."""
    found: Formulas = {}
    for equation in equations:
        terms = terms_of(equation)
        for result in reversed(names) if len(terms) > 1 and terms <= {*names} else ():
            if result in terms and _independent(found, [*terms - {result}], result).all():
                formula = {k: -c / equation[result] for k, c in equation.items() if k != result}
                found.setdefault(result, []).append(formula)
                break
    return found


def find_formulas(
    numbers: Mapping[str, np.ndarray],
    known: Formulas,
    households: np.ndarray,
    stages: Mapping[str, int],
    policy: Policy,
    rng: np.random.Generator,
) -> Formulas:
    """Those that are `known`, and those that the numbers show. No term is of a later stage."""
    found = dict(known)
    if len(numbers) < 2:
        return found
    names = [*numbers, CONSTANT]
    values = np.nan_to_num(np.array([*numbers.values(), np.ones(len(households))]))
    steps = np.array([step_of(column) for column in values])
    # An identity can be solved for any of its columns. The one that is least often 0, and largest,
    # makes the best result. Formulas that hold only in part come second, in the file's order.
    fullest = np.lexsort(
        [-np.log1p(np.abs(values)).mean(axis=1), -np.count_nonzero(values, axis=1)]
    )
    for indices, share in ((fullest, IDENTITY_SHARE), (range(len(names)), MIN_SHARE)):
        for index in indices:
            if names[index] not in (CONSTANT, *found):
                sample = values[:, _telling_rows(values[index], households, rng)]
                usable = _independent(found, names, names[index])
                usable &= [stages.get(name, 0) <= stages.get(names[index], 0) for name in names]
                for row in _search(sample, index, steps[index], usable, share, policy):
                    formula = {names[term]: float(row[term]) for term in np.flatnonzero(row)}
                    found.setdefault(names[index], []).append(formula)
    return found


def _telling_rows(
    result: np.ndarray, households: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rows with a result other than 0, one a household: its members often repeat one amount."""
    rows = rng.permutation(np.flatnonzero(result))[: 4 * SEARCHED_ROWS]
    return rows[np.sort(np.unique(households[rows], return_index=True)[1])][:SEARCHED_ROWS]


def with_gates(variables: Mapping[str, Variable], formulas: Formulas) -> dict[str, Variable]:
    """The variables in drawing order: as in the file, but each result after its terms and gate."""
    ordered: dict[str, Variable] = {}

    def place(name: str) -> None:
        if name in ordered:
            return
        if name in formulas:
            for term in filter(terms_of(*formulas[name]).__contains__, variables):
                place(term)
            ordered[gate_name(name)] = _gate(variables, name, formulas[name])
        ordered[name] = variables[name]

    for name in variables:
        place(name)
    return ordered


def _gate(variables: Mapping[str, Variable], name: str, formulas: list[Formula]) -> Variable:
    numbers = {key: one.numbers for key, one in variables.items() if one.numbers is not None}
    step = step_of(np.nan_to_num(numbers[name]))
    codes = np.full(len(numbers[name]), len(formulas), dtype=np.int32)
    for index, formula in reversed(list(enumerate(formulas))):
        rate = len(formula) == 1 and 1 not in formula.values()
        codes[matches(apply(formula, numbers), numbers[name], step, rate)] = index
    return Variable(codes, (*map(str, range(len(formulas))), FREE))


def step_of(values: np.ndarray) -> float:
    distinct, rows = np.unique(values, return_counts=True)
    return 10.0 ** -count_decimals(
        distinct, rows, Policy(max(MIN_HOUSEHOLDS, 1 + len(values) // 100))
    )


def _independent(found: Formulas, names: list[str], result: str) -> np.ndarray:
    """Which variables can be terms of this result without making a circle."""
    graph = {name: terms_of(*some) for name, some in found.items()}

    def allowed(term: str) -> bool:
        try:
            TopologicalSorter({**graph, result: {term}}).prepare()
        except CycleError:
            return False
        return True

    return np.array([name != result and (name not in graph or allowed(name)) for name in names])


def _search(
    sample: np.ndarray, result: int, step: float, usable: np.ndarray, share: float, policy: Policy
) -> list[np.ndarray]:
    earlier = usable & (np.arange(len(sample)) < result)
    # Only an identity is worth drawing its terms out of the file's order.
    sums = find_sums(
        sample, result, step, usable if share >= IDENTITY_SHARE else earlier, share, policy
    )
    return sums or find_rates(sample, result, step, earlier, share, policy)
