"""Survey files in and out."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from raysynth.atomic import staged
from raysynth.errors import InputError
from raysynth.survey.schema import Schema


def read_table(path: Path) -> pd.DataFrame:
    """Every cell as written; only a blank is missing."""
    try:
        return pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
    except (OSError, ValueError) as error:
        raise InputError(f"{path} could not be read: {type(error).__name__}") from None


def write_table(
    parts: Iterable[pd.DataFrame], path: Path, schema: Schema, overwrite: bool = False
) -> None:
    """Write synthetic rows, part after part, in the format that the path's ending names."""
    with staged(path, overwrite) as draft:
        for index, part in enumerate(parts):
            part.to_csv(draft, index=False, header=index == 0, mode="a")
