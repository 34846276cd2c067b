"""The command line: a module to each group of commands, and the arguments and output that they share."""

import sys

from cmdpkit.cli.commands import app
from cmdpkit.cli.output import ExitCode, printable
from cmdpkit.errors import InputError, ServiceError

# A message names a field as JSON and Python do.
FLAGS = {"columns": "--column OURS=YOURS, with nothing after the = for null", "last_row": "--last-row"}


def main() -> None:
    try:
        app()
    except (InputError, OSError, ServiceError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        if flag := FLAGS.get(str(getattr(error, "field", "")).partition(".")[0]):
            print(f"On the command line, that is {flag}.", file=sys.stderr)
        refused_input = not isinstance(error, ServiceError) or error.status in (400, 413, 422)
        sys.exit(ExitCode.BAD_INPUT if refused_input else ExitCode.FAILED)
