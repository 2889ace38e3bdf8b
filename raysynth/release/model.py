"""A fitted model, and its folder: versioned JSON beside safetensors. No rows, hashes or seed."""

import json
from collections.abc import Sized
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from raysynth.atomic import check_free, staged
from raysynth.encoding.encoder import Encoder
from raysynth.encoding.table import Protection
from raysynth.encoding.weight_class import WEIGHT_CLASS
from raysynth.errors import InputError
from raysynth.generators import generator_class
from raysynth.generators.base import Arrays, ModelSettings
from raysynth.generators.neural.hardware import Device
from raysynth.release.sampler import Sampler
from raysynth.release.tilts import PREFIX, Tilts
from raysynth.rules.households.plan import POSITION, Plan
from raysynth.rules.learning import Learned
from raysynth.rules.logic import Logic
from raysynth.survey.schema import Schema
from raysynth.survey.survey import Survey

FORMAT = 2
DESCRIPTION, TENSORS = "model.json", "model.safetensors"
LISTED_COLUMNS = 5


@dataclass(frozen=True)
class Model:
    name: str
    settings: ModelSettings
    schema: Schema
    variables: list[str]
    rows: int
    population: float
    class_shares: list[float]  # of the sample, by weight class
    protections: dict[str, Protection]
    logic: Logic
    margins: np.ndarray
    arrays: Arrays
    tilts: Tilts

    @classmethod
    def of(
        cls,
        name: str,
        settings: ModelSettings,
        survey: Survey,
        learned: Learned,
        arrays: Arrays,
        tilts: Tilts,
    ) -> "Model":
        table, logic, margins = learned
        firsts = table.states[logic.index[POSITION]] == 0 if logic.plan else slice(None)
        classes = table.states[0, firsts if table.encoders[0].name == WEIGHT_CLASS else slice(0)]
        return cls(
            name,
            settings,
            survey.schema.restricted_to({e.name: e.labels for e in table.encoders}),
            list(survey.variables),
            len(survey),
            survey.population,
            (np.bincount(classes) / max(1, len(classes))).tolist(),
            {key: one for key, one in table.protections.items() if key in survey.variables},
            logic,
            margins,
            arrays,
            tilts,
        )

    @cached_property
    def sampler(self) -> Sampler:
        generator = generator_class(self.name)(self.settings, self.logic.encoders)
        return Sampler(generator, self.arrays, self.logic, self.tilts, self.margins, self.variables)

    def notes(self) -> list[str]:
        notes = self._household_notes()
        moved = {name: one.moved for name, one in self.protections.items() if one.moved}
        if moved:
            most = sorted(moved, key=moved.__getitem__, reverse=True)[:LISTED_COLUMNS]
            shares = ", ".join(f"{name} {moved[name]:.1%}" for name in most)
            notes.append(
                f"Replaced rare answers in {_columns(moved)}. Weight moved, rounded up: {shares}."
            )
        if capped := [name for name, one in self.protections.items() if one.capped]:
            notes.append(f"Capped the extremes of {_columns(capped)}.")
        if shifted := [name for name, one in self.protections.items() if not one.mean_kept]:
            notes.append(f"Capping moved the mean by over 1% in: {', '.join(shifted)}.")
        return notes

    def _household_notes(self) -> list[str]:
        if plan := self.logic.plan:
            left_out = f"Left out households of rare sizes, with {plan.left_out:.1%} of the rows."
            return [left_out] if plan.left_out else []
        if not self.schema.names("household") or self.settings.unit == "person":
            return []
        why = f"Model {self.name!r} cannot draw households"
        if generator_class(self.name).sequential:
            why = "Too few households have a common size of 2 or more to be learned"
        return [f"{why}, so rows are persons alone, without a household identifier."]


def _columns(names: Sized) -> str:
    return f"{len(names)} column{'s' * (len(names) > 1)}"


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Even on request, a model replaces nothing but another model."""
    check_free(path, overwrite)
    if path.is_file():
        raise InputError(f"{path} is a file; a model is a folder")
    if path.is_dir() and (foreign := {f.name for f in path.iterdir()} - {DESCRIPTION, TENSORS}):
        raise InputError(f"{path} holds {min(foreign)}, which is no part of a model")


def write_model(model: Model, path: Path, overwrite: bool) -> None:
    check_replaceable(path, overwrite)
    description = {
        "format": FORMAT,
        "name": model.name,
        "settings": model.settings.model_dump(mode="json"),
        "schema": model.schema.model_dump(mode="json"),
        "variables": model.variables,
        "rows": model.rows,
        "population": model.population,
        "class_shares": model.class_shares,
        "protections": {name: asdict(one) for name, one in model.protections.items()},
        "encoders": [encoder.to_json() for encoder in model.logic.encoders],
        "formulas": model.logic.formulas,
        "households": model.logic.plan and model.logic.plan.to_json(),
    }
    tensors = {**model.arrays, "exclusions": model.logic.exclusions, "firm": model.logic.firm}
    tensors |= {"margins": model.margins, **model.tilts.arrays()}
    with staged(path, overwrite) as folder:
        folder.mkdir(mode=0o700)
        (folder / DESCRIPTION).write_text(json.dumps(description, allow_nan=False), "utf-8")
        save_file({name: np.ascontiguousarray(a) for name, a in tensors.items()}, folder / TENSORS)


def read_model(path: Path, device: Device) -> Model:
    if not (path / DESCRIPTION).is_file():
        raise InputError(f"{path} is not a model folder: it has no {DESCRIPTION}")
    try:
        stored = json.loads((path / DESCRIPTION).read_text("utf-8"))
        if (found := stored.pop("format")) > FORMAT:
            raise InputError(f"{path} was saved by a newer raysynth; upgrade to open it")
        arrays = load_file(path / TENSORS)
        if found == 1:
            _migrate(stored, arrays)
        schema = Schema.parse(stored.pop("schema"))
        settings = {**stored.pop("settings"), "device": device}
        encoders = [Encoder.from_json(encoder) for encoder in stored.pop("encoders")]
        tilts = {name: arrays.pop(name) for name in list(arrays) if name.startswith(PREFIX)}
        return Model(
            settings=generator_class(stored["name"]).Settings.parse(settings),
            schema=schema,
            protections={k: Protection(**one) for k, one in stored.pop("protections").items()},
            logic=Logic(
                encoders,
                arrays.pop("exclusions"),
                arrays.pop("firm"),
                stored.pop("formulas"),
                schema.rules,
                Plan.from_json(plan) if (plan := stored.pop("households")) else None,
            ),
            margins=arrays.pop("margins"),
            arrays=arrays,
            tilts=Tilts(encoders, tilts),
            **stored,
        )
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _migrate(stored: dict[str, Any], arrays: Arrays) -> None:
    """From format 1, whose models draw persons alone."""
    stored["households"], stored["settings"]["unit"] = None, "person"
    arrays["margins"] = np.concatenate([one["shares"] for one in stored["encoders"]])[None]
