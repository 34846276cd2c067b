"""The command line."""

import sys

from cmdpkit.cli.commands import app
from cmdpkit.cli.output import ExitCode, printable
from cmdpkit.errors import InputError, ServiceError


def main() -> None:
    try:
        app()
    except (InputError, OSError, ServiceError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        refused_input = not isinstance(error, ServiceError) or error.status in (400, 413, 422)
        sys.exit(ExitCode.BAD_INPUT if refused_input else ExitCode.FAILED)
