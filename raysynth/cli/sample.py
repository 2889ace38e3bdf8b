"""`raysynth sample`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from raysynth.cli.arguments import add_output_arguments, add_seed_argument, count, names, say
from raysynth.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model folder")
    add_output_arguments(parser)
    add = parser.add_argument
    add("--rows", type=count, metavar="N", help="default: as many as the model was fitted on")
    add_seed_argument(parser)
    add("--exclude", type=Path, metavar="DATA", help="redraw rows that equal a unique row of DATA")
    add("--given", type=Path, metavar="FILE", help="fix the columns of FILE and draw the rest")
    add("--fill", type=names, default=[], metavar="A,B", help="given columns whose blanks are gaps")
    add("--oversample", action="store_true", help="keep the sample's design, with unequal weights")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")


def run(arguments: Namespace) -> int:
    from raysynth.atomic import check_free
    from raysynth.survey.files import check_output, write_table
    from raysynth.synthesizer import load

    check_free(arguments.out, arguments.overwrite)
    check_output(arguments.out)
    if arguments.out.resolve() in [
        one.resolve() for one in (arguments.exclude, arguments.given) if one
    ]:
        raise InputError(f"{arguments.out} is also an input; choose another path for --out")
    model = load(arguments.model, arguments.device)
    options = {
        name: getattr(arguments, name) for name in ("exclude", "given", "fill", "oversample")
    }
    synthetic = model.sample(arguments.rows, arguments.seed, **options)
    write_table([synthetic], arguments.out, model.model.schema, arguments.overwrite)
    for note in model.notes[len(model.model.notes()) :]:
        say(note)
    print(f"{len(synthetic):,} rows: {arguments.out}")
    return 0
