"""Identifiers of persons, households and clusters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from raysynth.survey.inference import hints
from raysynth.survey.inference.profile import Profile, Verdict
from raysynth.survey.variable import count_households

ENOUGH = 20  # distinct values, under which only a name can mark an identifier
BEYOND_AGES = 150  # a run of fewer integers may be ages or years
HOUSEHOLD_SIZES = (1.05, 10.0)  # on average
USUAL_SIZE = 6  # few countries' households average more
LARGEST_HOUSEHOLD = 60
LARGEST_CLUSTERS = 200  # on average
TIME_OF_DAY = r"^[0-2]?\d:[0-5]\d"


@dataclass(frozen=True)
class Key:
    """A column, seen as a way to group rows."""

    profile: Profile
    weights: np.ndarray

    @property
    def mean_size(self) -> float:
        return self.profile.rows / max(1, self.profile.distinct)

    @cached_property
    def integers(self) -> bool:
        cells = self.profile.cells
        return bool(cells.matches(r"^\d+(\.0+)?$")[cells.filled].all())

    @property
    def codes(self) -> bool:
        """Whether it has no fractions, which only a measure would have."""
        return not (self.profile.holds_numbers and (self.profile.cells.numbers % 1 > 0).any())

    @cached_property
    def possible(self) -> bool:
        """Nearly always filled, and with integers or tokens such as A-0173."""
        profile = self.profile
        if profile.rows < 0.95 * len(self.weights) or len(profile.known.value_labels) > 5:
            return False
        if self.integers or profile.holds_numbers or profile.wordy:
            return self.integers
        return bool(profile.cells.matches(TIME_OF_DAY).mean() < 0.5)

    @cached_property
    def issued(self) -> bool:
        """Whether the values can be no measure: tokens, or long integers of one width."""
        cells = self.profile.cells
        if not self.integers:
            return True
        widths = pc.utf8_length(cells.texts).to_numpy()[cells.filled]
        unrounded = (cells.numbers[cells.filled] % 100 == 0).mean() < 0.3
        return bool(widths.min() >= 8 and np.ptp(widths) <= 1 and unrounded)

    @cached_property
    def serial(self) -> bool:
        """Whether the values look given out: issued, padded with zeros, or in a run."""
        cells = self.profile.cells
        if self.issued or self.profile.zero_padded:
            return True
        density = self.profile.distinct / (np.ptp(cells.numbers[cells.filled]) + 1)
        ascending = density > 0.1 and (np.diff(cells.numbers[cells.codes]) >= 0).all()
        return bool(density > 0.95 or ascending)

    @cached_property
    def shares_weights(self) -> bool:
        """Whether rows with the same value have the same weight, which others seldom have."""
        codes, weights = self.profile.cells.codes, self.weights
        one = np.zeros(len(self.profile.cells.texts))
        one[codes] = weights
        by_chance = np.mean(weights == np.roll(weights, len(weights) // 2))
        repeats = len(codes) - len(one)
        return bool(by_chance < 0.6 and (one[codes] != weights).sum() < 0.05 * repeats)

    @cached_property
    def adjacent(self) -> bool:
        codes = self.profile.cells.codes
        breaks = np.count_nonzero(codes[1:] != codes[:-1]) + 1 - len(self.profile.cells.texts)
        return bool(breaks < 0.1 * (len(codes) - len(self.profile.cells.texts)))

    @property
    def named_household(self) -> bool:
        return self.profile.hints(hints.HOUSEHOLD)

    @property
    def household_sized(self) -> bool:
        """Whether its groups could be households."""
        least, most = HOUSEHOLD_SIZES
        if self.profile.distinct < ENOUGH or not least <= self.mean_size <= most:
            return False
        cells = self.profile.cells
        return bool(cells.counts[cells.filled].max() <= LARGEST_HOUSEHOLD and self.possible)

    def household_signs(self) -> list[str]:
        many = not self.integers or self.profile.distinct >= BEYOND_AGES
        signs = {
            "its name": self.named_household,
            "serial values": self.serial and (many or self.shares_weights or self.named_household),
            "one weight for each value": self.shares_weights,
            "adjacent rows": self.adjacent,
        }
        return [sign for sign, shown in signs.items() if shown]


def find_household(keys: Iterable[Key]) -> tuple[dict[str, Verdict], list[str]]:
    """The key, where it is unmistakable, and columns that are only worth suggesting."""
    signs = {key.profile.name: (key, key.household_signs()) for key in keys if key.household_sized}
    sure = [
        key
        for key, shown in signs.values()
        # A household's income is also shared by adjacent rows of one weight.
        if len(shown) >= 2 and ("serial values" in shown or key.named_household)
    ]
    if not sure:
        # Were one of these the key after all, large households would give their real one away.
        doubtful: dict[str, Verdict] = {
            name: ("identifier", "tokens that few rows share")
            for name, (key, _) in signs.items()
            if key.issued and key.profile.distinct >= BEYOND_AGES and key.mean_size <= USUAL_SIZE
        }
        return doubtful, [name for name, (_, shown) in signs.items() if shown]
    # Of a dwelling's key and a household's, the coarser keeps both together.
    chosen = max(sure, key=lambda key: (key.named_household, key.mean_size)).profile.name
    verdicts: dict[str, Verdict] = {
        key.profile.name: ("identifier", "repeats like a household key")
        for key in sure
        if key.serial
    }
    verdicts[chosen] = "household", f"small groups; {', '.join(signs[chosen][1])}"
    return verdicts, []


def is_person_number(profile: Profile, households: np.ndarray) -> bool:
    """Members never share one, and most run from 1 to the household's size, as roles do not."""
    cells, sizes = profile.cells, np.bincount(households)
    if profile.distinct > 2 * LARGEST_HOUSEHOLD or profile.known.value_labels or cells.words.any():
        return False
    larger = sizes[households] > 2
    if (sizes > 2).sum() < ENOUGH or np.mean(cells.numbers[cells.codes] <= sizes[households]) < 0.8:
        return False
    codes = cells.codes[larger].astype(np.int64)
    distinct = count_households(codes, households[larger], len(cells.texts)).sum()
    return bool(distinct >= 0.97 * larger.sum())


def judge_key(key: Key) -> Verdict | None:
    """For a column that is not the household key."""
    profile = key.profile
    named = profile.hints(hints.IDENTIFIER, in_label=False) and not profile.hints(hints.CODE)
    named = named or key.named_household
    enough = profile.distinct >= ENOUGH
    if key.mean_size < HOUSEHOLD_SIZES[0] and key.possible and (named or (enough and key.serial)):
        return "identifier", "a value for each row, " + ("and its name" if named else "in series")
    if _named_cluster(key):
        return "cluster", "its name"
    if profile.hints(hints.STRATUM) and key.codes:
        return "stratum", "its name"
    if enough and _identifies_some(key, named):
        return "drop", "identifiers that only some rows have"
    if profile.distinct < BEYOND_AGES or key.mean_size > LARGEST_CLUSTERS or not key.possible:
        return None
    if key.mean_size <= HOUSEHOLD_SIZES[1] and named:
        return "identifier", "its name, and few rows for each value"
    if key.mean_size > HOUSEHOLD_SIZES[1] and key.shares_weights and key.serial:
        return "cluster", "many groups, with serial values and one weight for each"
    return None


def _named_cluster(key: Key) -> bool:
    profile = key.profile
    if profile.distinct < ENOUGH:
        # A "cluster" of few values is an analyst's result, while a PSU may be 1 or 2 per stratum.
        named = profile.hints(hints.CLUSTER, in_label=False)
        return named and key.possible and not profile.hints(r"\bcluster|^ea")
    return profile.hints(hints.CLUSTER, in_label=key.possible) and key.codes


def _identifies_some(key: Key, named: bool) -> bool:
    """Numbers such as a spouse's identifier or a telephone's, which would pass for amounts."""
    profile, cells = key.profile, key.profile.cells
    if not profile.holds_numbers or profile.variety < (0.3 if named else 0.95):
        return False
    rows = np.flatnonzero(profile.answers[cells.codes])
    if key.possible and len(rows) >= 0.95 * len(key.weights):
        return False
    some = Key(replace(profile, cells=cells.take(rows)), key.weights[rows])
    return some.integers and (named or some.issued)
