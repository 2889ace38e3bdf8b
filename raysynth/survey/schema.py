"""What each column of a survey is for."""

from collections.abc import Collection, Mapping
from typing import Literal

from raysynth.settings import Settings

Kind = Literal["numeric", "categorical", "weight", "household", "drop"]


class Column(Settings):
    kind: Kind
    dtype: str = "str"  # the pandas type in which the column is given back
    special: tuple[str, ...] = ()  # numbers that are codes, such as -9 for "no answer"


class Schema(Settings):
    columns: dict[str, Column]  # in the file's order
    rules: tuple[str, ...] = ()

    def names(self, *kinds: Kind) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind in kinds]

    @property
    def weight(self) -> str:
        return self.names("weight")[0]

    def restricted_to(self, labels: Mapping[str, Collection[str]]) -> "Schema":
        """The schema that a model may store: it mentions no label but these, by variable."""
        columns = {
            name: column.model_copy(
                update={"special": tuple(s for s in column.special if s in labels.get(name, ()))}
            )
            for name, column in self.columns.items()
        }
        return self.model_copy(update={"columns": columns})
