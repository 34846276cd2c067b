"""How long the dashboard's three largest pages take to open in Chromium, each beside a small one.

"Text" is the time until the page's answer can be read, and "charts" until every chart is drawn too. A first
visit has an empty cache, so it also downloads every script.
"""

import statistics
from collections.abc import Iterator

from playwright.sync_api import Browser, Page

from benchmarks.measure import print_table
from benchmarks.service.api_load import STORED_JOBS, fill
from benchmarks.service.services import episodic_problem, started
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.curves import append_points, clear_points
from cmdpkit_app.store.inputs import add_problem
from cmdpkit_app.store.sql.database import Database
from tests.dashboard.browser import chromium
from tests.harness.services import Embedded

LARGE = 100_000
REPEATS = 3
POINTS_IN_A_CHUNK = 100

# The page's own clock starts when the navigation does.
WHEN_SHOWN = """({text, chart}) => {
    const has = (selector) => document.querySelector(selector);
    if (has(text)) window.textAt ??= performance.now();
    const drawn = !chart || (has(chart) && !has(".chart:not(:has(.plot))"));
    return window.textAt && drawn && [window.textAt / 1000, performance.now() / 1000];
}"""
LIST = {"text": "#rows tr"}
CURVES = {"text": ".verdict", "chart": ".curves .plot"}
POLICY = {"text": ".policy tbody tr", "chart": ".plot .cell"}


def job_with_points(service: Embedded, database: Database, count: int) -> str:
    """A real online job, whose points are repeated until there are so many."""
    problem_id = add_problem(database, episodic_problem()).id
    job_id = service.run(algorithm="uopt-rpgpd", problem_id=problem_id, options={"episodes": 2000})["id"]
    real = service.http.get(f"/v1/jobs/{job_id}/curves").json()["points"]
    for point in real:
        del point["index"]
    points = [real[at % len(real)] | {"iteration": at} for at in range(count)]
    with database.write() as connection:
        clear_points(connection, job_id)
        for first in range(0, count, POINTS_IN_A_CHUNK):
            append_points(connection, job_id, first, points[first : first + POINTS_IN_A_CHUNK])
    return job_id


def job_with_states(service: Embedded, database: Database, count: int) -> str:
    problem_id = add_problem(database, random_cmdp(count, 3, successors=2)).id
    return service.run(algorithm="plan", problem_id=problem_id)["id"]


def seconds_to_open(page: Page, path: str, shown: dict[str, str]) -> list[float]:
    page.goto("about:blank")
    page.goto(path, wait_until="commit")
    return page.wait_for_function(WHEN_SHOWN, arg=shown).json_value()


def measure(browser: Browser, service: Embedded, path: str, shown: dict[str, str]) -> dict[str, object]:
    first, later = [], []
    for _ in range(REPEATS):
        with browser.new_context(base_url=service.url) as context:
            context.request.post("/v1/session", headers={"Authorization": f"Bearer {service.key}"})
            page = context.new_page()
            first.append(seconds_to_open(page, path, shown))
            later.append(seconds_to_open(page, path, shown))
            heap = context.new_cdp_session(page).send("Runtime.getHeapUsage")["totalSize"]
    medians = {
        f"{visit}: {part} (s)": statistics.median(each[at] for each in runs) if at < len(shown) else "–"
        for visit, runs in (("First visit", first), ("Later", later))
        for at, part in enumerate(("text", "charts"))
    }
    return medians | {"JS heap (MB)": heap / 2**20}


def rows() -> Iterator[dict[str, object]]:
    with started("embedded") as service, chromium() as browser:
        database = Database(Settings(**service.settings))
        yield {"Page": "An empty list"} | measure(browser, service, "/", {"text": "#no-jobs:not([hidden])"})
        fill(service)
        yield {"Page": f"A list of {STORED_JOBS:,} jobs"} | measure(browser, service, "/", LIST)
        for what, make, shown in (
            ("curve points", job_with_points, CURVES),
            ("states", job_with_states, POLICY),
        ):
            for count in (100, LARGE):
                path = f"/jobs/{make(service, database, count)}"
                yield {"Page": f"A job with {count:,} {what}"} | measure(browser, service, path, shown)
        database.close()


def main() -> None:
    print_table("Opening the dashboard's pages", rows())


if __name__ == "__main__":
    main()
