"""A model's folder: a description in JSON, and tensors in safetensors. No rows, hashes or seed.

Format 2 added households, and format 3 a checksum of both files.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from raysynth.atomic import check_free, restore_interrupted, staged
from raysynth.calibration.estimands import Preserved
from raysynth.calibration.tables import Tables
from raysynth.calibration.tilting import PREFIX, Tilting
from raysynth.constraints.constraint_set import ConstraintSet, constraint_classes
from raysynth.encoding.encoder import Encoder, set_precisions
from raysynth.encoding.graph import Forecast, VariableGraph
from raysynth.encoding.table import Protection
from raysynth.errors import InputError
from raysynth.generators import generator_class
from raysynth.generators.base import Arrays
from raysynth.generators.nn.hardware import Device
from raysynth.groups.plan import HouseholdPlan
from raysynth.model.integrity import DamageError, check_model, check_types, require
from raysynth.model.model import Model
from raysynth.schema import Schema

FORMAT = 3
WITHOUT_CHECKSUM = (1, 2)
DESCRIPTION, TENSORS = "model.json", "model.safetensors"


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Even on request, a model replaces nothing but another model."""
    check_free(path, overwrite)
    if path.is_file():
        raise InputError(f"{path} is a file; a model is a folder")
    if path.is_dir() and (foreign := {f.name for f in path.iterdir()} - {DESCRIPTION, TENSORS}):
        raise InputError(f"{path} holds {min(foreign)}, which is no part of a model")


def write_model(model: Model, path: Path, overwrite: bool) -> None:
    check_replaceable(path, overwrite)
    graph = model.graph
    levels = {node.name: node.level for node in graph}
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
        "broken_rules": model.broken_rules,
        "encoders": [encoder.to_json() for encoder in graph.encoders],
        "formulas": graph.formulas,
        "forecasts": {name: asdict(one) for name, one in graph.forecasts.items()},
        "preserved": asdict(model.preserved),
        "households": model.plan and {"stages": levels, **asdict(model.plan)},
    }
    tensors = model.arrays | model.constraints.arrays | model.tilting.arrays()
    tensors |= model.tables.arrays()
    tensors["margins"] = model.margins
    tensors = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    with staged(path, overwrite) as folder:
        folder.mkdir(mode=0o700)
        # Both files name the format, so an edited description cannot pass for an older one.
        save_file(tensors, folder / TENSORS, metadata={"format": str(FORMAT)})
        description["checksum"] = _checksum(description, folder / TENSORS)
        (folder / DESCRIPTION).write_text(json.dumps(description, allow_nan=False), "utf-8")
        for file in folder.iterdir():
            file.chmod(0o600)


def read_model(path: Path, device: Device, try_out: Callable[[Model], None]) -> Model:
    """`try_out` draws from a model that has no checksum, which shows damage to its tensors."""
    restore_interrupted(path)
    missing = [name for name in (DESCRIPTION, TENSORS) if not (path / name).is_file()]
    if len(missing) == 2:
        raise InputError(f"{path} is not a model folder: it has no {DESCRIPTION}")
    try:
        require(not missing, f"it has no {''.join(missing)}")
        model = _read(path, try_out)
    except (OSError, MemoryError, ImportError):
        raise  # faults of the machine, not of the files
    except Exception as error:
        cause = error if isinstance(error, DamageError) else "its files hold no valid model"
        raise InputError(
            f"{path} is damaged: {cause}; restore it from a copy, or delete it and fit again"
        ) from error
    if model is None:
        raise InputError(f"{path} was saved by a newer raysynth, or is damaged; upgrade to open it")
    settings = model.settings.parse(model.settings.model_dump() | {"device": device})
    return replace(model, settings=settings)


def _read(path: Path, try_out: Callable[[Model], None]) -> Model | None:
    """The model, on the CPU. None if its format is newer than this code."""
    stored = json.loads((path / DESCRIPTION).read_bytes())
    found, checksum = stored["format"], stored.pop("checksum", None)
    if found > FORMAT:
        return None
    with safe_open(path / TENSORS, "numpy") as tensors:
        has_checksum = found not in WITHOUT_CHECKSUM or checksum is not None or tensors.metadata()
    if has_checksum:
        require(checksum == _checksum(stored, path / TENSORS), "its checksum does not match")
        return _model(stored, load_file(path / TENSORS))
    arrays = load_file(path / TENSORS)
    if found == 1:  # its models draw persons alone
        stored["households"], stored["settings"]["unit"] = None, "person"
        arrays["margins"] = np.concatenate([one["shares"] for one in stored["encoders"]])[None]
    check_types(stored)
    check_model(model := _model(stored, arrays))
    try_out(model)
    return model


def _checksum(description: dict[str, Any], tensors: Path) -> str:
    """SHA-256 of the description's content, whatever its layout, and of the tensors' bytes."""
    digest = sha256(json.dumps(description).encode())
    with tensors.open("rb") as file:
        return file_digest(file, lambda: digest).hexdigest()


def _model(stored: dict[str, Any], arrays: Arrays) -> Model:
    del stored["format"]
    schema = Schema.parse(stored.pop("schema"))
    settings = {**stored.pop("settings"), "device": "cpu"}
    encoders = [Encoder.from_json(encoder) for encoder in stored.pop("encoders")]
    set_precisions(encoders, schema)
    plan, formulas = stored.pop("households"), stored.pop("formulas")
    forecasts = {name: Forecast(**one) for name, one in stored.pop("forecasts", {}).items()}
    levels = plan and plan.pop("stages")
    graph = VariableGraph(encoders, stored["variables"], formulas, forecasts, levels)
    names = (name for kind in constraint_classes() for name in kind.stored)
    learned = {name: arrays.pop(name) for name in names if name in arrays}
    tilts = {name: arrays.pop(name) for name in list(arrays) if name.startswith(PREFIX)}
    tables = Tables.taken_from(arrays, graph.starts[-1])
    return Model(
        settings=generator_class(stored["name"]).Settings.parse(settings),
        schema=schema,
        protections={k: Protection(**one) for k, one in stored.pop("protections").items()},
        broken_rules=stored.pop("broken_rules", {}),
        constraints=ConstraintSet(graph, learned, schema.rules),
        plan=plan and HouseholdPlan.from_json(plan),
        margins=arrays.pop("margins"),
        arrays=arrays,
        tilting=Tilting.from_arrays(encoders, tilts),
        tables=tables,
        preserved=TypeAdapter(Preserved).validate_python(stored.pop("preserved", {})),
        **stored,
    )
