"""Rules that users write in the schema. They are parsed here, and never run as code.

if age < 15 then status is missing and hours is missing
if status in ("unemployed", "inactive") then earnings = 0
`main hours` + `other hours` <= 126
bmi = round(kilos / (height / 100) ^ 2, 1)
"""

import operator
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from raysynth.constraints.arithmetic import (
    FUNCTIONS,
    OPERATORS,
    Name,
    Operation,
    Sum,
    Term,
    Variables,
    names_in,
    number_in,
    numbers_of,
    value_of,
)
from raysynth.constraints.base import Arrays, Constraint, PartialRows
from raysynth.constraints.conditions import Condition
from raysynth.disclosure.policy import Policy
from raysynth.encoding.graph import CONSTANT, Formula, Node, VariableGraph
from raysynth.errors import InputError
from raysynth.survey.variable import MISSING, Variable

# Per row 1 (true), 0 (false) or UNDECIDED, when an order is asked of something that is no number.
Test = Callable[[Variables], np.ndarray]
UNDECIDED = 0.5

MAX_LENGTH = 20_000
MAX_DEPTH = 50
EDITING_ERRORS = 0.01  # the share of the real rows under a rule that may break it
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
    derived: tuple[str, Sum] | None  # a column that it sets equal to more than a sum
    condition: Test | None
    demand: Test

    def broken(self, variables: Variables) -> np.ndarray:
        broken = self.demand(variables) == 0
        return broken & (self.condition(variables) == 1) if self.condition else broken

    def check(self, variables: Variables, households: np.ndarray, policy: Policy) -> None:
        """Refuse a rule that does not fit the real data. A few rows may break it."""
        for name, code in sorted(self.codes):
            variable = variables[name]
            if code not in variable.labels and (
                variable.numbers is None or np.isnan(number_in(code))
            ):
                raise InputError(f"rule {self.text!r}: column {name!r} has no code {code!r}")
        for name in sorted(self.measured):
            if variables[name].numbers is None and np.isnan(numbers_of(variables[name])).all():
                raise InputError(f"rule {self.text!r}: column {name!r} holds no numbers")
        broken, under = self.broken(variables), self.demand(variables) != UNDECIDED
        under &= self.condition(variables) == 1 if self.condition else True
        if policy.is_frequent(households[broken]) and broken.sum() > EDITING_ERRORS * under.sum():
            raise InputError(f"rule {self.text!r} is broken by {broken.sum()} of the real rows")


class WrittenRules(Constraint):
    rules: list[WrittenRule]

    def __init__(self, graph: VariableGraph, arrays: Arrays, written: Sequence[str]) -> None:
        super().__init__(graph, arrays, written)
        self.rules = [parse_rule(text, graph) for text in written]

    def compute(self, rows: PartialRows, node: Node, numbers: np.ndarray) -> None:
        for rule in self.rules:
            others = rule.columns - {node.name}
            if rule.derived and rule.derived[0] == node.name and others <= rows.states.keys():
                variables = {name: rows.variable(name) for name in others}
                values = value_of(rule.derived[1], variables)
                applies = rule.condition(variables) == 1 if rule.condition else True
                np.copyto(numbers, values, where=applies & ~np.isnan(values))


def parse_rule(text: str, names: Container[str]) -> WrittenRule:
    parser = _Parser(text, names)
    condition = None
    if parser.take("if"):
        condition = parser.either()
        parser.expect("then")
        parser.equations.clear()
    asked = set(parser.columns)
    plain = not {"or", "not", "and", "!="} & {token.lower() for token in parser.tokens}
    parser.derived = None
    demand = parser.either()
    if parser.tokens:
        raise parser.error("the end of the rule")
    return WrittenRule(
        text,
        frozenset(parser.columns),
        frozenset(parser.codes),
        frozenset(parser.measured),
        tuple(parser.equations),
        parser.derived if plain and parser.derived and parser.derived[0] not in asked else None,
        condition,
        demand,
    )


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
        self.derived: tuple[str, Sum] | None = None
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

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(f"at most {MAX_DEPTH} levels of nesting")
        yield
        self.depth -= 1

    def single(self) -> Test:
        if self.opens_a_number() or not (opening := self.take("not", "(")):
            return self.comparison()
        with self.nested():
            inner = _negated(self.single()) if opening == "not" else self.either()
        if opening == "(":
            self.expect(")")
        return inner

    def opens_a_number(self) -> bool:
        """Whether a bracket comes next whose end is followed by arithmetic or a comparison."""
        if self.tokens[-1:] != ["("]:
            return False
        depth = 0
        for token, following in pairwise(reversed(self.tokens)):
            depth += (token == "(") - (token == ")")
            if not depth:
                return following in ("+", "-", "=", "==", "!=", *OPERATORS, *_ORDERS)
        return False

    def comparison(self) -> Test:
        left = self.sum()
        if not names_in(left):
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

    def equality(self, left: Sum, right: Sum) -> Test:
        signed = [*left, *((-sign, term) for sign, term in right)]
        plain = [(sign, term) for sign, term in signed if isinstance(term, str)]
        if len(plain) < len(signed):
            if (
                len(left) == 1
                and isinstance(left[0][1], Name)
                and left[0][1] not in names_in(right)
            ):
                self.derived = str(left[0][1]), right
            return self.ordered(left, right, _close)
        first, second = plain[0][1], plain[-1][1]
        if len(plain) == 2 and not isinstance(second, Name):
            return self.among(left, [second])
        equation: Formula = {}
        for sign, term in plain:
            key, size = (str(term), 1) if isinstance(term, Name) else (CONSTANT, number_in(term))
            equation[key] = equation.get(key, 0) + sign * size
        self.equations.append({key: factor for key, factor in equation.items() if factor})
        if len(left) == len(right) == 1:
            return lambda variables: _same(variables[first], variables[second])
        return self.ordered(left, right, _close)

    def ordered(self, left: Sum, right: Sum, compare: Callable[..., np.ndarray]) -> Test:
        return _ordered(self.measure(left), self.measure(right), compare)

    def measure(self, terms: Sum) -> Sum:
        """The terms, which must be numbers."""
        for _, term in terms:
            if isinstance(term, Name):
                self.measured.add(str(term))
            elif isinstance(term, str) and np.isnan(number_in(term)):
                raise InputError(
                    f"rule {self.text!r}: {term!r} is no number, or date as 2024-12-31"
                )
        return terms

    def among(self, left: Sum, codes: list[str]) -> Test:
        if len(left) > 1 or not isinstance(name := left[0][1], Name):
            raise InputError(f"rule {self.text!r}: 'in' and 'is' follow one column, not a formula")
        self.codes |= {(str(name), code) for code in codes if code != MISSING}
        numbers = [number for number in map(number_in, codes) if not np.isnan(number)]
        condition = Condition(name, tuple(codes), tuple((one, one) for one in numbers))
        return lambda variables: condition.met(variables[name]).astype(float)

    def literals(self) -> list[str]:
        self.expect("(")
        codes = [self.literal()]
        while self.expect(",", ")") == ",":
            codes.append(self.literal())
        return codes

    def sum(self) -> Sum:
        terms = [(1, self.product())]
        while sign := self.take("+", "-"):
            terms.append((1 if sign == "+" else -1, self.product()))
        return terms

    def product(self, left: Term | None = None) -> Term:
        """From left to right: a / b * c is (a / b) * c."""
        left = self.power() if left is None else left
        if not (word := self.take("*", "/")):
            return left
        with self.nested():
            return self.product(self.operation(OPERATORS[word], [(1, left)], [(1, self.power())]))

    def power(self) -> Term:
        base = self.term()
        if not self.take("^"):
            return base
        if isinstance(base, str) and not isinstance(base, Name) and base.startswith("-"):
            raise InputError(f"rule {self.text!r}: put brackets in {base} ^ ..., as it is unclear")
        with self.nested():
            return self.operation(OPERATORS["^"], [(1, base)], [(1, self.power())])

    def operation(self, function: Callable[..., np.ndarray], *arguments: Sum) -> Operation:
        return Operation(function, [self.measure(one) for one in arguments])

    def term(self) -> Term:
        called = self.take(*FUNCTIONS) if self.tokens[-2:-1] == ["("] else None
        if self.take("("):
            function, count = FUNCTIONS[called] if called else (np.positive, 1)
            with self.nested():
                arguments = [self.sum()]
                while len(arguments) < count and self.expect(","):
                    arguments.append(self.sum())
            self.expect(")")
            return self.operation(function, *arguments)
        token = self.tokens[-1] if self.tokens else ""
        name = token[1:-1] if token.startswith("`") else token
        if name in self.names and np.isnan(number_in(token)):
            self.tokens.pop()
            self.columns.add(name)
            return Name(name)
        return self.literal("a modelled column, a number or a quoted code")

    def literal(self, wanted: str = "a number or a quoted code") -> str:
        if self.take("missing"):
            return MISSING
        sign = self.take("-") or ""
        token = self.tokens[-1] if self.tokens else ""
        if len(token) > 1 and token[0] in "\"'" and not sign:
            return self.tokens.pop()[1:-1]
        if np.isfinite(number_in(token)):
            return sign + self.tokens.pop()
        raise self.error(wanted)


def _negated(condition: Test) -> Test:
    return lambda variables: 1 - condition(variables)


def _same(first: Variable, second: Variable) -> np.ndarray:
    same_label = (first.codes >= 0) & (first.codes == second.codes_in(first.labels, -2))
    if first.numbers is None and second.numbers is None:
        return same_label.astype(float)
    return (same_label | _close(numbers_of(first), numbers_of(second))).astype(float)


def _close(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.isclose(left, right, rtol=1e-9, atol=1e-9)


def _ordered(left: Sum, right: Sum, compare: Callable[..., np.ndarray]) -> Test:
    def condition(variables: Variables) -> np.ndarray:
        a, b = (np.round(value_of(side, variables), 9) for side in (left, right))
        return np.where(np.isnan(a + b), UNDECIDED, compare(a, b))

    return condition
