"""As many rows as were asked for, drawn in parts that fit in memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysynth.errors import InputError, RaysynthError
from raysynth.generators.base import Arrays, Generator
from raysynth.release.calibration import select
from raysynth.release.copies import Copies
from raysynth.release.drawing import draw_rows
from raysynth.release.given import COPIES, Given, draw_given
from raysynth.release.rows import Rows
from raysynth.release.tilts import Tilts
from raysynth.rules.logic import Logic
from raysynth.rules.written import parse_rule
from raysynth.survey.variable import Variable

Variables = dict[str, Variable]

SMALLEST_PART = 2_048  # calibration needs a crowd, however few rows are wanted
LARGEST_PART = 16_384
CELLS_PER_PART = 40_000_000  # rows times states
SPARE = 0.12  # rows drawn beyond those wanted, for calibration to choose among
LEAST_YIELD = 0.02
USUAL_YIELD = 0.85


@dataclass(frozen=True)
class Sampler:
    generator: Generator
    arrays: Arrays
    logic: Logic
    tilts: Tilts
    names: list[str]  # the survey's own variables, without the hidden ones

    def draw(
        self, count: int, seed: int, first_shares: np.ndarray | None, copies: Copies | None
    ) -> tuple[Variables, np.ndarray, list[str]]:
        """The rows, their relative weights, and a note if so many were lost as to bias them."""
        parts: list[Variables] = []
        weights: list[np.ndarray] = []
        losses: Counter[str] = Counter()
        tried = usable = kept = 0
        calibrate = self.generator.settings.calibrate
        spare = 1 + SPARE * calibrate
        while kept < count:
            needed = (count - kept) * (tried + 1) / (usable + 1) * spare
            size = max(SMALLEST_PART, int(needed / np.ceil(needed / self._part_size())) + 1)
            rng = np.random.default_rng([seed, 2, len(parts)])
            rows = self._rows(size, rng)
            good, part_weights = draw_rows(rows, calibrate, first_shares, rng, losses)
            if copies is not None and len(good):
                fresh = copies.keep(self._variables(rows, good), rng)
                losses["equalling a unique real row"] += len(good) - len(fresh)
                good = good[fresh]
            usable += len(good)
            wanted = min(count - kept, int(len(good) / spare) + 1)
            if count - kept <= 0.97 * len(good):  # a smaller surplus will do to finish
                wanted = count - kept
            if calibrate and wanted:
                shares = [np.array(encoder.shares) for encoder in self.logic.encoders]
                columns = [states[good] for states in rows.states.values()]
                good = good[select(columns, shares, part_weights[good], wanted, rng)]
            good = good[:wanted]
            parts.append(self._variables(rows, good))
            weights.append(part_weights[good])
            tried, kept = tried + size, kept + len(good)
            if usable < LEAST_YIELD * tried:
                raise RaysynthError(_yield(usable, tried, losses))
        notes = (
            [f"The file may be biased: {_yield(usable, tried, losses)}."]
            if usable < USUAL_YIELD * tried
            else []
        )
        return _concatenate(parts), np.concatenate(weights), notes

    def complete(self, given: Given, seed: int) -> Variables:
        parts = []
        size = max(1, self._part_size() // COPIES)
        for start in range(0, len(given), size):
            rng = np.random.default_rng([seed, 3, start])
            part = given.take(np.arange(start, min(start + size, len(given))))
            rows = self._rows(len(part) * COPIES, rng)
            draw_given(rows, part, rng)
            parts.append({name: part.over(name, rows.variable(name)) for name in self.names})
        variables = _concatenate(parts)
        for text in self.logic.written:
            if (broken := parse_rule(text, variables).broken(variables)).any():
                raise InputError(f"rule {text!r} cannot be met in given row {broken.argmax() + 1}")
        return variables

    def _part_size(self) -> int:
        return int(np.clip(CELLS_PER_PART // self.logic.starts[-1], SMALLEST_PART, LARGEST_PART))

    def _rows(self, count: int, rng: np.random.Generator) -> Rows:
        return Rows(self.logic, self.generator.draft(self.arrays, count, rng), count, self.tilts)

    def _variables(self, rows: Rows, chosen: np.ndarray) -> Variables:
        return {name: rows.variable(name).take(chosen) for name in self.names}


def _yield(usable: int, tried: int, losses: Counter[str]) -> str:
    cause = losses.most_common(1)[0][0]
    return f"only {usable} of {tried} drawn rows could be kept; most fell to {cause}"


def _concatenate(parts: Sequence[Variables]) -> Variables:
    joined = {}
    for name, first in parts[0].items():
        numbers = [numbers for part in parts if (numbers := part[name].numbers) is not None]
        codes = np.concatenate([part[name].codes for part in parts])
        joined[name] = Variable(codes, first.labels, np.concatenate(numbers) if numbers else None)
    return joined
