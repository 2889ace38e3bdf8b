"""What a survey's households have in common: shared answers, a head, and an order of members."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.groups.aggregates import Aggregate, find_aggregates
from raysynth.survey.members import STRAYS, first_rows, owners, weight_is_shared
from raysynth.survey.survey import Survey
from raysynth.survey.variable import MISSING, Variable

Variables = Mapping[str, Variable]

SHARED_BEYOND_CHANCE = 20  # strangers differ this many times as often as members do
ONE_EACH = 0.95  # of the households have exactly one head
MOST_ROLES = 60
OLDEST = 125


@dataclass(frozen=True)
class HouseholdStructure:
    shared: tuple[str, ...]  # the variables that are constant in a household
    role: str | None
    roles: tuple[str, ...]  # the head first, and then the partner
    age: str | None
    aggregates: tuple[Aggregate, ...]
    one_head: bool  # in every household

    @classmethod
    def of(cls, survey: Survey, policy: Policy) -> "HouseholdStructure":
        households, answers = survey.households, survey.answers
        order = np.argsort(households, kind="stable")
        sizes = np.bincount(households)
        shared = tuple(
            name
            for name, one in survey.variables.items()
            if (
                _is_shared(one.answer_ids()[order], sizes, policy)
                if name in answers
                else weight_is_shared(
                    np.nan_to_num(np.asarray(one.numbers)) * survey.weights, households
                )
            )
        )
        dates = survey.schema.names("date")
        plain = {name: one.take(order) for name, one in answers.items() if name not in dates}
        own = {name: one for name, one in plain.items() if name not in shared}
        role, roles, one_head = _find_role(own, sizes, policy)
        totals = {
            name: one.take(first_rows(sizes)) for name, one in plain.items() if name in shared
        }
        aggregates = find_aggregates(totals, own, sizes, policy)
        return cls(shared, role, roles, _find_age(own), aggregates, one_head)

    def order(self, variables: Variables, households: np.ndarray) -> np.ndarray:
        """Rows by household, then by role, then from the eldest down."""
        keys = [households]
        if self.role:
            keys.append(variables[self.role].codes_in(self.roles, len(self.roles)))
        if self.age:
            keys.append(-np.nan_to_num(np.asarray(variables[self.age].numbers)))
        return np.lexsort(keys[::-1])

    def numbered_order(self, survey: Survey) -> np.ndarray:
        """Rows by household, with the head first and the others as the survey numbers them."""
        keys = [survey.households]
        if self.role:
            keys.append(survey.variables[self.role].codes_in(self.roles[:1], 1))
        return np.lexsort([survey.person_numbers, *keys[::-1]])


def count_holders(variable: Variable, label: str, sizes: np.ndarray) -> np.ndarray:
    """How many members of each household have this answer."""
    return np.bincount(owners(sizes), variable.codes_in((label,), 1) == 0, len(sizes))


def varies(ids: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Flags the households whose members differ."""
    differing = ids != np.repeat(ids[first_rows(sizes)], sizes)
    return np.bincount(owners(sizes), differing, len(sizes)) > 0


def _is_shared(ids: np.ndarray, sizes: np.ndarray, policy: Policy) -> bool:
    """Whether members give the same answer, and far more often than strangers do."""
    strays = policy.censored(varies(ids, sizes).sum())
    strangers = varies(np.random.default_rng(0).permutation(ids), sizes).sum()
    return bool(strays <= min(STRAYS * (sizes > 1).sum(), strangers / SHARED_BEYOND_CHANCE))


def _find_role(
    variables: Variables, sizes: np.ndarray, policy: Policy
) -> tuple[str | None, tuple[str, ...], bool]:
    """The variable with an answer that one member of each household gives; its answers in order;
    and whether hardly any household departs from that."""
    found = []
    for name, variable in variables.items():
        width = len(variable.labels)
        if variable.numbers is not None or not 2 <= width <= MOST_ROLES:
            continue
        cells = owners(sizes) * width + variable.codes
        counts = np.bincount(cells, minlength=len(sizes) * width).reshape(-1, width)
        once = (1 - policy.censored((counts != 1).sum(axis=0)) / len(sizes)) * (
            np.array(variable.labels) != MISSING
        )
        head = int(once.argmax())
        if min(once[head], (counts[sizes > 1, head] == 1).mean()) >= ONE_EACH:
            holders, twice = (policy.censored((counts > n).sum(axis=0)) for n in (0, 1))
            # The partner is the commonest role that a household seldom has twice.
            single = (twice <= STRAYS * holders) & (holders > 0)
            single[head] = False
            ranks = holders / len(sizes)
            ranks[np.argmax(holders * single)] += 2 * single.any()
            ranks[head] = 4
            roles = tuple(variable.labels[code] for code in np.argsort(-ranks, kind="stable"))
            found.append((round(once[head], 2), width, name, roles, bool(once[head] >= 1 - STRAYS)))
    return max(found)[2:] if found else (None, (), False)


def _find_age(variables: Variables) -> str | None:
    """A number that nearly everyone has, and that is spread over a human life as ages are."""
    found = []
    for name, variable in variables.items():
        if variable.numbers is not None:
            numbers = variable.numbers[(variable.numbers >= 0) & (variable.numbers <= OLDEST)]
            if len(numbers) >= 0.95 * len(variable):
                counts = np.bincount(numbers.astype(int))
                if np.count_nonzero(counts) >= 30 and counts.max() < 0.15 * len(numbers):
                    found.append((counts.max(), name))
    return min(found)[1] if found else None
