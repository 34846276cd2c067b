"""The commands that talk to a running service."""

import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cmdpkit.cli import arguments, output

if TYPE_CHECKING:
    from cmdpkit.client import Client

# Long enough to ride out a restart, and short enough for someone who mistyped the URL.
RETRY_SECONDS = 10

app = typer.Typer(
    help="Work with a running service. Its address is in CMDPKIT_URL, and the key in CMDPKIT_API_KEY.",
    no_args_is_help=True,
)
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="In place of CMDPKIT_URL.")]


@app.command()
def solve(
    problem: arguments.ProblemFile,
    transitions: arguments.TransitionsFile = None,
    data: arguments.DataFile = None,
    evaluate: arguments.EvaluatedFile = None,
    columns: arguments.Columns = None,
    last_row: arguments.LastRow = None,
    algorithm: arguments.AlgorithmName = None,
    options: arguments.Options = None,
    seed: arguments.Seed = 0,
    policy: arguments.PolicyOut = None,
    as_json: arguments.AsJson = False,
    require_certified: arguments.RequireCertified = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id, and do not wait.")] = False,
    url: Url = None,
) -> None:
    """Upload the files, run a job and show its result."""
    from cmdpkit.algorithms import default_algorithm

    arguments.refuse_overwriting(policy, problem, transitions, data, evaluate)
    if detach and (policy or as_json or require_certified):
        raise typer.BadParameter("--detach gives no result; pass the result's options to `remote result`")
    chosen = arguments.parse_options(options)
    of_model, of_log = arguments.table_columns(columns, last_row, transitions, data)
    with _connect(url) as client:
        stored = client.upload_problem(problem, transitions, columns=of_model)
        dataset = client.upload_dataset(data, columns=of_log, last_row=last_row) if data else None
        judged = client.upload_policy(evaluate) if evaluate else None
        output.show_input_notes(note for each in (stored, dataset, judged) if each for note in each.notes)
        job = client.submit(
            algorithm or default_algorithm(has_data=bool(data), has_policy=bool(evaluate)),
            stored.id,
            dataset.id if dataset else None,
            policy_id=judged.id if judged else None,
            options=chosen,
            seed=seed,
        )
    if detach:
        print(job.id)
    else:
        print(f"Job {job.id}", file=sys.stderr)
        result(job.id, policy, None, as_json, require_certified, url)


@app.command()
def result(
    job_id: JobId,
    policy: arguments.PolicyOut = None,
    curves: Annotated[
        Path | None, typer.Option(dir_okay=False, metavar="OUT.csv", help="Write the curves here.")
    ] = None,
    as_json: arguments.AsJson = False,
    require_certified: arguments.RequireCertified = False,
    url: Url = None,
) -> None:
    """Wait for a job and show its result."""
    if policy and curves and policy.resolve() == curves.resolve():
        raise typer.BadParameter("--policy and --curves name the same file")
    with _connect(url) as client:
        with output.progress_bar("Solving") as advance:
            found = client.wait(job_id, progress=advance)
        if policy and client.job(job_id).policy_rows:
            client.download(job_id, "policy", policy)
        elif policy:
            output.write_policy(None, policy)
        if curves:
            client.download(job_id, "curves", curves)
    output.finish(found, as_json=as_json, require_certified=require_certified)


@app.command()
def jobs(
    state: Annotated[str | None, typer.Option(help="Only jobs in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to show.")] = 20,
    url: Url = None,
) -> None:
    """List the newest jobs."""
    from cmdpkit.results.summary import format_table

    with _connect(url) as client:
        rows = [
            (
                job.id,
                job.problem_name,
                job.algorithm,
                job.state,
                job.verdict,
                job.objective and job.objective.value,
            )
            for job in islice(client.jobs(state=state), limit)
        ]
    header = ("Job", "Problem", "Algorithm", "State", "Verdict", "Objective")
    output.show(format_table(header, rows, most=limit) or "There are no jobs.")


@app.command()
def cancel(job_id: JobId, url: Url = None) -> None:
    """Stop a job."""
    with _connect(url) as client:
        output.show(f"Job {job_id}: {client.cancel(job_id).state}")


def _connect(url: str | None) -> "Client":
    from cmdpkit.client import Client

    return Client(url, retry_for=RETRY_SECONDS)
