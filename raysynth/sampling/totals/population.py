"""A whole population that meets known totals.

It is filled zone after zone, from a stock of fresh households that is drawn for their region.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count, islice

import numpy as np

from raysynth.calibration.balancing import Balance
from raysynth.calibration.raking import Margins
from raysynth.errors import InputError
from raysynth.sampling.batch import Batch, Tally
from raysynth.sampling.blocks import BLOCK_ROWS, Spread, one_thread
from raysynth.sampling.sampler import SMALLEST_PART, Sampler
from raysynth.sampling.totals.table import Control, Totals
from raysynth.sampling.totals.zones import Region

Drawn = tuple[Batch, np.ndarray, Tally]  # with what each household adds to each total

MOST_AT_ONCE = 3_000  # households; a larger zone is filled in turns
OFFER, LEAST_OFFER = 3, 4_000  # households on offer for each that is wanted, and at least
TURNOVER = 0.5  # old households dropped for each one taken, or unwanted ones would pile up
SEARCHED_PARTS = 6  # for one zone's scarce kinds of household, before any is used twice
MOST_USES = 1_000
# The cost of a squared miss: in the number of households, in any other household total,
# and in a person total.
IMPORTANCE = (1e6, 1e3, 1.0)


@dataclass(frozen=True)
class _Source:
    sampler: Sampler
    margins: Margins
    controls: list[Control]
    seed: int

    def __call__(self, order: tuple[Region, int, int]) -> Drawn:
        region, number, size = order
        rng, tally = np.random.default_rng([self.seed, 4, number]), Tally()
        with one_thread():
            batch = self.sampler.part(size, rng, self.margins, tally, region=dict(region))
        variables = batch.variables(self.sampler.graph)
        adds = np.array([one.counts(variables, batch.sizes) for one in self.controls], np.uint8)
        return batch, adds.T, tally


@dataclass
class _Stock:
    batch: Batch
    adds: np.ndarray
    free: np.ndarray  # the oldest first
    untouched: np.ndarray | None = None  # what the first households added, before any was taken

    def add(self, batch: Batch, adds: np.ndarray) -> None:
        self.untouched = adds[:LEAST_OFFER] if self.untouched is None else self.untouched
        self.batch = Batch.joined([self.batch.take(self.free), batch])
        self.adds = np.concatenate([self.adds[self.free], adds])
        self.free = np.arange(len(self.adds))


@dataclass
class Population:
    """Draws the households that meet the totals, and records what they reached."""

    totals: Totals
    sampler: Sampler
    seed: int
    tally: Tally
    repeated: int = 0  # households that repeat another of their zone
    reached: np.ndarray = field(init=False)  # for each line of the totals

    def __post_init__(self) -> None:
        totals, margins = self.totals, self.sampler.margins()
        self.reached = np.zeros(len(totals.counts))
        order = np.argsort(totals.zones.of_line, kind="stable")
        self._lines = np.split(order, np.cumsum(np.bincount(totals.zones.of_line))[:-1])
        self._importance = np.array(
            [IMPORTANCE[bool(one.conditions) if one.households else 2] for one in totals.controls]
        )
        # A first draw of the whole population finds the raking factors, and the usual household.
        source = _Source(self.sampler, margins, totals.controls, self.seed)
        self._numbers = count(1)
        pilot, adds, _ = source(((), 0, min(self.sampler.part_size, 4 * SMALLEST_PART)))
        self._source = replace(source, margins=replace(margins, frozen=True))
        self._none, self._usual = pilot.take(np.empty(0, dtype=int)), adds.mean(axis=0)
        self._demand = np.array(
            [self._expected(*self._targets(z)) for z in range(len(self._lines))]
        )
        for lines in self._lines:
            wanted = lines[totals.counts[lines] > 0]
            if len(wanted) and not self._usual[totals.control_of[lines]].any():
                raise InputError(
                    f"totals, data row {wanted[0] + 1}: this is too rare in the model to tell the "
                    "size of its zone; add the number of households or persons"
                )
        self.rows = int(self._demand.sum() * pilot.sizes.mean())  # roughly

    def draw(self, spread: Spread) -> Iterator[tuple[Batch, np.ndarray]]:
        """Households in blocks, with the zone of each. Zones come region by region."""
        zones: dict[Region, list[int]] = {}
        for zone in np.flatnonzero(self._demand).tolist():
            zones.setdefault(self.totals.zones.regions[zone], []).append(zone)
        orders = {region: self._orders(region, own) for region, own in zones.items()}
        planned = spread(self._source, [order for some in orders.values() for order in some])
        parts, places, any_yet = [self._none], [np.empty(0, dtype=int)], False
        for region, own in zones.items():
            supply = islice(planned, len(orders[region]))
            stock = _Stock(self._none, np.empty((0, len(self._usual)), np.uint8), np.empty(0, int))
            for zone in own:
                for batch in self._fill(zone, stock, supply):
                    parts.append(batch)
                    places.append(np.full(len(batch.sizes), zone))
                    if sum(map(len, parts)) >= BLOCK_ROWS:
                        yield Batch.joined(parts), np.concatenate(places)
                        parts, places, any_yet = parts[:0], places[:0], True
            for _ in supply:
                pass
        if parts and (sum(map(len, parts)) or not any_yet):
            yield Batch.joined(parts), np.concatenate(places)

    def _orders(self, region: Region, zones: list[int]) -> list[tuple[Region, int, int]]:
        demand = self._demand[zones]
        needed = 1.1 * ((1 + TURNOVER) * demand[:-1].sum() + demand[-1]) + LEAST_OFFER
        parts = int(np.ceil(needed / self.sampler.part_size))
        return [(region, next(self._numbers), int(needed / parts)) for _ in range(parts)]

    def _targets(self, zone: int) -> tuple[np.ndarray, np.ndarray]:
        """The zone's controls and their totals. One that is stated twice gets their mean."""
        lines = self._lines[zone]
        controls, places = np.unique(self.totals.control_of[lines], return_inverse=True)
        return controls, np.bincount(places, self.totals.counts[lines]) / np.bincount(places)

    def _expected(self, controls: np.ndarray, targets: np.ndarray) -> float:
        """About how many households these totals call for."""
        importance = self._importance[controls]
        return float(importance @ targets / max(importance @ self._usual[controls], 1e-3))

    def _fill(self, zone: int, stock: _Stock, supply: Iterator[Drawn]) -> Iterator[Batch]:
        (controls, targets), region = self._targets(zone), self.totals.zones.regions[zone]
        reached = np.zeros(len(self._usual))
        rng = np.random.default_rng([self.seed, 5, zone])
        for turns in range(int(np.ceil(self._demand[zone] / MOST_AT_ONCE)), 0, -1):
            wanted = np.maximum(targets - reached[controls], 0) / turns
            expected = self._expected(controls, wanted)
            offer = max(int(OFFER * expected), LEAST_OFFER)
            while len(stock.free) < offer:
                stock.add(*self._fresh(region, supply))
            with one_thread():
                chosen = self._choose(stock, offer, controls, wanted, expected, region, rng)
            self.repeated += len(chosen) - len(np.unique(chosen))
            reached += stock.adds[chosen].sum(axis=0)
            stock.free = np.setdiff1d(stock.free, chosen)[int(TURNOVER * len(chosen)) :]
            yield stock.batch.take(chosen)
        self.reached[self._lines[zone]] = reached[self.totals.control_of[self._lines[zone]]]

    def _choose(
        self,
        stock: _Stock,
        offer: int,
        controls: np.ndarray,
        targets: np.ndarray,
        expected: float,
        region: Region,
        rng: np.random.Generator,
    ) -> np.ndarray:
        def balanced(most: int | None = None, uses: int = 1) -> Balance:
            adds = stock.adds[stock.free[:most]][:, controls]
            return Balance.of(adds, targets, self._importance[controls], expected, uses)

        @cache
        def contradiction() -> float:
            """The miss that even an unlimited stock would leave."""
            adds, importance = np.asarray(stock.untouched)[:, controls], self._importance[controls]
            return Balance.of(adds, targets, importance, expected, MOST_USES).gap

        def wanting(balance: Balance) -> bool:
            """Whether more households are needed: earlier zones may have taken all of some kind."""
            gap = balance.gap
            return balance.strained or (gap > 1 and gap > 1 + 1.5 * contradiction())

        balance = balanced(offer)
        if wanting(balance):
            balance = balanced()
        for _ in range(SEARCHED_PARTS):
            if not wanting(balance):
                break
            batch, adds = self._fresh(region, iter(()))
            welcome = np.flatnonzero(balance.chances(adds[:, controls]) > 0.05)
            stock.add(batch.take(welcome), adds[welcome])
            before, balance = balance.gap, balanced()
            if balance.gap > 0.97 * before:
                break
        if balance.strained:
            balance = balanced(uses=MOST_USES)
        return stock.free[balance.choose(rng)]

    def _fresh(self, region: Region, supply: Iterator[Drawn]) -> tuple[Batch, np.ndarray]:
        order = region, next(self._numbers), self.sampler.part_size
        batch, adds, tally = next(supply, None) or self._source(order)
        self.tally.add(tally)
        return batch, adds
