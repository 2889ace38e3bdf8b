"""`raysynth fit`."""

from argparse import ArgumentParser, Namespace

from raysynth.cli.arguments import (
    add_data_arguments,
    add_output_arguments,
    add_seed_argument,
    add_set_argument,
    read_data,
    say,
    settings_from,
)
from raysynth.generators import DEFAULT, GENERATORS, generator_class


def add_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser)
    add_output_arguments(parser)
    parser.add_argument("--model", choices=GENERATORS, default=DEFAULT)
    add_seed_argument(parser)
    add_set_argument(parser)


def run(arguments: Namespace) -> int:
    from raysynth.jobs.progress import Bar
    from raysynth.model.storage import check_replaceable
    from raysynth.synthesizer import Synthesizer

    check_replaceable(arguments.out, arguments.overwrite)
    settings = generator_class(arguments.model).Settings.parse(settings_from(arguments))
    model = Synthesizer(arguments.model, seed=arguments.seed, **settings.model_dump())
    survey = read_data(arguments)
    settings.check(survey)
    with Bar("Fit") as bar:
        model.fit(survey, lambda progress: bar.show(progress.epoch.done / progress.epoch.total))
    model.save(arguments.out, arguments.overwrite)
    for note in model.notes:
        say(note)
    print(f"Model: {arguments.out}")
    return 0
