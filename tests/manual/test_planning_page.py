"""The examples on the manual's page about planning."""

import json
from pathlib import Path

import pytest

from cmdpkit.data.criteria import FiniteHorizon
from tests.manual.test_files_page import blocks

PAGE = "planning.md"


def test_the_examples_run_one_after_another(tmp_path, monkeypatch):
    pytest.importorskip("stormpy")
    monkeypatch.chdir(tmp_path)
    Path("courier.nm").write_text(blocks("prism", PAGE)[0])
    names = {}
    exec("\n".join(blocks("python", PAGE)), names)
    assert {names[each].result.outcome for each in ("solution", "fixed", "delivery")} == {"optimal"}
    assert names["fixed"].result.plan.gap > 0
    assert names["delivery"].result.certificate.constraints[0].value == pytest.approx(0.15)


def test_the_discount_is_the_yearly_rate_that_the_page_names():
    criterion = FiniteHorizon(**json.loads(blocks("json", PAGE)[0]))
    assert 1 / criterion.discount == pytest.approx(1.035, abs=1e-5)
