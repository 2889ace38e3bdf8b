import math
import re
import shutil

import pytest

import raysynth as rs
from benchmarks.surveys import simulated_survey
from raysynth.report.wording import Wording, number, percent
from raysynth.schema import Column, Schema
from raysynth.survey.simulated import NUMERIC

NAME = '<img src="x">{{ 7*7 }}'
ANSWER = "<script>document.title='ran'</script>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def marked_up(seed):
        frame = simulated_survey(400, seed).frame.rename(columns={"region": NAME})
        return frame.assign(tenure=frame.tenure.replace("owned", ANSWER))

    kinds = {"numeric": NUMERIC, "categorical": [NAME, "tenure"]}
    train, holdout = rs.Survey(marked_up(1), "weight", "household", **kinds).split(0.3, seed=0)
    spoiled = marked_up(2).assign(status="employed")
    path = tmp_path_factory.mktemp("report") / "report.html"
    rs.evaluate(train, spoiled, holdout, subsample_rows=200).to_html(path)
    return path


def test_a_browser_opens_it_without_errors_or_requests(report):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(report.as_uri())

        assert requests == [report.as_uri()] and not errors
        assert page.locator("script, img").count() == 0
        assert NAME in page.inner_text("#every") and ANSWER in page.inner_text("#every")
        assert page.locator("#every figure").count() == 13
        assert page.locator("header h2").count() == 4
        assert page.locator(".worst li").first.bounding_box()["y"] < 700
        assert "status" in page.locator(".worst li").first.inner_text()
        assert page.locator("svg.chart").count() == 5 and page.locator(".map svg").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_it_never_says_safe_and_its_links_lead_somewhere(report):
    text = report.read_text("utf-8")
    assert not re.search(r"\bsafe|\bnan\b|\bNone\b(?! (fits|occurs))", text)
    assert set(re.findall(r'href="#(.+?)"', text)) <= set(re.findall(r'id="(.+?)"', text))


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (0.0, math.nextafter(0, 1), "0"),
        (40.0, math.nextafter(40, 99), "40"),
        (math.nextafter(0, 1), 12_000.0, "over 0 to under 12,000"),
        (None, 5.5, "under 5.5"),
        (None, math.nextafter(3, 9), "3 or less"),
        (80.0, None, "80 or more"),
        (None, None, "any number"),
    ],
)
def test_bins_read_naturally(low, high, text):
    wording = Wording(Schema(columns={"x": Column(kind="numeric")}))
    assert wording.answer({"variable": "x", "from": low, "below": high}) == text


def test_labels_dates_and_numbers_read_naturally():
    sex = Column(kind="categorical", value_labels={"2": "female"})
    wording = Wording(Schema(columns={"sex": sex, "born": Column(kind="date")}))
    assert wording.statement({"variable": "sex", "label": "2"}) == "sex: 2 female"
    assert (
        wording.answer({"variable": "born", "from": 365.0, "below": None}) == "1971-01-01 or more"
    )
    assert [number(1234.5), number(0.01234), percent(0.0004)] == ["1,234", "0.0123", "0.04%"]
