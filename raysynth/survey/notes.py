"""What each column was taken for, in a few sentences however wide the survey is."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from raysynth.disclosure.policy import Policy
from raysynth.io.cells import Cells
from raysynth.io.table import CellTable, listed
from raysynth.schema import Column, Kind, Schema
from raysynth.survey.inference.amounts import FEW
from raysynth.survey.inference.kinds import DECLARED
from raysynth.survey.variable import NUMBER, Variable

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
    "categorical": "Categorical",
}
MOST_NAMES = 40  # in a longer list, neighbouring columns are given as ranges
MOST_RANGES = 100


def summarise(
    table: CellTable, schema: Schema, variables: Mapping[str, Variable], suggested: list[str]
) -> list[str]:
    columns = schema.columns.items()
    coded = schema.names("categorical")
    doubtful = [name for name in coded if _many_numbers(table.columns[name], schema.columns[name])]
    roles = {role: schema.names(kind) for kind, role in ROLES.items()}
    roles["Many numbers, taken for codes (name any amounts with --numeric)"] = doubtful
    kinds = {role: _in_ranges(names, schema) for role, names in roles.items() if names}
    if len(coded) > MOST_NAMES:
        kinds["Categorical"] = f"the other {len(coded):,} columns"
    births = [name for name, column in columns if column.precision == "year"]
    special = [name for name, column in columns if column.special]
    details = {
        "Possibly dates of birth, so only the year is kept": births,
        "Special codes among the numbers or dates of": special,
        "Stray cells that are no numbers or dates, to be replaced like rare values": [
            f"{name} ({place})"
            for name in schema.names("numeric", "date", "further_weight")
            if (place := _stray(table.columns[name], variables[name]))
        ],
        "Possibly a household key; if so, name it with --household": suggested,
    }
    return [
        f"Read {len(table):,} rows and {len(columns):,} columns ({len(coded):,} categorical). "
        + (f"The weight is {schema.weight}." if schema.weight else "All rows count alike."),
        *table.notes,
        *(f"{what}: {names}." for what, names in kinds.items()),
        *(f"{what}: {listed(names)}." for what, names in details.items() if names),
    ]


def _in_ranges(names: Sequence[str], schema: Schema) -> str:
    """The names; or, if they are many, as "age, q1 to q80 and pay", in the file's order."""
    if len(names) <= MOST_NAMES:
        return listed(names, MOST_NAMES)
    parts = []
    for chosen, neighbours in groupby(schema.columns, set(names).__contains__):
        if chosen:
            run = list(neighbours)
            parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    rest = " (`raysynth schema` lists them all)" if len(parts) > MOST_RANGES + 1 else ""
    return f"{len(names):,} columns, {listed(parts, MOST_RANGES)}{rest}"


def _many_numbers(cells: Cells, column: Column) -> bool:
    """Whether a column that was inferred to be categorical could be mistaken amounts."""
    numbers = int((cells.filled & ~cells.words).sum())
    return column.reason != DECLARED and numbers > max(FEW, cells.words.sum())


def _stray(cells: Cells, variable: Variable) -> str | None:
    """Where the first rare word stands in a column of numbers or dates, if there is one."""
    stray = cells.words & (Policy().censored(cells.counts) == 0)
    if stray.any():
        stray &= ~cells.tags
        stray[cells.codes[variable.codes == NUMBER]] = False  # dates
    return cells.first_row(stray) if stray.any() else None
