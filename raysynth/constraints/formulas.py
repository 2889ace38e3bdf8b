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
    BINDING_SHARE,
    CONSTANT,
    FREE,
    Formula,
    Node,
    Role,
    evaluate,
    terms_of,
)
from raysynth.survey.variable import Variable


class FormulaConstraint(Constraint):
    def compute(self, rows: PartialRows, node: Node, numbers: np.ndarray) -> None:
        for formula, following in _following(rows, node):
            terms = {term: rows.numbers[term][following] for term in terms_of(formula)}
            numbers[following] = evaluate(formula, terms)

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


def _spell(formula: Formula) -> str:
    text = ""
    for term, coefficient in formula.items():
        size = abs(coefficient)
        scale = "" if size == 1 else f" / {1 / size:g}" if size < 1 else f" * {size:g}"
        part = f"{size:.12g}" if term == CONSTANT else quoted_name(term) + scale
        text += f" {'+' if coefficient > 0 else '-'} {part}"
    return text.removeprefix(" + ").strip()


def gate_of(variables: Mapping[str, Variable], name: str, formulas: list[Formula]) -> Variable:
    """A row in which both sides are 0 says nothing for a formula, so it follows an identity only.

    Otherwise a formula of a mostly empty column would seem to hold nearly always.
    """
    numbers = {key: one.numbers for key, one in variables.items() if one.numbers is not None}
    result, step = numbers[name], step_of(np.nan_to_num(numbers[name]))
    codes, empty = np.full(len(result), len(formulas), dtype=np.int32), np.zeros(len(result), bool)
    for index, formula in reversed(list(enumerate(formulas))):
        rate = len(formula) == 1 and 1 not in formula.values()
        following = matches(evaluate(formula, numbers), result, step, rate)
        codes[following] = index
        empty |= following & (result == 0)
    telling = codes[~empty & ~np.isnan(result)]
    if (telling < len(formulas)).sum() <= BINDING_SHARE * len(telling):
        codes[empty] = len(formulas)
    return Variable(codes, (*map(str, range(len(formulas))), FREE))
