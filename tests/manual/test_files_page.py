"""The examples on the manual's pages about problems and logs."""

import re
from pathlib import Path

from cmdpkit.tables.problems import read_problem

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language, page="problems-and-files.md"):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_example_logs_are_read_as_their_page_says(tmp_path, monkeypatch, log_from):
    pumps, mails = blocks("csv", "logs.md")
    monkeypatch.chdir(tmp_path)
    Path("pumps.csv").write_text(pumps)
    names = {}
    exec(blocks("python", "logs.md")[0], names)
    log = names["log"]
    assert (len(log), len(log.features.names), len(log.actions), list(log.signals)) == (
        5,
        3,
        2,
        ["profit", "downtime"],
    )
    assert log_from(mails, features=["recency", "channel"]).is_single_decisions


def test_the_example_spec_is_a_model():
    assert read_problem(blocks("json")[0].encode()).space().pairs == 3


def test_the_examples_of_other_toolboxes_run():
    names = {}
    exec(blocks("python")[-1], names)
    assert (names["lake"].space().pairs, names["pump"].space().pairs) == (64, 4)
