"""A schema as a commented TOML file, for a user to edit."""

import re
from pathlib import Path
from typing import Any

import tomli_w

from raysynth.atomic import staged
from raysynth.schema import Column, Schema
from raysynth.survey.declarations import FORMAT, Declared

PREAMBLE = """\
# What each column of the survey is for. Edit this file, and pass it with --schema.
# Whatever you delete is inferred again. Values held by only a few households are left out.
#
# kind = "numeric"           amounts and counts; `special` lists the codes among them
#        "categorical"       codes, kept as written
#        "date"              to a `precision` of "second", "minute", "day", "week", "month",
#                            "quarter", "half-year" or "year"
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
    spread = tomli_w.dumps({key: value})
    return re.sub(r",\n +", ", ", re.sub(r",\n\]", "]", re.sub(r"\[\n +", "[", spread)))
