"""One modelled column, in the form that encoders and metrics share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysynth.disclosure.policy import Policy

MISSING = ""  # the label of a blank cell
NUMBER = -1  # the code of a row that holds a number


@dataclass(frozen=True)
class Variable:
    """Each row holds a label (a category, a special code or MISSING) or a number.

    `codes` index `labels`, which are text, in the order in which a table would list them.
    A categorical variable has no `numbers`; a numeric one has NaN there wherever it has a label.
    """

    codes: np.ndarray
    labels: tuple[str, ...]
    numbers: np.ndarray | None = None

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> "Variable":
        """NaN is a blank."""
        numbers = np.asarray(numbers, dtype=np.float64)
        blank = np.isnan(numbers)
        codes = np.where(blank, 0, NUMBER).astype(np.int32)
        return cls(codes, (MISSING,) if blank.any() else (), numbers)

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray) -> "Variable":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Variable(self.codes[rows], self.labels, numbers)

    def answer_ids(self) -> np.ndarray:
        """Integers that are equal where the answers are."""
        if self.numbers is None:
            return self.codes
        places = np.unique(np.nan_to_num(self.numbers), return_inverse=True)[1]
        return np.where(self.codes == NUMBER, places + len(self.labels), self.codes)

    def common_labels(self, households: np.ndarray, policy: Policy) -> tuple[str, ...]:
        """The labels that pass the frequency rule, and may therefore be stored or shown."""
        rows, size = self.codes != NUMBER, max(1, len(self.labels))
        frequent = policy.frequent_cells(self.codes[rows], households[rows], size)
        return tuple(self.labels[code] for code in np.flatnonzero(frequent))

    def codes_in(self, labels: tuple[str, ...], unknown: int) -> np.ndarray:
        """The rows' codes in another list of labels. NUMBER stays NUMBER."""
        position = {label: code for code, label in enumerate(labels)}
        table = [position.get(label, unknown) for label in self.labels]
        return np.array([*table, NUMBER], dtype=np.int32)[self.codes]


def departures(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Flags the rows whose value is not that of the last row of their group."""
    last = np.empty(int(groups.max()) + 1, values.dtype)
    last[groups] = values
    return last[groups] != values


def constant_within(codes: np.ndarray, households: np.ndarray) -> bool:
    return not departures(codes, households).any()


def ranks_of(values: np.ndarray) -> np.ndarray:
    """From 1, with their mean for ties. scipy.stats has this too, but is slow to import."""
    return pd.Series(values).rank().to_numpy()
