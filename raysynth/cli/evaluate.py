"""Score a synthetic file from any tool, and write its report."""

from argparse import ArgumentParser, Namespace

from raysynth.atomic import check_folder, check_free
from raysynth.cli import arguments as shared
from raysynth.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_data_arguments(parser, help="the real rows that the generator saw")
    parser.add_argument(
        "synthetic", type=shared.existing, metavar="SYNTHETIC", help="the file to score"
    )
    parser.add_argument(
        "--households", type=shared.existing, metavar="FILE", help="its household file"
    )
    parser.add_argument(
        "--holdout", type=shared.existing, metavar="FILE", help="real rows that it never saw"
    )
    parser.add_argument(
        "--job", type=shared.existing, metavar="JOB.toml", help="take its [evaluation] table"
    )
    parser.add_argument("--seed", type=shared.count, default=0, metavar="S", help="default: 0")
    shared.add_set_argument(parser)
    shared.add_output_arguments(parser)


def run(arguments: Namespace) -> int:
    from raysynth.evaluation import EvaluationSettings, evaluate
    from raysynth.settings import merged, read_toml

    stored = read_toml(arguments.job).get("evaluation", {}) if arguments.job else {}
    if not isinstance(stored, dict):
        raise InputError(f"{arguments.job}: evaluation must be a table")
    settings = merged(stored, shared.settings_from(arguments))
    EvaluationSettings.parse(settings)
    scores, report = arguments.out / "scores.json", arguments.out / "report.html"
    check_folder(arguments.out)
    for path in (scores, report):
        check_free(path, arguments.overwrite)

    real = shared.read_data(arguments)
    shared.say("Scoring the synthetic file")
    synthetic = real.read_like(arguments.synthetic, arguments.households)
    result = evaluate(real, synthetic, arguments.holdout, seed=arguments.seed, **settings)
    result.to_json(scores, arguments.overwrite)
    result.to_html(report, arguments.overwrite)
    print(f"{result.summary()}\nReport: {report}")
    return shared.MISSED_THRESHOLD if result.missed else 0
