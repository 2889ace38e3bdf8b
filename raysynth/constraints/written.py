"""Rules that users write in the schema. They are parsed here, and never run as code.

if age < 15 then status is missing and hours is missing
if status in ("unemployed", "inactive") then earnings = 0
`main hours` + `other hours` <= 126
"""

import operator
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from raysynth.constraints.base import Arrays, Constraint
from raysynth.constraints.conditions import Condition
from raysynth.encoding.graph import CONSTANT, Formula, VariableGraph
from raysynth.errors import InputError
from raysynth.io.dates import iso_days
from raysynth.survey.variable import MISSING, Variable

Variables = Mapping[str, Variable]
# Per row 1 (true), 0 (false) or UNDECIDED, when an order is asked of something that is no number.
Test = Callable[[Variables], np.ndarray]
UNDECIDED = 0.5

MAX_LENGTH = 20_000
MAX_DEPTH = 50
_TOKEN = re.compile(
    r"""`[^`]*`|"[^"]*"|'[^']*'|[<>!=]=|\d{4}-\d\d-\d\d|\d+\.?\d*(?!\w)|\w[\w.]*|\S"""
)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class WrittenRule:
    text: str
    columns: frozenset[str]
    codes: frozenset[tuple[str, str]]  # each column with a literal that it is tested to equal
    measured: frozenset[str]  # the columns that it orders or adds
    equations: tuple[Formula, ...]  # that it demands; the terms of each add up to 0
    condition: Test | None
    demand: Test

    def broken(self, variables: Variables) -> np.ndarray:
        broken = self.demand(variables) == 0
        return broken & (self.condition(variables) == 1) if self.condition else broken

    def check(self, variables: Variables) -> None:
        """Refuse a rule that does not fit the real data."""
        for name, code in sorted(self.codes):
            variable = variables[name]
            if code not in variable.labels and (variable.numbers is None or np.isnan(_float(code))):
                raise InputError(f"rule {self.text!r}: column {name!r} has no code {code!r}")
        for name in sorted(self.measured):
            if variables[name].numbers is None and np.isnan(_numbers(variables[name])).all():
                raise InputError(f"rule {self.text!r}: column {name!r} holds no numbers")
        if (broken := self.broken(variables)).any():
            raise InputError(f"rule {self.text!r} is broken by {broken.sum()} of the real rows")


class WrittenRules(Constraint):
    def __init__(self, graph: VariableGraph, arrays: Arrays, written: Sequence[str]) -> None:
        super().__init__(graph, arrays, written)
        self.rules = [parse_rule(text, graph) for text in written]


def parse_rule(text: str, names: Container[str]) -> WrittenRule:
    parser = _Parser(text, names)
    condition = None
    if parser.take("if"):
        condition = parser.either()
        parser.expect("then")
        parser.equations.clear()
    demand = parser.either()
    if parser.tokens:
        raise parser.error("the end of the rule")
    columns, codes = frozenset(parser.columns), frozenset(parser.codes)
    measured = frozenset(parser.measured)
    return WrittenRule(text, columns, codes, measured, tuple(parser.equations), condition, demand)


class _Parser:
    def __init__(self, text: str, names: Container[str]) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"a rule may have {MAX_LENGTH} characters; split {text[:40]!r}...")
        self.text, self.names = text, names
        self.tokens = _TOKEN.findall(text)[::-1]
        self.columns: set[str] = set()
        self.codes: set[tuple[str, str]] = set()
        self.measured: set[str] = set()
        self.equations: list[Formula] = []
        self.depth = 0

    def error(self, wanted: str) -> InputError:
        found = repr(self.tokens[-1]) if self.tokens else "its end"
        return InputError(f"rule {self.text!r}: expected {wanted}, but found {found}")

    def take(self, *words: str) -> str | None:
        return (
            self.tokens.pop().lower() if self.tokens and self.tokens[-1].lower() in words else None
        )

    def expect(self, *words: str) -> str:
        if (word := self.take(*words)) is None:
            raise self.error(" or ".join(map(repr, words)))
        return word

    def either(self) -> Test:
        return self.joined("or", np.maximum, lambda: self.joined("and", np.minimum, self.single))

    def joined(self, word: str, join: np.ufunc, part: Callable[[], Test]) -> Test:
        parts = [part()]
        while self.take(word):
            parts.append(part())
        return lambda variables: reduce(join, (one(variables) for one in parts))

    def single(self) -> Test:
        if not (opening := self.take("not", "(")):
            return self.comparison()
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(f"at most {MAX_DEPTH} levels of nesting")
        inner = _negated(self.single()) if opening == "not" else self.either()
        if opening == "(":
            self.expect(")")
        self.depth -= 1
        return inner

    def comparison(self) -> Test:
        left = self.sum()
        if not any(isinstance(term, _Name) for _, term in left):
            raise InputError(f"rule {self.text!r}: a comparison starts with a column")
        word = self.expect("is", "in", "not", "=", "==", "!=", *_ORDERS)
        negated = word in ("not", "!=") or (word == "is" and self.take("not") is not None)
        if word in _ORDERS:
            return self.ordered(left, self.sum(), _ORDERS[word])
        if word == "is":
            self.expect("missing")
            test = self.among(left, [MISSING])
        elif word in ("in", "not"):
            if word == "not":
                self.expect("in")
            test = self.among(left, self.literals())
        else:
            test = self.equality(left, self.sum())
        return _negated(test) if negated else test

    def equality(self, left: "_Sum", right: "_Sum") -> Test:
        (_, first), (_, second) = left[0], right[0]
        if len(left) == len(right) == 1 and not isinstance(second, _Name):
            return self.among(left, [second])
        equation: Formula = {}
        for sign, term in (*left, *((-sign, term) for sign, term in right)):
            key, size = (str(term), 1) if isinstance(term, _Name) else (CONSTANT, _float(term))
            equation[key] = equation.get(key, 0) + sign * size
        self.equations.append({key: factor for key, factor in equation.items() if factor})
        if len(left) == len(right) == 1:
            return lambda variables: _same(variables[first], variables[second])
        return self.ordered(left, right, _close)

    def ordered(self, left: "_Sum", right: "_Sum", compare: Callable[..., np.ndarray]) -> Test:
        for _, term in (*left, *right):
            if isinstance(term, _Name):
                self.measured.add(str(term))
            elif np.isnan(_float(term)):
                raise InputError(
                    f"rule {self.text!r}: {term!r} is no number, or date as 2024-12-31"
                )
        return _ordered(left, right, compare)

    def among(self, left: "_Sum", codes: list[str]) -> Test:
        if len(left) > 1:
            raise InputError(f"rule {self.text!r}: 'in' and 'is' follow one column, not a sum")
        name = left[0][1]
        self.codes |= {(str(name), code) for code in codes if code != MISSING}
        numbers = [number for number in map(_float, codes) if not np.isnan(number)]
        condition = Condition(name, tuple(codes), tuple((one, one) for one in numbers))
        return lambda variables: condition.met(variables[name]).astype(float)

    def literals(self) -> list[str]:
        self.expect("(")
        codes = [self.literal()]
        while self.expect(",", ")") == ",":
            codes.append(self.literal())
        return codes

    def sum(self) -> "_Sum":
        terms = [(1, self.term())]
        while sign := self.take("+", "-"):
            terms.append((1 if sign == "+" else -1, self.term()))
        return terms

    def term(self) -> str:
        token = self.tokens[-1] if self.tokens else ""
        name = token[1:-1] if token.startswith("`") else token
        if name in self.names and np.isnan(_float(token)):
            self.tokens.pop()
            self.columns.add(name)
            return _Name(name)
        return self.literal("a modelled column, a number or a quoted code")

    def literal(self, wanted: str = "a number or a quoted code") -> str:
        if self.take("missing"):
            return MISSING
        sign = self.take("-") or ""
        token = self.tokens[-1] if self.tokens else ""
        if len(token) > 1 and token[0] in "\"'" and not sign:
            return self.tokens.pop()[1:-1]
        if np.isfinite(_float(token)):
            return sign + self.tokens.pop()
        raise self.error(wanted)


class _Name(str):
    """A column, as against a literal."""


_Sum = list[tuple[int, str]]


def _float(text: str) -> float:
    """A number, or a date as the days that date columns hold. NaN for other text."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return float(iso_days([text])[0])
    return float(pd.to_numeric(text, errors="coerce"))


def _numbers(variable: Variable) -> np.ndarray:
    if variable.numbers is not None:
        return variable.numbers
    return np.array([_float(label) for label in variable.labels])[variable.codes]


def _negated(condition: Test) -> Test:
    return lambda variables: 1 - condition(variables)


def _same(first: Variable, second: Variable) -> np.ndarray:
    same_label = (first.codes >= 0) & (first.codes == second.codes_in(first.labels, -2))
    if first.numbers is None and second.numbers is None:
        return same_label.astype(float)
    return (same_label | _close(_numbers(first), _numbers(second))).astype(float)


def _close(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.isclose(left, right, rtol=1e-9, atol=1e-9)


def _ordered(left: _Sum, right: _Sum, compare: Callable[..., np.ndarray]) -> Test:
    def total(terms: _Sum, variables: Variables) -> np.ndarray:
        parts = (
            sign * (_numbers(variables[term]) if isinstance(term, _Name) else _float(term))
            for sign, term in terms
        )
        return np.round(np.asarray(sum(parts)), 9)

    def condition(variables: Variables) -> np.ndarray:
        a, b = total(left, variables), total(right, variables)
        return np.where(np.isnan(a + b), UNDECIDED, compare(a, b))

    return condition
