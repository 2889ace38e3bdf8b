"""Score a synthetic file from any tool, and write its report."""

import tomllib
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from raysynth.atomic import check_free
from raysynth.cli import arguments as shared
from raysynth.errors import InputError

MISSED_THRESHOLD = 3


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_data_arguments(parser, help="the real rows that the generator saw")
    parser.add_argument("synthetic", type=Path, metavar="SYNTHETIC", help="the file to score")
    parser.add_argument("--holdout", type=Path, metavar="FILE", help="real rows that it never saw")
    parser.add_argument("--job", type=Path, metavar="JOB.toml", help="take its [evaluation] table")
    parser.add_argument("--seed", type=shared.count, default=0, metavar="S", help="default: 0")
    shared.add_set_argument(parser)
    shared.add_output_arguments(parser)


def run(arguments: Namespace) -> int:
    from raysynth.evaluation import EvaluationSettings, evaluate

    settings = _merged(_job_settings(arguments.job), shared.settings_from(arguments))
    EvaluationSettings.parse(settings)
    scores, report = arguments.out / "scores.json", arguments.out / "report.html"
    if arguments.out.is_file():
        raise InputError(f"{arguments.out} is a file; --out names a folder")
    for path in (scores, report):
        check_free(path, arguments.overwrite)

    real = shared.read_data(arguments)
    shared.say("Scoring the synthetic file")
    result = evaluate(real, arguments.synthetic, arguments.holdout, seed=arguments.seed, **settings)
    result.to_json(scores, arguments.overwrite)
    result.to_html(report, arguments.overwrite)
    print(f"{result.summary()}\nReport: {report}")
    return MISSED_THRESHOLD if result.missed else 0


def _job_settings(path: Path | None) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text("utf-8")).get("evaluation", {}) if path else {}
    except (OSError, ValueError) as error:
        raise InputError(f"{path} could not be read: {error}") from None
    if not isinstance(table, dict):
        raise InputError(f"{path}: evaluation must be a table")
    return table


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """So that `--set thresholds.auc=0.7` keeps the job's other thresholds."""
    tables = [
        key for key in base if isinstance(base[key], dict) and isinstance(changes.get(key), dict)
    ]
    return base | changes | {key: base[key] | changes[key] for key in tables}
