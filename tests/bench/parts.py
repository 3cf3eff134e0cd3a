"""The command of a benchmark that is made of parts."""

import logging
import sys
import tempfile
from pathlib import Path

import click


def command_of(*functions):
    """Each takes the data's folder and a scratch one, and says whether it met its targets."""
    known = {function.__name__: function for function in functions}

    @click.command()
    @click.argument("parts", nargs=-1, type=click.Choice(list(known)))
    @click.option("--data", envvar="DXKIT_DATA", required=True, type=click.Path(path_type=Path))
    def main(parts, data):
        logging.disable(logging.WARNING)
        with tempfile.TemporaryDirectory() as scratch:
            met = [known[part](data.resolve(), Path(scratch)) for part in parts or known]
        sys.exit(0 if all(met) else 1)

    return main
