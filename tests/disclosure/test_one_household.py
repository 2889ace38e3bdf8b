"""Random surveys with and without one odd household, through all that is stored and shown."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import raysynth as rs

SEEDS = (0, 1)
COSTLY = ["wasserstein", "svdd", "frechet", "classifier", "prediction", "cramer_von_mises"]
NUMBER = re.compile(r"(?<![\w.#])-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")


def random_survey(seed):
    """Only job A is ever sick, children earn nothing, and income is a sum."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, rng.integers(600, 800))
    home = np.repeat(np.arange(len(sizes)), sizes)
    age, job = rng.integers(5, 60, len(home)), rng.choice(list("ABC"), len(home))
    earnings = rng.lognormal(rng.uniform(6, 9), 0.5, len(home)).round() * (age >= 20)
    benefits = rng.lognormal(6, 0.5, len(home)).round() * (rng.random(len(home)) < 0.4)
    return pd.DataFrame(
        {
            "home": home,
            "town": rng.choice(list("PQRS"), len(sizes))[home],
            "age": age,
            "job": job,
            "sick": np.where(job == "A", rng.choice(["no", "yes"], len(home)), "no"),
            "earnings": earnings,
            "benefits": benefits,
            "income": earnings + benefits,
            "w": rng.uniform(8, 12, len(sizes)).round(1)[home],
        }
    )


def with_household(frame, **answers):
    ordinary = {"town": "P", "age": [41, 43], "job": "B", "sick": "no", "benefits": 0.0, "w": 10.0}
    odd = pd.DataFrame(ordinary | {"earnings": frame.earnings.quantile(0.7).round()} | answers)
    odd = odd.assign(home=frame.home.max() + 1, income=odd.earnings)
    return pd.concat([frame, odd], ignore_index=True)


class Published:
    def __init__(self, frame, folder, scored=None):
        survey = rs.Survey(frame, "w", "home", numeric=["age", "earnings", "benefits", "income"])
        model = rs.Synthesizer("trees", seed=0).fit(survey)
        model.save(folder)
        self.rules = model.rules()
        self.stored = json.loads((folder / "model.json").read_text())
        self.rows = model.sample(3_000, seed=0, exclude=survey)
        self.text = json.dumps([self.stored, survey.notes, self.rules])
        if scored is not None:
            rs.evaluate(survey, scored, seed=0, skip=COSTLY).to_json(folder / "scores.json")
            scores = json.loads((folder / "scores.json").read_text())
            self.text += re.sub(r'"seconds": [\d.e-]+', "", json.dumps(scores))

    @property
    def numbers(self):
        text = re.sub(r'"[0-9a-f]{64}"', "", self.text)  # checksums
        return np.array(NUMBER.findall(text), dtype=float)

    @property
    def categories(self):
        return {one["name"]: one["labels"] for one in self.stored["encoders"]}


@pytest.fixture(scope="module", params=SEEDS)
def plain(request, tmp_path_factory):
    frame = random_survey(request.param)
    return frame, Published(frame, tmp_path_factory.mktemp("plain") / "model")


def test_nothing_depends_on_an_extreme_value(plain, tmp_path):
    frame, without = plain
    one, other = (
        Published(with_household(frame, earnings=[value, 0]), tmp_path / str(value), without.rows)
        for value in (87_654_321, 912_345_678)
    )
    assert (one.rules, one.categories) == (without.rules, without.categories)
    assert one.rows.income.max() <= frame.income.max()
    np.testing.assert_allclose(one.numbers, other.numbers, rtol=1e-6, atol=1e-9)


def test_nothing_rests_on_rare_answers(plain, tmp_path):
    frame, without = plain
    odd = {"town": "Lighthouse", "job": "C", "sick": "yes", "age": [8, 117], "earnings": 1_234}
    shown = Published(with_household(frame, **odd), tmp_path / "model", without.rows)
    assert (shown.rules, shown.categories) == (without.rules, without.categories)
    assert "Lighthouse" not in shown.text
    rows = shown.rows
    assert not ((rows.job == "C") & (rows.sick == "yes")).any()
    assert not ((rows.age < 16) & (rows.earnings > 0)).any()
    assert rows.age.max() == frame.age.max()


def test_no_share_depends_on_a_heavy_weight(plain, tmp_path):
    frame, without = plain
    one, other = (
        Published(with_household(frame, w=weight), tmp_path / str(weight), without.rows)
        for weight in (300, 600)
    )
    assert (one.rules, one.categories) == (without.rules, without.categories)
    # Counts of the population grow with its total, which is rounded. All else is the same.
    growth = other.stored["population"] / one.stored["population"]
    assert abs(one.stored["population"] - frame.w.sum() - 600) > 1
    assert len(one.numbers) == len(other.numbers)
    same, grown = (np.isclose(one.numbers * by, other.numbers, rtol=1e-3) for by in (1, growth))
    assert (same | grown).all()
    alike = one.rows.query("town == 'P' and age in (41, 43) and job == 'B'")
    assert len(alike) < 0.01 * len(one.rows)
