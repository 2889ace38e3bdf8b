"""One column, with what several tests need to know of it."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysynth.survey.cells import Cells
from raysynth.survey.inference.hints import wording
from raysynth.survey.schema import Column, Kind
from raysynth.survey.variable import count_households

Verdict = tuple[Kind, str]  # and its reason
MAX_WORDS = 10  # codes such as "N" and "refused" in a column of numbers
NO_ANSWER = r"(?i)^(-\d+|0|9+[6-9]|[-.?]+|\.[a-z]|n[./]?a\.?|nan|null|none|no|not applicable)$"


@dataclass(frozen=True)
class Profile:
    name: str
    cells: Cells
    known: Column  # what the file and the user say of it; the kind is not settled

    def hints(self, pattern: str, in_label: bool = True) -> bool:
        texts = (self.name, self.known.label) if in_label else (self.name,)
        return any(re.search(pattern, wording(text)) for text in texts)

    @cached_property
    def distinct(self) -> int:
        return int(self.cells.filled.sum())

    @cached_property
    def rows(self) -> int:
        """That are not blank."""
        return int(self.cells.counts[self.cells.filled].sum())

    @cached_property
    def answers(self) -> np.ndarray:
        """Which texts are neither blank nor what files put in a blank's place, as -9 and NA."""
        return self.cells.filled & ~self.cells.matches(NO_ANSWER)

    @property
    def variety(self) -> float:
        """Distinct answers for each row that has one."""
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

    def holders(self, households: np.ndarray | None) -> np.ndarray:
        """Of each text: households, or rows where there is no household key."""
        if households is None:
            return self.cells.counts
        return count_households(self.cells.codes, households, len(self.cells.texts))
