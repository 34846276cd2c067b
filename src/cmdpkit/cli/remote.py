"""The commands that talk to a running service."""

import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

import cmdpkit
from cmdpkit.cli import arguments, output
from cmdpkit.results.summary import format_table

# Long enough to ride out a restart, and short enough for someone who mistyped the URL.
RETRY_SECONDS = 10

app = typer.Typer(
    help="Work with a running service. Its address is in CMDPKIT_URL, and the key in CMDPKIT_API_KEY.",
    no_args_is_help=True,
)
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="In place of CMDPKIT_URL.")]
Chosen = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="best_guess or a frontier's corner-N, in place of its own policy."),
]


@app.command("solve")
@dataclass
class RemoteSolve(arguments.SolveCommand):
    """Upload the files, run a job and show its result."""

    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id, and do not wait.")] = False
    url: Url = None

    def run(self, options: dict[str, Any]) -> None:
        from cmdpkit.algorithms import default_algorithm

        if self.detach and (self.policy or self.as_json or self.require_certified):
            raise typer.BadParameter("--detach gives no result; pass the result's options to `remote result`")
        with _connect(self.url) as client:
            with self.reading_model() as columns:
                stored = client.upload_problem(self.problem, self.transitions, columns=columns)
            dataset = client.upload_dataset(self.data, **self.log_options()) if self.data else None
            with self.reading_policy() as columns:
                judged = self.evaluate and client.upload_policy(self.evaluate, columns=columns)
            output.show_input_notes(note for each in (stored, dataset, judged) if each for note in each.notes)
            job = client.submit(
                self.algorithm
                or default_algorithm(
                    has_data=bool(dataset),
                    has_policy=bool(judged),
                    has_features=bool(dataset and dataset.features),
                ),
                stored.id,
                dataset.id if dataset else None,
                policy_id=judged.id if judged else None,
                options=options,
                seed=self.seed,
            )
        if self.detach:
            print(job.id)
        else:
            print(f"Job {job.id}", file=sys.stderr)
            result(job.id, self.policy, self.which, None, self.as_json, self.require_certified, self.url)


@app.command()
def result(
    job_id: JobId,
    policy: arguments.PolicyOut = None,
    which: arguments.Which = None,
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
    if not policy:
        arguments.refuse_unused("a policy to write, given with --policy", {"--which": which})
    with _connect(url) as client:
        with output.progress_bar("Solving") as advance:
            found = client.wait(job_id, progress=advance)
        job = client.job(job_id)
        rules = client.policy(job_id) if job.algorithm == "policy-tree" and not as_json else None
        if policy and (which in found.alternatives if which else job.policy_rows):
            client.download(job_id, "policy", policy, which=which)
        elif policy:
            output.write_policy(None, policy)
        if curves:
            client.download(job_id, "curves", curves)
    output.finish(found, as_json, require_certified, policy=rules)


@app.command()
def jobs(
    state: Annotated[str | None, typer.Option(help="Only jobs in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to show.")] = 20,
    url: Url = None,
) -> None:
    """List the newest jobs."""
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


@app.command()
def trial(
    job_id: JobId,
    data: arguments.PlayedFiles = None,
    which: Chosen = None,
    afresh: Annotated[bool, typer.Option("--afresh", help="First drop the episodes so far.")] = False,
    options: arguments.TrialOptions = None,
    features: arguments.FeatureNames = None,
    columns: arguments.ColumnFlags = None,
    last_row: arguments.LastRow = None,
    as_json: arguments.AsJson = False,
    require_certified: arguments.RequireCertified = False,
    url: Url = None,
) -> None:
    """Post episodes that were played with a job's policy, and show the verdict so far."""
    if not afresh:
        arguments.refuse_unused("a new trial, started with --afresh", {"--option": options})
    reading, notes = arguments.log_options(features, columns, last_row), []
    with _connect(url) as client:
        if afresh:
            client.start_trial(job_id, arguments.parse_options(options), which=which)
        for path in data or ():
            receipt = client.post_episodes(job_id, path, which=which, **reading)
            notes += [f"{path.name} had been counted already."] if receipt.repeated else receipt.notes
        report = client.trial(job_id, which=which)
    output.show_record(report, as_json)
    output.conclude(report.verdict, require_certified, dict.fromkeys(notes))


@app.command()
def compare(
    job_id: JobId,
    other: Annotated[
        str | None,
        typer.Argument(metavar="[OTHER]", help="A job or a policy. By default, the logged behaviour."),
    ] = None,
    which: Chosen = None,
    against_which: Chosen = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="ID", help="The log that weighs the situations.")
    ] = None,
    limit: arguments.Situations = 20,
    as_json: arguments.AsJson = False,
    url: Url = None,
) -> None:
    """Show where a job's policy differs most from another, or from the logged behaviour."""
    with _connect(url) as client:
        found = client.compare(
            job_id, other, which=which, against_which=against_which, dataset_id=dataset, limit=limit
        )
    output.show_record(found, as_json)


def _connect(url: str | None) -> "cmdpkit.Client":
    return cmdpkit.Client(url, retry_for=RETRY_SECONDS)
