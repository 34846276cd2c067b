"""A batch of jobs on one Celery worker and on two, each running one job at a time."""

from benchmarks.measure import print_table, timed
from benchmarks.service.services import episodic_problem, started
from tests.harness.inputs import store_inputs
from tests.harness.processes import wait_until

JOBS = 12
EPISODES = 1_000_000


def batch_seconds(service, ids, workers):
    wait_until(lambda: service.http.get("/readyz").json().get("worker_slots") == workers, "the workers")

    def batch():
        request = {"algorithm": "uopt-rpgpd", "options": {"episodes": EPISODES}, **ids}
        submitted = [service.submit(seed=seed, **request) for seed in range(JOBS)]
        assert all(service.wait(job_id)["state"] == "succeeded" for job_id in reversed(submitted))

    return timed(batch)[0]


def main():
    with started("Celery", workers=1, warm_up=True) as service:
        ids = store_inputs(service, episodic_problem())
        one = batch_seconds(service, ids, 1)
        service.add_worker()
        two = batch_seconds(service, ids, 2)
    row = {"one worker, s": one, "two workers, s": two, "speed-up": one / two}
    print_table(f"{JOBS} UOpt-RPGPD jobs of {EPISODES:,} episodes", [row])


if __name__ == "__main__":
    main()
