"""One column, with the statistics that several parts of inference use."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from raysynth.disclosure.policy import Policy, count_households
from raysynth.io.cells import Cells
from raysynth.schema import Column, Kind
from raysynth.survey.inference.hints import wording

Verdict = tuple[Kind, str]  # a column's kind, and the reason for it
MAX_WORDS = 10  # distinct words, such as "N" and "refused", that a column of numbers may hold
NO_ANSWER = r"(?i)^(-\d+|0|9+[6-9]|[-.?]+|\.[a-z]|n[./]?a\.?|nan|null|none|no|not applicable)$"


@dataclass(frozen=True)
class Profile:
    name: str
    cells: Cells
    known: Column  # what the file and the user say of it; its kind may be a placeholder
    households: np.ndarray | None = None  # of each row; without them, each row counts as one

    def knowing(self, **fields: object) -> "Profile":
        return replace(self, known=self.known.model_copy(update=fields))

    def hints(self, pattern: str, in_label: bool = True) -> bool:
        """Whether its name, or its label, matches a pattern of the module `hints`."""
        texts = (self.name, self.known.label) if in_label else (self.name,)
        return any(re.search(pattern, wording(text)) for text in texts)

    @cached_property
    def distinct(self) -> int:
        return int(self.cells.filled.sum())

    @cached_property
    def rows(self) -> int:
        """The number of rows that are not blank."""
        return int(self.cells.counts[self.cells.filled].sum())

    @cached_property
    def answers(self) -> np.ndarray:
        """Which texts are neither blank nor a usual code for no answer, such as -9 or NA."""
        return self.cells.filled & ~self.cells.matches(NO_ANSWER)

    @property
    def variety(self) -> float:
        """Distinct answers per row that has an answer: 1 if no answer repeats."""
        return float(self.answers.sum() / max(1, self.cells.counts[self.answers].sum()))

    @cached_property
    def holds_numbers(self) -> bool:
        words = int(self.cells.words.sum())
        return words < self.distinct and words <= max(MAX_WORDS, self.distinct // 10)

    @cached_property
    def zero_padded(self) -> bool:
        return bool(self.cells.matches(r"^0\d+(\.\d+)?$").any())

    @cached_property
    def wordy(self) -> bool:
        """Whether many of its texts are phrases."""
        return bool(self.cells.matches(r"[^\d\s]\S*\s+\S").sum() > self.distinct / 4)

    def classes(self, most: int) -> np.ndarray:
        """A class for each text. Many numbers are cut at quantiles, into `most` classes."""
        cells = self.cells
        if self.distinct <= most or not self.holds_numbers:
            return np.arange(len(cells.texts))
        order = np.argsort(cells.numbers)
        classes = np.empty(len(order), dtype=np.int64)
        classes[order] = (np.cumsum(cells.counts[order]) - 1) * most // len(cells.codes)
        return classes

    @cached_property
    def holders(self) -> np.ndarray:
        """How many households hold each text."""
        if self.households is None:
            return self.cells.counts
        return count_households(self.cells.codes, self.households, len(self.cells.texts))

    def is_frequent(self, chosen: np.ndarray) -> bool:
        """Whether the chosen texts together pass the frequency rule, and so may shape a schema."""
        count = int(self.cells.counts[chosen].sum())
        if count and self.households is not None:
            count = int(np.count_nonzero(np.bincount(self.households[chosen[self.cells.codes]])))
        return Policy().censored(count) > 0
