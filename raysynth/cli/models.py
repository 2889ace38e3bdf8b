"""The verbs for one survey, model or file. Each imports what is slow only once it runs."""

import secrets
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from raysynth.atomic import check_folder, check_free
from raysynth.cli import arguments as shared
from raysynth.cli.arguments import count, existing, names, output
from raysynth.errors import InputError
from raysynth.generators import DEFAULT, GENERATORS, generator_class
from raysynth.messages import ProgressBar, log

SAMPLE_OPTIONS = (
    "households",
    "overwrite",
    "exclude",
    "household_file",
    "given",
    "fill",
    "oversample",
    "totals",
    "zones",
)


def add_schema(parser: ArgumentParser) -> None:
    shared.add_data_arguments(parser)
    shared.add_output_arguments(parser)
    parser.set_defaults(run=_schema)


def _schema(arguments: Namespace) -> int:
    from raysynth.survey.schema_file import write_schema

    check_free(arguments.out, arguments.overwrite)
    write_schema(shared.read_data(arguments).shareable_schema(), arguments.out, arguments.overwrite)
    print(arguments.out)
    return 0


def add_fit(parser: ArgumentParser) -> None:
    shared.add_data_arguments(parser)
    shared.add_output_arguments(parser)
    parser.add_argument("--model", choices=GENERATORS, default=DEFAULT)
    shared.add_seed_argument(parser)
    shared.add_set_argument(parser)
    parser.set_defaults(run=_fit)


def _fit(arguments: Namespace) -> int:
    from raysynth.model.storage import check_replaceable
    from raysynth.synthesizer import Synthesizer

    check_replaceable(arguments.out, arguments.overwrite)
    settings = generator_class(arguments.model).Settings.parse(shared.settings_from(arguments))
    model = Synthesizer(arguments.model, seed=arguments.seed, **settings.model_dump())
    survey = shared.read_data(arguments)
    settings.check(survey)
    with ProgressBar("Fit") as bar:
        model.fit(survey, lambda progress: bar.show(progress.epoch.done / progress.epoch.total))
    model.save(arguments.out, arguments.overwrite)
    for note in model.notes:
        log.info(note)
    print(f"Model: {arguments.out}")
    return 0


def add_sample(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=existing, metavar="MODEL", help="a model folder")
    shared.add_output_arguments(parser)
    add("--rows", type=count, metavar="N", help="default: as many as the model was fitted on")
    shared.add_seed_argument(parser)
    add(
        "--exclude",
        type=existing,
        metavar="DATA",
        help="redraw rows that equal a unique row of DATA",
    )
    shared.add_household_file_argument(parser)
    add("--households", type=output, metavar="FILE", help="write the household columns to FILE")
    add("--totals", type=existing, metavar="FILE", help="draw a whole population that meets these")
    add("--zones", type=existing, metavar="FILE", help="the region of each zone of the totals")
    add("--given", type=existing, metavar="FILE", help="fix the columns of FILE and draw the rest")
    add("--fill", type=names, default=[], metavar="A,B", help="given columns whose blanks are gaps")
    add("--oversample", action="store_true", help="keep the sample's design, with unequal weights")
    add("--ray-address", metavar="ADDRESS", help="draw on a Ray cluster; `local` starts one")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.set_defaults(run=_sample)


def _sample(arguments: Namespace) -> int:
    if arguments.household_file and not arguments.exclude:
        raise InputError("--household-file belongs to --exclude; --households names an output")
    from raysynth.synthesizer import load

    model = load(arguments.model, arguments.device)
    options = {name: getattr(arguments, name) for name in SAMPLE_OPTIONS}
    with ExitStack() as stack:
        if arguments.ray_address:
            from raysynth.backends.ray.session import session

            stack.enter_context(session(arguments.ray_address, None, False, secrets.token_hex(8)))
            from raysynth.backends.ray.pool import spread

            options["spread"] = spread
        paths = model.write(arguments.out, arguments.rows, arguments.seed, **options)
    for note in model.latest.notes:
        log.info(note)
    print(*paths, sep="\n")
    return 0


def add_rules(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=existing, metavar="MODEL", help="a model folder")
    parser.add_argument("--all", action="store_true", help="also the rules that may give way")
    parser.set_defaults(run=_rules)


def _rules(arguments: Namespace) -> int:
    from raysynth.synthesizer import load

    print(*load(arguments.model).rules(firm_only=not arguments.all), sep="\n")
    return 0


def add_evaluate(parser: ArgumentParser) -> None:
    shared.add_data_arguments(parser, help="the real rows that the generator saw")
    add = parser.add_argument
    add("synthetic", type=existing, metavar="SYNTHETIC", help="the file to score")
    add("--households", type=existing, metavar="FILE", help="its household file")
    add("--holdout", type=existing, metavar="FILE", help="real rows that it never saw")
    add("--job", type=existing, metavar="JOB.toml", help="take its [evaluation] table")
    add("--seed", type=count, default=0, metavar="S", help="default: 0")
    shared.add_set_argument(parser)
    shared.add_output_arguments(parser)
    parser.set_defaults(run=_evaluate)


def _evaluate(arguments: Namespace) -> int:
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
    log.info("Scoring the synthetic file")
    synthetic = real.read_like(arguments.synthetic, arguments.households)
    result = evaluate(real, synthetic, arguments.holdout, seed=arguments.seed, **settings)
    result.to_json(scores, arguments.overwrite)
    result.to_html(report, arguments.overwrite)
    print(f"{result.summary()}\nReport: {report}")
    return shared.MISSED_THRESHOLD if result.missed else 0
