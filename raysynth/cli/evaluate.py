"""Score a synthetic file from any tool, and write its report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from raysynth.atomic import check_free
from raysynth.cli import arguments as shared
from raysynth.errors import InputError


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
    from raysynth.settings import merged, read_toml

    stored = read_toml(arguments.job) if arguments.job else {}
    settings = merged(stored, {"evaluation": shared.settings_from(arguments)})["evaluation"]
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
    return shared.MISSED_THRESHOLD if result.missed else 0
