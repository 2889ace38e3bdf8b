"""`raysynth sample`."""

import secrets
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from raysynth.cli.arguments import (
    add_household_file_argument,
    add_output_arguments,
    add_seed_argument,
    count,
    existing,
    names,
    output,
    say,
)
from raysynth.errors import InputError

OPTIONS = (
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


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=existing, metavar="MODEL", help="a model folder")
    add_output_arguments(parser)
    add = parser.add_argument
    add("--rows", type=count, metavar="N", help="default: as many as the model was fitted on")
    add_seed_argument(parser)
    add(
        "--exclude",
        type=existing,
        metavar="DATA",
        help="redraw rows that equal a unique row of DATA",
    )
    add_household_file_argument(parser)
    add("--households", type=output, metavar="FILE", help="write the household columns to FILE")
    add("--totals", type=existing, metavar="FILE", help="draw a whole population that meets these")
    add("--zones", type=existing, metavar="FILE", help="the region of each zone of the totals")
    add("--given", type=existing, metavar="FILE", help="fix the columns of FILE and draw the rest")
    add("--fill", type=names, default=[], metavar="A,B", help="given columns whose blanks are gaps")
    add("--oversample", action="store_true", help="keep the sample's design, with unequal weights")
    add("--ray-address", metavar="ADDRESS", help="draw on a Ray cluster; `local` starts one")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")


def run(arguments: Namespace) -> int:
    if arguments.household_file and not arguments.exclude:
        raise InputError("--household-file belongs to --exclude; --households names an output")
    from raysynth.synthesizer import load

    model = load(arguments.model, arguments.device)
    options = {name: getattr(arguments, name) for name in OPTIONS}
    with ExitStack() as stack:
        if arguments.ray_address:
            from raysynth.backends.ray.session import session

            stack.enter_context(session(arguments.ray_address, None, False, secrets.token_hex(8)))
            from raysynth.backends.ray.spread import spread

            options["spread"] = spread
        paths = model.write(arguments.out, arguments.rows, arguments.seed, **options)
    for note in model.latest.notes:
        say(note)
    print(*paths, sep="\n")
    return 0
