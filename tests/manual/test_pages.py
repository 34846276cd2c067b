"""The manual's examples run as they are written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cmdpkit
from tests.harness.files import PROBLEM, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """A folder with the examples in it, and the maintenance files at its top too."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(PROBLEM.parent, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


@pytest.mark.parametrize(("page", "folder"), [("README.md", "."), ("docs/first-result.md", "examples/pump")])
def test_the_commands_certify_and_save_rules(page, folder, reader):
    output = subprocess.check_output(["sh", "-ec", "".join(blocks(page, "sh"))], text=True, cwd=folder)
    assert "The policy keeps the budget" in output
    assert (reader / folder / "policy.csv").read_text().startswith("rule,when,action,probability")


def test_the_readmes_python_prints_what_its_comments_say(reader, capsys):
    [code] = blocks("README.md", "python")
    exec(code, {})
    assert capsys.readouterr().out.split() == re.findall(r"  # (\w+)", code)


@pytest.mark.parametrize(
    ("page", "folder"),
    [("first-result", "examples/pump"), ("offline", "."), ("rules", "."), ("dpdl-paper", ".")],
)
def test_the_pages_on_learning_certify(page, folder, reader, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    names = {}
    for code in blocks(f"docs/{page}.md", "python"):
        exec(code, names)
        assert "hard_instance" in code or "The policy keeps" in capsys.readouterr().out


def test_the_typed_rules_decide_as_they_read(tmp_path):
    (tmp_path / "rules.csv").write_text(*blocks("docs/rules.md", "csv"))
    assert cmdpkit.read_policy(tmp_path / "rules.csv").act({"wear": 0.5, "load": 80}) == "slow"


@pytest.mark.parametrize("page", ["docs/python-and-cli.md"])
def test_the_python_examples_print_a_verdict(page, reader, service, monkeypatch, capsys):
    monkeypatch.setenv("CMDPKIT_URL", service.url)
    monkeypatch.setenv("CMDPKIT_API_KEY", service.key)
    assert blocks(page, "python")
    for code in blocks(page, "python"):
        exec(code, {})
        assert "The policy keeps the budget" in capsys.readouterr().out


def test_the_spec_on_the_first_page_is_the_examples():
    assert blocks("docs/first-result.md", "json") == [(ROOT / "examples/pump/problem.json").read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], path
