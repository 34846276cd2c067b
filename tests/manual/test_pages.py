"""The manual's examples run as they are written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("page", ["README.md", "docs/first-result.md"])
def test_the_commands_certify_and_save_a_policy(page, reader):
    output = subprocess.check_output(["sh", "-ec", "".join(blocks(page, "sh"))], text=True)
    assert "The policy keeps the budget" in output
    assert (reader / "policy.csv").read_text().startswith("state,action,probability")


def test_the_readmes_python_prints_what_its_comments_say(reader, capsys):
    [code] = blocks("README.md", "python")
    exec(code, {})
    assert capsys.readouterr().out.split() == re.findall(r"  # (\w+)", code)


@pytest.mark.parametrize("page", ["docs/first-result.md", "docs/python-and-cli.md"])
def test_the_python_examples_print_a_verdict(page, reader, service, monkeypatch, capsys):
    monkeypatch.setenv("CMDPKIT_URL", service.url)
    monkeypatch.setenv("CMDPKIT_API_KEY", service.key)
    assert blocks(page, "python")
    for code in blocks(page, "python"):
        exec(code, {})
        assert "The policy keeps the budget" in capsys.readouterr().out


def test_the_spec_on_the_first_page_is_the_examples():
    assert blocks("docs/first-result.md", "json") == [PROBLEM.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], path
