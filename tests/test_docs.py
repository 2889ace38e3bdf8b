import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

import raysynth as rs
from raysynth.constraints import CONSTRAINTS
from raysynth.generators import GENERATORS, generator_class
from raysynth.jobs.job import read_job
from raysynth.metrics.catalogue import MEASURES, METRICS
from raysynth.survey.simulated import draw_sample

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_example_job_fits_the_demos_survey(labour_survey):
    job = read_job(ROOT / "jobs/release.toml")
    job.evaluation.check(labour_survey)
    assert job.data.path.name == "simulated-survey.csv"


@pytest.mark.parametrize("model", GENERATORS)
def test_every_setting_is_in_the_manual(model):
    page = (ROOT / "docs/generators.md").read_text()
    names = generator_class(model).Settings.valid_names()
    shown = {re.sub(r"\w+_(lasso|ridge)", r"generator_\1", name) for name in names}
    assert not [name for name in shown if f"`{name}`" not in page]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]


@pytest.fixture
def extended(monkeypatch):
    """The package with the examples of the architecture page added."""
    page = (ROOT / "docs/architecture.md").read_text()
    for path, code in re.findall(r"(?s)```py (\S+)\.py\n(.*?)```", page):
        module = ModuleType(f"raysynth.{path.replace('/', '.')}")
        exec(code, vars(module))
        monkeypatch.setitem(sys.modules, module.__name__, module)
    metric = sys.modules["raysynth.metrics.fidelity.size"].METRIC
    monkeypatch.setitem(METRICS, "size", metric)
    monkeypatch.setitem(MEASURES, "size_ratio", metric.measures["size_ratio"])
    monkeypatch.setitem(GENERATORS, "independent", "independent.Independent")
    CONSTRAINTS.append("cap.Cap")
    yield
    CONSTRAINTS.pop()


def test_the_examples_extend_the_package(extended, population, tmp_path):
    frame = draw_sample(population, 400)[["sex", "age", "benefits", "weight"]]
    survey = rs.Survey(frame, "weight", numeric=["age", "benefits"])
    rs.Synthesizer("independent", seed=0).fit(survey).save(tmp_path / "model")
    rows = rs.load(tmp_path / "model").sample(2 * len(frame), seed=0)
    assert 0 < rows.benefits.max() < 1_000 < frame.benefits.nlargest(20).min()
    evaluation = rs.evaluate(survey, rows, seed=0)
    assert evaluation.scores["size_ratio"] == 2
    assert "Ratio of rows" in evaluation._repr_html_()


def test_the_architecture_names_files_that_exist():
    page = re.sub(r"(?s)```.*?```", "", (ROOT / "docs/architecture.md").read_text())
    for path in re.findall(r"`(\S+\.py)`", page):
        assert (ROOT / "raysynth" / path).exists() or (ROOT / path).exists(), path
