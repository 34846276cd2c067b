"""The main path in Firefox."""

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import (
    visibility_of_element_located,
)
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.dashboard.inputs import machine_log, spec_of
from tests.harness.processes import PATIENCE, require_program


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = require_program("firefox-esr")
    options.add_argument("-headless")
    options.set_preference("intl.accept_languages", "de-DE")
    with webdriver.Firefox(options, webdriver.FirefoxService(require_program("geckodriver"))) as driver:
        yield driver


def test_a_log_becomes_a_certified_policy_with_its_charts(firefox, service, tmp_path):
    def shown(selector):
        return WebDriverWait(firefox, PATIENCE, 0.1).until(
            visibility_of_element_located((By.CSS_SELECTOR, selector))
        )

    (tmp_path / "log.csv").write_bytes(machine_log(600)["buffer"])
    firefox.get(f"{service.url}/new#key={service.key}")
    shown("#examples button")
    firefox.find_element(By.ID, "file").send_keys(str(tmp_path / "log.csv"))
    shown("[name=last_row][value=truncated]").click()
    shown("#mapping .primary").click()
    Select(shown("#objective")).select_by_value("profit")
    Select(shown("[aria-label='Signal to limit']")).select_by_value("downtime")
    for label, text in (("Budget", "0,9"), ("Least possible downtime", "0"), ("Most possible downtime", "1")):
        shown(f"[aria-label='{label}']").send_keys(text)
    shown("#copy-states").click()
    shown("#question .primary").click()

    assert "keeps the budget of at most 0.9" in shown(".verdict.good").text
    assert shown(".curves .plot .line").rect["width"] > 100
    job = service.job(firefox.current_url.rpartition("/")[2])
    assert spec_of(service, job)["constraints"] == [{"signal": "downtime", "at_most": 0.9}]
    shown("#sign-out").click()
    shown("#sign-in")
    assert "downtime" not in firefox.page_source
