"""A set of answers to one variable. Written rules, listed rules and known totals all use it."""

import json
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from raysynth.encoding.encoder import Encoder
from raysynth.survey.variable import MISSING, Variable


@dataclass(frozen=True)
class Condition:
    variable: str
    labels: tuple[str, ...]
    bands: tuple[tuple[float, float], ...]  # of numbers, with both ends included

    @classmethod
    def of_states(cls, encoder: Encoder, states: np.ndarray) -> Self:
        """A rule holds beyond a top code, so a band that reaches the last bin has no upper end."""
        labels = tuple(encoder.labels[state] for state in states if state < len(encoder.labels))
        bins, bands = states[len(labels) :] - len(encoder.labels), []
        for run in np.split(bins, np.flatnonzero(np.diff(bins) > 1) + 1) if len(bins) else []:
            low, high = encoder.ranges[0, run[0]], encoder.ranges[1, run[-1]]
            bands.append((low, np.inf if low < high and run[-1] == len(encoder.bins) - 1 else high))
        return cls(encoder.name, labels, tuple(bands))

    @classmethod
    def of_answers(cls, name: str, answers: Sequence[str | int], labels: Container[str]) -> Self:
        """Each answer is one of the variable's `labels`, or else a number."""
        numbers = [float(one) for one in answers if str(one) not in labels]
        given = tuple(str(one) for one in answers if str(one) in labels)
        return cls(name, given, tuple((one, one) for one in numbers))

    def met(self, variable: Variable) -> np.ndarray:
        flags = np.array([*(one in self.labels for one in variable.labels), False])[variable.codes]
        if (numbers := variable.numbers) is not None:
            for low, high in self.bands:
                flags |= (numbers >= low) & (numbers <= high)
        return flags

    def states(self, encoder: Encoder) -> np.ndarray:
        """The states in which it can be met."""
        flags = np.zeros(encoder.size, dtype=bool)
        flags[: len(encoder.labels)] = np.isin(encoder.labels, self.labels)
        for low, high in self.bands:
            flags[len(encoder.labels) :] |= (encoder.ranges[1] >= low) & (encoder.ranges[0] <= high)
        return np.flatnonzero(flags)

    def __str__(self) -> str:
        """As a written rule spells it."""
        name = quoted_name(self.variable)
        codes = [json.dumps(one, ensure_ascii=False) for one in self.labels if one != MISSING]
        parts = [f"{name} is missing"] if MISSING in self.labels else []
        if codes:
            parts.append(f"{name} in ({', '.join(codes)})" if codes[1:] else f"{name} = {codes[0]}")
        for band in self.bands:
            low, high = (np.format_float_positional(end, trim="-") for end in band)
            limit = f" and {name} <= {high}" if np.isfinite(band[1]) else ""
            parts.append(f"{name} = {low}" if low == high else f"{name} >= {low}{limit}")
        return " or ".join(parts)


def quoted_name(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name}`"
