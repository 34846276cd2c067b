"""`cmdpkit solve`, which needs no server."""

from cmdpkit.cli import arguments, output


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
) -> None:
    """Solve a problem here, with no server."""
    import cmdpkit

    arguments.refuse_overwriting(policy, problem, transitions, data, evaluate)
    of_model, of_log = arguments.table_columns(columns, last_row, transitions, data)
    with output.progress_bar("Solving") as advance:
        solution = cmdpkit.solve(
            cmdpkit.read_problem(problem, transitions, columns=of_model),
            data and cmdpkit.read_log(data, columns=of_log, last_row=last_row),
            algorithm=algorithm,
            policy=evaluate,
            options=arguments.parse_options(options),
            seed=seed,
            progress=advance,
        )
    if policy:
        output.write_policy(solution.policy, policy)
    output.finish(
        solution.result, as_json=as_json, require_certified=require_certified, notes=solution.input_notes
    )
