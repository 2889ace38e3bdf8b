"""The rows that a sequential generator learns from, and those that tell it when to stop."""

import numpy as np
from pydantic import Field

from raysynth.encoding.table import Table
from raysynth.generators.base import ModelSettings
from raysynth.generators.sequential.features import state_features
from raysynth.rules.logic import Logic
from raysynth.survey.design import hold_out

MOST_HELD_ROWS = 6_000


class SequentialSettings(ModelSettings):
    held_share: float = Field(0.1, ge=0.05, le=0.5)  # of the households, to stop and smooth by


class Examples:
    def __init__(self, table: Table, logic: Logic, share: float, rng: np.random.Generator) -> None:
        self.encoders, self.states, self.households = table.encoders, table.states, table.households
        self.starts = logic.starts
        self.features = [state_features(encoder) for encoder in table.encoders]
        share = min(share, MOST_HELD_ROWS / len(table.weights))
        share = max(share, 1 / (table.households.max() + 1))
        self.held = hold_out(table.households, share, rng, table.lots)
        # The weight class carries most of a weight; the loss carries what is left of it.
        classes = table.states[0]
        class_means = np.bincount(classes, table.weights) / np.bincount(classes)
        self.weights = (table.weights / class_means[classes]).astype(np.float32)
        self._choices = logic.choices(table.states)

    def choices(self, variable: int, held: bool) -> np.ndarray:
        """The rows in which the rules left a choice of this variable."""
        rows = self._choices[variable][0]
        return rows[self.held[rows] == held]

    def open_states(self, variable: int, rows: np.ndarray) -> np.ndarray:
        """Flags, states by these rows. A row without a choice has only its own answer open."""
        size, (choosers, packed) = self.encoders[variable].size, self._choices[variable]
        flags = self.states[variable, rows, None] == np.arange(size)
        chose = np.isin(rows, choosers, kind="table")
        places = np.searchsorted(choosers, rows[chose])
        flags[chose] = np.unpackbits(packed[places], axis=1, count=size)
        return flags.T
