"""The examples on the manual's page about files."""

import re
from pathlib import Path

from cmdpkit.tables.problems import read_problem

PAGE = (Path(__file__).parents[2] / "docs" / "problems-and-files.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_example_spec_is_a_model():
    assert read_problem(blocks("json")[0].encode()).space().pairs == 3


def test_the_examples_of_other_toolboxes_run():
    names = {}
    exec(blocks("python")[-1], names)
    assert (names["lake"].space().pairs, names["pump"].space().pairs) == (64, 4)
