"""What each column of a survey is for, and how its file is read."""

import codecs
import re
from collections.abc import Collection, Mapping
from typing import ClassVar, Literal, Self

from pydantic import Field, PositiveInt, field_validator

from raysynth.settings import Settings

Kind = Literal[
    "numeric",
    "categorical",
    "date",
    "weight",
    "further_weight",
    "replicate_weight",
    "household",
    "person_number",
    "identifier",
    "stratum",
    "cluster",
    "drop",
]
Package = Literal["spss", "stata", "sas"]
Precision = Literal[
    "second", "minute", "day", "week", "month", "quarter", "half-year", "year", "year-start"
]

CODED: tuple[Kind, ...] = ("categorical", "stratum")  # these hold categories
MODELLED: tuple[Kind, ...] = (*CODED, "numeric", "date", "further_weight")  # synthesised
RENUMBERED: tuple[Kind, ...] = ("household", "person_number", "identifier")  # get fresh values
WITHHELD: tuple[Kind, ...] = ("replicate_weight", "cluster", "drop")  # never released
MISSING_TAG = re.compile(r"^\.[A-Za-z_]$")  # Stata's .a to .z, and SAS's .A to .Z and ._
# How R, Stata, SAS, pandas, spreadsheets and databases write a missing number in a text file.
MISSING_MARK = (
    r"(?i)^(n/?a|n\.a\.|<na>|nan|nat|null|\\N|\.\.?|#n/a|#(null|div/0|value|num|ref)!|#name\?)$"
)


class Reading(Settings):
    """How to read a file. What is not set is found from the file."""

    binding: ClassVar[bool] = True  # whether the settings override what the file shows

    delimiter: str | None = Field(default=None, pattern=r"^[\t -~]$")
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header_row: PositiveInt | None = None
    sheet: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    catalog: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError as error:
            raise ValueError(f"{name!r} is not the name of an encoding") from error


class Hints(Reading):
    """The survey's settings, for another file. They decide only what that file leaves open.

    A holdout is laid out like the survey, but a synthetic file need not be.
    """

    binding: ClassVar[bool] = False


def advice(setting: str) -> str:
    """The end of a message about a file that one of Reading's settings would settle."""
    return f"set {setting} under [reading] in a schema file"


class Column(Settings):
    kind: Kind
    reason: str = ""  # why it is of this kind; never a value, nor a count of values
    dtype: str = "str"  # the pandas type in which it is given back: see `io.dtypes`
    special: tuple[str, ...] = ()  # codes among numbers or dates, such as -9 for "no answer"
    label: str = ""
    value_labels: dict[str, str] = Field(default_factory=dict)
    missing: tuple[str, ...] = ()  # SPSS's user-defined missing codes
    missing_range: tuple[float, float] | None = None
    categories: tuple[str, ...] = ()  # in their order, where the input has one
    ordered: bool = False
    source: Package | None = None  # the package whose file it came from
    display_format: str = ""  # in that package, such as F8.2, %tm or MONYY7.
    measure: Literal["nominal", "ordinal", "scale"] | None = None  # SPSS's measurement level
    date_format: str | None = None  # how its dates are spelled as text
    precision: Precision | None = None
    within: tuple[str, ...] = ()  # of a cluster: areas, such as towns, in which its numbers restart
    integer_name: bool = False  # whether the name is a number, as in a DataFrame it may be
    file: Literal["persons", "households", "both"] = "persons"  # given a household file
    shared: bool = False  # an identifier that a household's members have in common

    def header(self, name: str) -> str | int:
        return int(name) if self.integer_name else name

    def restricted_to(self, labels: Collection[str]) -> Self:
        """With only these codes. Unused ones go too, or a gap would show that a code was rare."""
        held = set(labels)
        # An ordinary number keeps its label: inference has already removed those of rare ones.
        numbers = self.value_labels.keys() - set(self.special) if self.kind == "numeric" else ()
        shown = held.union(numbers)
        return self.model_copy(
            update={
                "special": tuple(code for code in self.special if code in held),
                "categories": tuple(code for code in self.categories if code in held),
                "value_labels": {c: text for c, text in self.value_labels.items() if c in shown},
            }
        )


class Schema(Settings):
    columns: dict[str, Column]  # in the file's order
    rules: tuple[str, ...] = ()
    reading: Reading = Field(default_factory=Reading)

    def names(self, *kinds: Kind) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind in kinds]

    @property
    def weight(self) -> str | None:
        """None for an unweighted survey."""
        return next(iter(self.names("weight")), None)

    @property
    def has_household_file(self) -> bool:
        return any(column.file != "persons" for column in self.columns.values())

    def listing(self, labels: Mapping[str, Collection[str]]) -> "Schema":
        """With every label that a variable can take listed in its `special`.

        A writer then knows a column's type, and its longest text, before any row is drawn.
        """
        columns = dict(self.columns)
        for name in columns.keys() & labels.keys():
            listed = tuple(label for label in labels[name] if label)
            columns[name] = columns[name].model_copy(update={"special": listed})
        return self.model_copy(update={"columns": columns})

    def restricted_to(self, labels: Mapping[str, Collection[str]]) -> "Schema":
        """The schema that a model may store: it mentions no label but these, by variable."""
        columns = {
            name: column.restricted_to(labels.get(name, ()))
            for name, column in self.columns.items()
        }
        reading = self.reading.model_copy(update={"catalog": None})  # names a confidential folder
        return Schema(columns=columns, rules=self.rules, reading=reading)
