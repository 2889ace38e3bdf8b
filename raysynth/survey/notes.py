"""What was decided while reading, in a few sentences however wide the survey is."""

from collections.abc import Mapping

from raysynth.survey.cells import Cells
from raysynth.survey.schema import MISSING_TAG, Kind, Schema
from raysynth.survey.table import CellTable, listed
from raysynth.survey.variable import MIN_HOUSEHOLDS, NUMBER, Variable

ROLES: dict[Kind, str] = {
    "household": "Household key, which gets fresh values",
    "person_number": "Person numbers, which get fresh values",
    "identifier": "Identifiers, which get fresh values",
    "numeric": "Numeric",
    "date": "Dates",
    "further_weight": "Further weights, synthesised as ratios to the main one",
    "replicate_weight": "Replicate weights, not released",
    "stratum": "Strata",
    "cluster": "Clusters, not released",
    "drop": "Dropped",
}


def summarise(
    table: CellTable, schema: Schema, variables: Mapping[str, Variable], suggested: list[str]
) -> list[str]:
    columns = schema.columns.items()
    coded = len(schema.names("categorical"))
    lists = {role: schema.names(kind) for kind, role in ROLES.items()} | {
        "Possibly dates of birth, so only the year is kept": [
            name for name, column in columns if column.precision == "year"
        ],
        "Special codes among the numbers or dates of": [
            n for n, column in columns if column.special
        ],
        "Stray cells that are no numbers or dates, to be replaced like rare values": [
            f"{name} ({place})"
            for name in schema.names("numeric", "date", "further_weight")
            if (place := _stray(table.columns[name], variables[name]))
        ],
        "Possibly a household key; if so, name it with --household": suggested,
    }
    return [
        f"Read {len(table):,} rows and {len(columns):,} columns ({coded:,} categorical). "
        + (f"The weight is {schema.weight}." if schema.weight else "All rows count alike."),
        *table.notes,
        *(f"{what}: {listed(names)}." for what, names in lists.items() if names),
    ]


def _stray(cells: Cells, variable: Variable) -> str | None:
    stray = cells.words & (cells.counts < MIN_HOUSEHOLDS)
    if stray.any():
        stray &= ~cells.matches(f"^{MISSING_TAG.pattern}$")
        stray[cells.codes[variable.codes == NUMBER]] = False  # dates
    return cells.first_row(stray) if stray.any() else None
