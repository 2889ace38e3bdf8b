"""CTGAN and CopulaGAN through SDV, to compare with. They ignore the sampling weights.

They keep rare values and can only be pickled, so their rows are scored but never saved.
"""

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field

from raysynth.errors import InputError
from raysynth.settings import Settings
from raysynth.survey.frames import Frames
from raysynth.survey.survey import Survey
from raysynth.survey.variable import NUMBER, Variable

BASELINES = {"ctgan": "CTGANSynthesizer", "copulagan": "CopulaGANSynthesizer"}
TABLE = "survey"


class BaselineSettings(Settings):
    """Table 2 of Annoye and Heuchenne (2025). Its other values are fixed inside SDV."""

    epochs: int = Field(300, ge=1)
    batch_size: int = Field(500, ge=10, multiple_of=10)
    embedding_dim: int = Field(128, ge=1)
    generator_dim: tuple[int, ...] = (256, 256)
    discriminator_dim: tuple[int, ...] = (256, 256)
    generator_lr: float = Field(2e-4, gt=0)
    discriminator_lr: float = Field(2e-4, gt=0)
    generator_decay: float = Field(1e-6, ge=0)
    discriminator_decay: float = Field(1e-6, ge=0)
    discriminator_steps: int = Field(1, ge=1)


def check_installed(model: str) -> None:
    if find_spec("sdv") is None:
        raise InputError(
            f"model {model!r} needs SDV, which is not open source and needs pandas 2: "
            "install raysynth's extra `sdv`, or take the model out of the job"
        )


def fit_baseline(model: str, settings: BaselineSettings, survey: Survey, seed: int) -> Any:
    from sdv import single_table
    from sdv.metadata import Metadata

    frame = _sdv_frame(survey)
    kinds = {
        name: {"sdtype": "numerical" if name.startswith("number") else "categorical"}
        for name in frame
    }
    metadata = Metadata.load_from_dict({"tables": {TABLE: {"columns": kinds}}})
    # SDV draws from the global generators, and its warnings quote values.
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.manual_seed(seed)
    with warnings.catch_warnings(action="ignore"):
        fitted = getattr(single_table, BASELINES[model])(metadata, **settings.model_dump())
        fitted.fit({TABLE: frame})
    return fitted


def sample_baseline(fitted: Any, survey: Survey, rows: int) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):
        drawn = fitted.sample(rows)[TABLE]
    variables = {}
    for place, (name, real) in enumerate(survey.variables.items()):
        codes = np.broadcast_to(drawn.get(f"code{place}", NUMBER), rows).astype(np.int32)
        numbers = None
        if real.numbers is not None:
            numbers = np.where(codes == NUMBER, drawn.get(f"number{place}", np.nan), np.nan)
        variables[name] = Variable(codes, real.labels, numbers)
    return Frames(survey.schema).next(variables, np.full(rows, survey.population / rows))


def _sdv_frame(survey: Survey) -> pd.DataFrame:
    """A number with blanks or special codes becomes two columns: its code, and its amount."""
    columns = {}
    for place, variable in enumerate(survey.variables.values()):
        held = variable.codes == NUMBER
        if not held.all():
            columns[f"code{place}"] = variable.codes.astype(np.int64)
        if variable.numbers is not None and held.any():
            typical = np.quantile(variable.numbers[held], 0.5, method="lower")
            columns[f"number{place}"] = np.where(held, variable.numbers, typical)
    return pd.DataFrame(columns)
