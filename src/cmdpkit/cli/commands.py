"""The table of commands. Each imports what it needs when it runs, so that `--help` is instant."""

import typer

from cmdpkit.cli import arguments, check, in_use, remote, service, solve

app = typer.Typer(
    help="Find the best policy that keeps within its budgets, from a model or a log, with a certificate.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("solve")(solve.LocalSolve)
app.command()(check.check)
app.command()(in_use.trial)
app.command()(in_use.compare)
app.command()(service.serve)
app.command()(service.worker)
app.command()(service.migrate)
app.command()(service.backup)
app.command()(service.restore)
app.command()(service.warm_up)
app.add_typer(service.keys, name="keys")
app.add_typer(remote.app, name="remote")

for group in (app, service.keys, remote.app):
    for command in group.registered_commands:
        command.cls = arguments.Command
