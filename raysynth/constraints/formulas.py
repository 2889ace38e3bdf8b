"""Formulas: numbers that are computed from others, as sums, copies, differences or rates.

A formula need not hold in every row. A hidden variable, the result's *gate*, says which formula a
row follows, if any. A generator learns and draws the gate like any other answer.
"""

from collections.abc import Mapping

import numpy as np

from raysynth.constraints.base import Constraint, PartialRows
from raysynth.constraints.conditions import quoted_name
from raysynth.constraints.formula_search import matches, step_of
from raysynth.encoding.graph import (
    CONSTANT,
    FREE,
    Formula,
    Formulas,
    Node,
    Role,
    gate_name,
    terms_of,
)
from raysynth.survey.variable import Variable


class FormulaConstraint(Constraint):
    def compute(self, rows: PartialRows, node: Node, numbers: np.ndarray) -> None:
        for formula, following in _following(rows, node):
            terms = {term: rows.numbers[term][following] for term in terms_of(formula)}
            numbers[following] = _evaluate(formula, terms)

    def settle(
        self, rows: PartialRows, node: Node, wanted: np.ndarray, fixed: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Adjust the largest term that can reach the wanted total within its range and sign."""
        self.compute(rows, node, results := np.full(len(rows), np.nan))
        gaps = wanted - results
        off = np.abs(gaps) > 0.51 * 10.0**-node.encoder.decimals
        for formula, following in _following(rows, node):
            if not len(open_rows := following[off[following]]):
                continue
            terms = [self.graph[term] for term in formula if term != CONSTANT]
            old = np.array([rows.numbers[term.name][open_rows] for term in terms])
            exact = old + gaps[open_rows] / np.array([[formula[term.name]] for term in terms])
            new = np.array(
                [t.encoder.nearest_allowed(x) for t, x in zip(terms, exact, strict=True)]
            )
            able = (new * old > 0) & np.isclose(new, exact, rtol=1e-3)
            for flags, term in zip(able, terms, strict=True):
                flags &= ~fixed[term.name][open_rows] if term.name in fixed else True
            chosen = np.where(able, np.abs(old), -1).argmax(axis=0)
            for place, term in enumerate(terms):
                if (flags := able[place] & (chosen == place)).any():
                    moved, target = open_rows[flags], np.full(len(rows), np.nan)
                    target[moved] = rows.numbers[term.name][moved] = new[place, flags]
                    off[moved] = False
                    if term.binding:  # it is a total itself, so its own terms must follow
                        off |= self.settle(rows, term, target, fixed)
        return off

    def describe(self, hard_only: bool) -> list[str]:
        return [
            f"{quoted_name(node.name)} = {_spell(formula)}"
            f"  # in {node.gate.encoder.shares[state]:.1%} of rows"
            for node in self.graph
            for state, formula in node.formulas.items()
            if node.gate and all(self.graph[t].role != Role.AUXILIARY for t in terms_of(formula))
        ]


def _following(rows: PartialRows, node: Node) -> list[tuple[Formula, np.ndarray]]:
    """Each formula of a variable, with the rows whose gate chose it."""
    gate = node.gate and rows.states[node.gate.name]
    return [(formula, np.flatnonzero(gate == state)) for state, formula in node.formulas.items()]


def _evaluate(formula: Formula, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    parts = [c * np.nan_to_num(numbers[term]) for term, c in formula.items() if term != CONSTANT]
    return np.sum(parts, axis=0) + formula.get(CONSTANT, 0)


def _spell(formula: Formula) -> str:
    text = ""
    for term, coefficient in formula.items():
        size = abs(coefficient)
        scale = "" if size == 1 else f" / {1 / size:g}" if size < 1 else f" * {size:g}"
        part = f"{size:.12g}" if term == CONSTANT else quoted_name(term) + scale
        text += f" {'+' if coefficient > 0 else '-'} {part}"
    return text.removeprefix(" + ").strip()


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
        codes[matches(_evaluate(formula, numbers), numbers[name], step, rate)] = index
    return Variable(codes, (*map(str, range(len(formulas))), FREE))
