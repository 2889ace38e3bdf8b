"""Identifiers of persons, households and clusters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from raysynth.disclosure.policy import count_households
from raysynth.survey.inference import hints
from raysynth.survey.inference.amounts import is_measurement
from raysynth.survey.inference.profile import Profile, Verdict
from raysynth.survey.members import STRAYS
from raysynth.survey.variable import constant_within, departures

ENOUGH = 20  # distinct values; a column with fewer is an identifier only if it is named like one
BEYOND_AGES = 150  # distinct values; a run of fewer integers may be ages or years
HOUSEHOLD_SIZES = (1.05, 10.0)  # the least and the greatest mean size
USUAL_SIZE = 6  # few countries' households average more
LARGEST_HOUSEHOLD = 60
LARGEST_CLUSTERS = 200  # rows, on average
LONGEST_AREA_CODE = 9  # characters, unless the column is named like an area
TIME_OF_DAY = r"^[0-2]?\d:[0-5]\d"
MOST_PAIRS = 4_000  # of rows in one test; more would cost time and seldom change its outcome
CLASSES = 10  # into which a number is cut, so that near values agree too
MIN_Z = 4.5  # chance passes this once in 150,000 columns
MIN_EFFECT = 0.1  # the least relative difference between two rates of disagreement that counts


@dataclass(frozen=True)
class Key:
    """A column, seen as a way to group rows."""

    profile: Profile
    weights: np.ndarray
    columns: Sequence[
        Profile
    ] = ()  # the table's other columns, to test what the groups have in common

    @property
    def mean_size(self) -> float:
        return self.profile.rows / max(1, self.profile.distinct)

    @cached_property
    def integers(self) -> bool:
        cells = self.profile.cells
        return bool(cells.matches(r"^\d+(\.0+)?$")[cells.filled].all())

    @property
    def whole(self) -> bool:
        """Whether it is free of fractions, which only a measurement would have."""
        return not (self.profile.holds_numbers and (self.profile.cells.numbers % 1 > 0).any())

    @cached_property
    def possible(self) -> bool:
        """Whether it could be a key: nearly always filled, with integers or tokens like A-0173."""
        profile = self.profile
        if profile.rows < 0.95 * len(self.weights) or len(profile.known.value_labels) > 5:
            return False
        if self.integers or profile.holds_numbers or profile.wordy:
            return self.integers
        return bool(profile.cells.matches(TIME_OF_DAY).mean() < 0.5)

    @cached_property
    def token_like(self) -> bool:
        """Whether the values cannot be measurements: tokens, or long integers of one width."""
        cells = self.profile.cells
        if not self.integers:
            return True
        widths = pc.utf8_length(cells.texts).to_numpy()[cells.filled]
        unrounded = (cells.numbers[cells.filled] % 100 == 0).mean() < 0.3
        return bool(widths.min() >= 8 and np.ptp(widths) <= 1 and unrounded)

    @cached_property
    def serial(self) -> bool:
        """Whether the values look assigned: token-like, padded with zeros, or consecutive."""
        cells = self.profile.cells
        if self.token_like or self.profile.zero_padded:
            return True
        density = self.profile.distinct / (np.ptp(cells.numbers[cells.filled]) + 1)
        ascending = density > 0.1 and (np.diff(cells.row_numbers) >= 0).all()
        return bool(density > 0.95 or ascending)

    @cached_property
    def shares_weights(self) -> bool:
        """Whether rows with the same value have the same weight, which others seldom have."""
        codes, weights = self.profile.cells.codes, self.weights
        by_chance = np.mean(weights == np.roll(weights, len(weights) // 2))
        repeats = len(codes) - len(self.profile.cells.texts)
        return bool(by_chance < 0.6 and departures(weights, codes).sum() < 0.05 * repeats)

    @cached_property
    def related(self) -> bool:
        """Whether pairs of rows within its groups agree at another rate than strangers do.

        Members agree more often on their region, and less often on their role. If the groups are
        adjacent rows, strangers are taken from neighbours too, as the file may be sorted by region.
        """
        codes = self.profile.cells.codes
        rows = np.flatnonzero(self.profile.cells.filled[codes])
        mixed = rows if self.adjacent else np.random.default_rng(0).permutation(rows)
        within = neighbours(mixed[np.argsort(codes[mixed], kind="stable")])
        between = neighbours(mixed)
        within, between = within[~differ(codes, within)], between[differ(codes, between)]
        others = (one for one in self.columns if not self._renumbered_by(one))
        return pairs_differ(within, between, self.weights, others)

    def _renumbered_by(self, other: Profile) -> bool:
        """Whether that column is this key in another spelling, and so proves nothing about it."""
        if other.distinct != self.profile.distinct:
            return False
        same = constant_within(other.cells.codes, self.profile.cells.codes)
        return same and (key := Key(other, self.weights)).possible and key.serial

    @cached_property
    def adjacent(self) -> bool:
        """Whether rows with the same value follow each other."""
        codes = self.profile.cells.codes
        breaks = np.count_nonzero(codes[1:] != codes[:-1]) + 1 - len(self.profile.cells.texts)
        return bool(breaks < 0.1 * (len(codes) - len(self.profile.cells.texts)))

    @property
    def named_household(self) -> bool:
        return self.profile.hints(hints.HOUSEHOLD)

    @property
    def named_area(self) -> bool:
        return self.profile.hints(hints.AREA) and not self.named_household

    @property
    def small_areas(self) -> bool:
        """Whether groups of a household's size are better explained as small areas."""
        if self.shares_weights or self.named_household:
            return False
        if self.named_area:
            return True
        short = pc.max(pc.utf8_length(self.profile.cells.texts)).as_py() <= LONGEST_AREA_CODE
        return short and not (self.adjacent or self.related)

    @property
    def household_sized(self) -> bool:
        """Whether its groups could be households."""
        least, most = HOUSEHOLD_SIZES
        if self.profile.distinct < ENOUGH or not least <= self.mean_size <= most:
            return False
        cells = self.profile.cells
        return bool(cells.counts[cells.filled].max() <= LARGEST_HOUSEHOLD and self.possible)

    def take(self, rows: np.ndarray) -> "Key":
        return Key(replace(self.profile, cells=self.profile.cells.take(rows)), self.weights[rows])

    def household_signs(self) -> list[str]:
        many = not self.integers or self.profile.distinct >= BEYOND_AGES
        signs = {
            "its name": self.named_household,
            "serial values": self.serial and (many or self.shares_weights or self.named_household),
            "one weight for each value": self.shares_weights,
            "adjacent rows": self.adjacent,
        }
        return [sign for sign, shown in signs.items() if shown]


def find_household(keys: Sequence[Key]) -> tuple[dict[str, Verdict], list[str]]:
    """Verdicts for the household key and its look-alikes; and, if there is no key, suggestions."""
    sized = (key for key in keys if key.household_sized and key.household_signs())
    candidates = [key for key in sized if not key.small_areas]
    # A household's income also has adjacent rows of one weight, so those two signs are not enough.
    signed = (key for key in candidates if len(key.household_signs()) >= 2)
    likely = [k for k in signed if k.named_household or "serial values" in k.household_signs()]
    # Any of these may be a real key, whose values must not be released.
    verdicts: dict[str, Verdict] = {
        key.profile.name: ("identifier", "tokens that few rows share")
        for key in candidates
        if key.token_like and key.profile.distinct >= BEYOND_AGES and key.mean_size <= USUAL_SIZE
    }
    for key in likely:
        verdicts[key.profile.name] = "identifier", "repeats like a household key"
    if not (related := [key for key in likely if key.related]):
        return verdicts, [key.profile.name for key in candidates]
    # Of a dwelling's key and a household's, the coarser keeps both together.
    best = max(related, key=lambda key: (key.named_household, key.mean_size))
    chosen, shown = best.profile.name, ", ".join(best.household_signs())
    verdicts[chosen] = "household", f"small groups of related rows; {shown}"
    for key in keys:
        if key.profile.name not in verdicts and _numbers_households(key, best):
            verdicts[key.profile.name] = "household", f"numbers the households within {chosen}"
    return verdicts, []


def _numbers_households(key: Key, dwelling: Key) -> bool:
    """Whether it divides a few dwellings into households, whose members have more in common."""
    if not (key.named_household and key.profile.distinct < BEYOND_AGES and key.possible):
        return False
    homes, numbers = dwelling.profile.cells.codes, key.profile.cells.codes
    pairs = neighbours(np.lexsort((numbers, homes)))
    pairs = pairs[~differ(homes, pairs)]
    apart = differ(numbers, pairs)
    divided = np.isin(homes[pairs[:, 0]], homes[pairs[apart, 0]])
    others = (one for one in key.columns if one is not key.profile)
    few = apart.mean() < 0.3  # a person number would divide every pair
    return bool(few and pairs_differ(pairs[divided & ~apart], pairs[apart], key.weights, others))


def is_person_number(profile: Profile, households: np.ndarray) -> bool:
    """Whether members' values differ and mostly run from 1 to the household's size."""
    cells, sizes = profile.cells, np.bincount(households)
    if profile.distinct > 2 * LARGEST_HOUSEHOLD or profile.known.value_labels or cells.words.any():
        return False
    larger = sizes[households] > 2
    if (sizes > 2).sum() < ENOUGH or np.mean(cells.row_numbers <= sizes[households]) < 0.8:
        return False
    codes = cells.codes[larger].astype(np.int64)
    distinct = count_households(codes, households[larger], len(cells.texts)).sum()
    return bool(distinct >= 0.97 * larger.sum())


def judge_key(key: Key, households: np.ndarray | None) -> Verdict | None:
    """Whether a column other than the household key is an identifier, a cluster or a stratum."""
    profile = key.profile
    named = profile.hints(hints.IDENTIFIER, in_label=False) and not profile.hints(hints.CODE)
    named = named or key.named_household
    enough = profile.distinct >= ENOUGH
    if key.mean_size < HOUSEHOLD_SIZES[0] and key.possible and (named or (enough and key.serial)):
        return "identifier", "a value for each row, " + ("and its name" if named else "in series")
    if _named_cluster(key) and _groups_rows(key):
        return "cluster", "its name, and values that group rows"
    if _is_stratum(key, households):
        return "stratum", "its name, and values that group households"
    if enough and _identifies_some(key, named):
        return "drop", "identifiers that only some rows have"
    if profile.distinct < BEYOND_AGES or key.mean_size > LARGEST_CLUSTERS or not key.possible:
        return None
    if key.mean_size <= HOUSEHOLD_SIZES[1] and named and not key.named_area and _groups_rows(key):
        return "identifier", "its name, and few rows for each value"
    if key.mean_size > HOUSEHOLD_SIZES[1] and key.shares_weights and key.serial:
        return "cluster", "many groups, with serial values and one weight for each"
    return None


def _groups_rows(key: Key) -> bool:
    """Whether the values bear out a key's name, unlike those of cluster_headache_days.

    Releasing a real cluster costs more than withholding an answer, so doubt gives True.
    """
    return not is_measurement(key.profile) or key.adjacent or key.shares_weights


def _named_cluster(key: Key) -> bool:
    profile = key.profile
    if profile.distinct < ENOUGH:
        # A "cluster" of few values is an analyst's result, while a PSU may be 1 or 2 per stratum.
        named = profile.hints(hints.CLUSTER, in_label=False)
        return named and key.possible and not profile.hints(r"\bcluster|^ea")
    return profile.hints(hints.CLUSTER, in_label=key.possible) and key.whole


def _is_stratum(key: Key, households: np.ndarray | None) -> bool:
    """A stratum holds whole households, unlike a person's social stratum."""
    if not (key.profile.hints(hints.STRATUM) and key.whole and _groups_rows(key)):
        return False
    return households is None or departures(key.profile.cells.codes, households).mean() <= STRAYS


def _identifies_some(key: Key, named: bool) -> bool:
    """Numbers such as a spouse's identifier or a telephone's, which would pass for amounts."""
    profile, cells = key.profile, key.profile.cells
    if not profile.holds_numbers or profile.variety < (0.3 if named else 0.95):
        return False
    rows = np.flatnonzero(profile.answers[cells.codes])
    if key.possible and len(rows) >= 0.95 * len(key.weights):
        return False
    some = key.take(rows)
    return some.integers and (named or some.token_like)


def spaced(pairs: np.ndarray) -> np.ndarray:
    """At most MOST_PAIRS of these pairs of rows, from all over the file."""
    return pairs[:: -(-len(pairs) // MOST_PAIRS) or 1]


def neighbours(rows: np.ndarray) -> np.ndarray:
    """Each of these rows, paired with the next."""
    return np.column_stack([rows[:-1], rows[1:]])


def differ(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each pair of rows, whether their codes differ."""
    return codes[pairs[:, 0]] != codes[pairs[:, 1]]


def pairs_differ(
    within: np.ndarray, between: np.ndarray, weights: np.ndarray, columns: Iterable[Profile]
) -> bool:
    """Two-proportion z-tests: do these pairs of rows disagree at other rates in some column?"""
    within, between = spaced(within), spaced(between)
    if not (len(within) and len(between)):
        return False
    classes = (one.classes(CLASSES)[one.cells.codes] for one in columns)
    for values in chain([weights], classes):
        first, second = differ(values, within), differ(values, between)
        pooled = np.append(first, second).mean()
        error = np.sqrt(pooled * (1 - pooled) * (1 / len(first) + 1 / len(second)))
        if abs(first.mean() - second.mean()) > max(MIN_Z * error, MIN_EFFECT * second.mean()):
            return True
    return False
