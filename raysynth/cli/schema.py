"""`raysynth schema`: write an editable description of a survey's columns."""

from argparse import ArgumentParser, Namespace

from raysynth.cli.arguments import add_data_arguments, add_output_arguments, read_data


def add_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser)
    add_output_arguments(parser)


def run(arguments: Namespace) -> int:
    from raysynth.atomic import check_free
    from raysynth.survey.schema_file import write_schema

    check_free(arguments.out, arguments.overwrite)
    write_schema(read_data(arguments).shareable_schema(), arguments.out, arguments.overwrite)
    print(arguments.out)
    return 0
