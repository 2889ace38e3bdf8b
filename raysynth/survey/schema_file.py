"""Schema files: what the user declares of a survey, read from TOML and written to it.

`Declarations` is the file's format. Files of format 1 must open in every later release, so keys
may be added, but none is removed or given another meaning.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field

from raysynth.atomic import staged
from raysynth.errors import InputError
from raysynth.io.cells import spell_value
from raysynth.io.dates import checked_format
from raysynth.io.table import find_name, listed, require_name
from raysynth.schema import WITHHELD, Column, Kind, Precision, Reading, Schema
from raysynth.settings import Settings, read_toml

FORMAT = 1
LINKS: tuple[Kind, ...] = ("household", "person_number")  # absent if persons are drawn alone
SchemaSource = Schema | str | PathLike[str] | None
# A code may be written as -9 or 2020-01-01, without quotes.
Code = Annotated[
    str, BeforeValidator(lambda x: spell_value(x) if isinstance(x, int | float | date) else x)
]
PREAMBLE = """\
# What each column of the survey is for. Edit this file, and pass it with --schema.
# Whatever you delete is inferred again. Values held by only a few households are left out.
#
# kind = "numeric"           amounts and counts; `special` lists the codes among them
#        "categorical"       codes, kept as written
#        "date"              to a `precision` of "second", "minute", "day", "week", "month",
#                            "quarter", "half-year", "year" (1 July) or "year-start"
#        "weight"            the sampling weight
#        "further_weight"    synthesised as a ratio to the sampling weight
#        "replicate_weight"  serves variances, and is not released
#        "household"         the household key, in one or more columns; gets fresh values
#        "person_number"     a member's number in the household; gets fresh values
#        "identifier"        gets fresh values
#        "stratum"           serves variances, and is synthesised like codes
#        "cluster"           serves splitting and variances, and is not released; `within` lists
#                            the columns in whose areas its numbers start anew
#        "drop"              is not released
"""
RULES = """\
# What must hold in every synthetic row. For example:
# rules = ["if age < 15 then status is missing"]
"""
READING_EXAMPLES = {
    "delimiter": ";",
    "decimal": ",",
    "encoding": "cp1250",
    "header_row": 3,
    "sheet": "Persons",
    "date_order": "day-first",
    "catalog": "formats.sas7bcat",
}


class Declared(Settings):
    """One column's table in a schema file."""

    kind: Kind | None = None
    label: str | None = None
    special: tuple[Code, ...] | None = None
    date_format: Annotated[str, AfterValidator(checked_format)] | None = None
    precision: Precision | None = None
    within: tuple[str, ...] | None = None
    missing: tuple[Code, ...] | None = None
    missing_range: tuple[float, float] | None = None
    value_labels: dict[str, str] | None = None

    @classmethod
    def of(cls, column: Column) -> Self:
        stated = column.model_dump(include=set(cls.model_fields), exclude_defaults=True)
        # `special = []` says that the column has no special codes. If absent, they are inferred.
        return cls.parse(({"special": ()} if column.kind == "numeric" else {}) | stated)

    def stated(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class Declarations(Settings):
    """A whole schema file."""

    format: Literal[1] = 1
    unweighted: bool = False  # the survey has no weight, so all rows count alike
    rules: tuple[str, ...] = ()
    reading: Reading = Field(default_factory=Reading)
    columns: dict[str, Declared] = Field(default_factory=dict)

    @classmethod
    def load(cls, source: SchemaSource) -> Self:
        if source is None:
            return cls()
        if isinstance(source, Schema):
            columns = {name: Declared.of(column) for name, column in source.columns.items()}
            rules, reading, unweighted = source.rules, source.reading, source.weight is None
            return cls(unweighted=unweighted, rules=rules, reading=reading, columns=columns)
        values = read_toml(Path(source))
        try:
            if isinstance(found := values.get("format"), int) and found > FORMAT:
                raise InputError(f"format {found} needs a later release of raysynth")
            return cls.parse(values)
        except InputError as error:
            raise InputError(f"schema file {source}: {error}") from error

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: column.kind for name, column in self.columns.items() if column.kind}

    def names(self, kind: Kind) -> list[str]:
        return [name for name, own in self.kinds.items() if own == kind]

    @property
    def weight(self) -> str | None:
        """The column of sampling weights, or None if the survey is declared unweighted."""
        if self.unweighted:
            if named := self.names("weight") + self.names("further_weight"):
                raise InputError(
                    f"the survey is declared unweighted, but {named[0]!r} is named as a weight; "
                    "leave out one of the two"
                )
            return None
        weights = self.names("weight")
        if not weights:
            raise InputError(
                "name the column of sampling weights, with --weight or in the schema; if the "
                "survey has none, use --unweighted (unweighted=True in Python, and "
                "unweighted = true under [data] in a job file)"
            )
        if len(weights) > 1:
            raise InputError(f"only one of {listed(weights)} can be the weight; use further_weight")
        return weights[0]

    def with_reading(self, reading: Reading | Mapping[str, Any] | None) -> Self:
        given = reading.model_dump(exclude_none=True) if isinstance(reading, Reading) else reading
        merged = Reading.parse({**self.reading.model_dump(), **(given or {})})
        return self.model_copy(update={"reading": merged})

    def applied_to(
        self, names: Collection[str], named: Mapping[Kind, Sequence[str]], lenient: bool
    ) -> Self:
        """These declarations for a table whose columns are `names`, spelled as it spells them.

        The kinds in `named`, which come from arguments, override the schema file's. With `lenient`,
        the table may lack what a synthetic file may lack: withheld columns and the household key.
        """
        columns = {}
        for name, column in self.columns.items():
            if lenient and column.kind in (*WITHHELD, *LINKS) and find_name(name, names) is None:
                continue
            if column.kind in ("weight", "household") and named[column.kind]:
                former = "identifier" if column.kind == "household" else None
                column = column.model_copy(update={"kind": former})
            if column.within:
                within = (require_name(n, names, f"which {name} is within") for n in column.within)
                column = column.model_copy(update={"within": tuple(within)})
            columns[require_name(name, names, "which the schema describes")] = column
        for name, kind in _by_column(named, names).items():
            columns[name] = columns.get(name, Declared()).model_copy(update={"kind": kind})
        return self.model_copy(update={"columns": columns})


def _by_column(named: Mapping[Kind, Sequence[str]], names: Collection[str]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for kind, given in named.items():
        for name in (require_name(one, names, f"which was named as {kind}") for one in given):
            if kinds.setdefault(name, kind) != kind:
                raise InputError(f"column {name!r} is named both as {kinds[name]} and as {kind}")
    return kinds


def write_schema(schema: Schema, path: Path, overwrite: bool = False) -> None:
    reading = schema.reading.model_dump(exclude_none=True)
    options = (
        _line(key, reading[key]) if key in reading else f"# {_line(key, example)}"
        for key, example in READING_EXAMPLES.items()
    )
    sections = [
        PREAMBLE,
        _line("format", FORMAT) + _line("unweighted", True) * (schema.weight is None),
        RULES + tomli_w.dumps({"rules": schema.rules}),
        "[reading]  # what is not set here is found from the file\n" + "".join(options),
        *(_section(name, column) for name, column in schema.columns.items()),
    ]
    with staged(path, overwrite) as draft:
        draft.write_text("\n".join(sections), "utf-8")


def _section(name: str, column: Column) -> str:
    stated = Declared.of(column).stated()
    labels = stated.pop("value_labels", {})
    lines = [_line(key, value) for key, value in stated.items()]
    lines[0] = f"{lines[0].rstrip()}  # {column.reason}\n"
    lines += [f"value_labels.{_line(code, text)}" for code, text in labels.items()]
    return tomli_w.dumps({"columns": {name: {}}}) + "".join(lines)


def _line(key: str, value: Any) -> str:
    """A key and its value. A list is put on one line; tomli-w would give each item its own."""
    if isinstance(value, tuple):
        items = (_line(key, item).removeprefix(f"{key} = ").rstrip() for item in value)
        return f"{key} = [{', '.join(items)}]\n"
    return tomli_w.dumps({key: value})
