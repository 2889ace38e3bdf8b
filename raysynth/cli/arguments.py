"""Arguments that several verbs share."""

import tomllib
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysynth.atomic import restore_interrupted
from raysynth.errors import InputError
from raysynth.messages import log

if TYPE_CHECKING:
    from raysynth.survey.survey import Survey

FAILED, BAD_INPUT, MISSED_THRESHOLD, INTERRUPTED = 1, 2, 3, 130  # exit statuses
COLUMN_LISTS = {
    "household": "the household key, by which households are drawn and split",
    "numeric": "amounts and counts",
    "categorical": "codes",
    "drop": "columns to leave out",
}


def add_data_arguments(parser: ArgumentParser, help: str = "the survey file") -> None:
    parser.add_argument("data", type=existing, metavar="DATA", help=help)
    weighting = parser.add_mutually_exclusive_group()
    weighting.add_argument("--weight", metavar="W", help="the column of sampling weights")
    weighting.add_argument("--unweighted", action="store_true", help="all rows count alike")
    parser.add_argument("--schema", type=existing, metavar="FILE", help="from `raysynth schema`")
    add_household_file_argument(parser)
    for name, meaning in COLUMN_LISTS.items():
        parser.add_argument(f"--{name}", type=names, action="extend", metavar="A,B", help=meaning)


def add_household_file_argument(parser: ArgumentParser) -> None:
    meaning = "a file with a row for each household of DATA"
    parser.add_argument("--household-file", type=existing, metavar="FILE", help=meaning)


def add_output_arguments(parser: ArgumentParser, default: Path | None = None) -> None:
    parser.add_argument("--out", type=output, required=default is None, default=default)
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")


def add_set_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set", type=pair, action="append", default=[], metavar="KEY=VALUE", help="a setting"
    )


def add_seed_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=count, metavar="S", help="default: random")


def output(text: str) -> Path:
    return Path(text).expanduser()  # a shell leaves the tilde in --out=~/result


def existing(text: str) -> Path:
    restore_interrupted(path := Path(text).expanduser())
    if not path.exists():
        raise ArgumentTypeError(f"there is no {text}")
    return path


def pair(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise ArgumentTypeError(f"it takes KEY=VALUE, not {text!r}")
    return key, value


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def count(text: str) -> int:
    if not text.replace("_", "").isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def check_weight(arguments: Namespace) -> None:
    """Refuse a command that says nothing of the weight, without waiting for the slow imports."""
    if "weight" not in arguments or is_job(arguments.data):
        return
    in_settings = any(key.startswith("data") for key, _ in vars(arguments).get("set", ()))
    if not (arguments.weight or arguments.unweighted or arguments.schema or in_settings):
        raise InputError(
            "name the column of sampling weights, with --weight or in a --schema; "
            "if the survey has none, use --unweighted"
        )


def is_job(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def data_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords of `read_survey` that were given."""
    known = ("weight", "unweighted", "schema", "household_file", *COLUMN_LISTS)
    return {name: value for name in known if (value := vars(arguments).get(name))}


def read_data(arguments: Namespace) -> "Survey":
    from raysynth.survey.survey import read_survey

    survey = read_survey(arguments.data, **data_options(arguments))
    for note in survey.notes:
        log.info(note)
    return survey


def settings_from(arguments: Namespace) -> dict[str, Any]:
    """The --set pairs. Values are TOML, or else plain text; dotted keys nest."""
    settings: dict[str, Any] = {}
    for key, text in arguments.set:
        *tables, name = key.split(".")
        table = settings
        for part in tables:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise InputError(f"--set gives {part} both a value and settings of its own")
        try:
            table[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            table[name] = text
    return settings
