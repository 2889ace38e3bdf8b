import re
from pathlib import Path

import pytest

from raysynth.generators import GENERATORS, generator_class
from raysynth.jobs.job import read_job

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
