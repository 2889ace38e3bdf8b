"""Checks for damage in a stored model that has no checksum: formats 1 and 2."""

import json
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt

from raysynth.encoding.encoder import Encoder
from raysynth.encoding.graph import WEIGHT_CLASS, Formulas
from raysynth.encoding.table import Protection
from raysynth.groups.plan import RATIO, SIZE, HouseholdPlan
from raysynth.model.model import Model


class DamageError(Exception):
    """Its message says what is wrong with the model."""


class _Description(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)

    variables: list[str]
    rows: PositiveInt
    population: PositiveFloat
    class_shares: list[NonNegativeFloat]
    protections: dict[str, Protection]
    encoders: list[Encoder]
    formulas: Formulas
    households: HouseholdPlan | None


def require(holds: object, fault: str) -> None:
    if not holds:
        raise DamageError(fault)


def check_types(description: dict[str, Any]) -> None:
    _Description.model_validate_json(json.dumps(description))


def check_model(model: Model) -> None:
    graph = model.graph
    for encoder in graph.encoders:
        require(_valid(encoder), f"the codes or bins of {encoder.name} are impossible")
    require(
        WEIGHT_CLASS not in graph
        or _are_shares(model.class_shares, graph[WEIGHT_CLASS].encoder.size),
        "the shares of its weight classes are impossible",
    )
    require(
        set(model.variables) == set(model.schema.columns) & set(model.labels)
        and model.schema.weight in model.schema.columns,
        "its variables are not those of its schema",
    )
    require(
        {len(one) for one in (*model.constraints.arrays.values(), model.margins.T)}
        == {graph.starts[-1]},
        "its tensors are not those of its variables",
    )
    tensors = [*model.arrays.values(), *model.tilting.arrays().values()]
    require(all(np.isfinite(one).all() for one in tensors), "its tensors are not all finite")


def _valid(encoder: Encoder) -> bool:
    pieces = [piece for one in encoder.bins for piece in one.pieces]
    positive = encoder.name in (WEIGHT_CLASS, RATIO, SIZE)
    return (
        _are_shares(encoder.shares, encoder.size)
        and (encoder.numeric or not pieces)
        and all(_are_shares([p.share for p in one.pieces], len(one.pieces)) for one in encoder.bins)
        and all(piece.low <= piece.high and 0 <= piece.mean <= 1 for piece in pieces)
        and not (positive and any(piece.low < 0 or piece.high == 0 for piece in pieces))
    )


def _are_shares(shares: list[float], count: int) -> bool:
    """Some shares were rounded for storage, so their sum may be a little off."""
    return len(shares) == count and min(shares) >= 0 and abs(sum(shares) - 1) < 0.05
