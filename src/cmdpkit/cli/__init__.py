"""The command line: a module to each group of commands, and the arguments and output that they share."""

import io
import sys

from cmdpkit.cli.commands import app
from cmdpkit.cli.output import ExitCode, printable
from cmdpkit.cli.wording import in_flags
from cmdpkit.errors import InputError, ServiceError


def main() -> None:
    # An ASCII locale cannot print an accented label as it is.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError, ServiceError) as error:
        print(f"Error: {printable(in_flags(str(error)))}", file=sys.stderr)
        refused_input = not isinstance(error, ServiceError) or error.status in (400, 413, 422)
        sys.exit(ExitCode.BAD_INPUT if refused_input else ExitCode.FAILED)
