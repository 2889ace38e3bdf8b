"""Household scores against pandas, and on files with planted faults."""

import numpy as np
import pandas as pd
import pytest

import raysynth as rs
from benchmarks.surveys import simulated_survey
from raysynth.disclosure.gate import LIMITS
from raysynth.metrics.catalogue import METRICS

OTHERS = [
    name
    for name, one in METRICS.items()
    if one.topic != "households" and not LIMITS.keys() & one.measures
]


@pytest.fixture(scope="module")
def real():
    return simulated_survey(1_500, seed=1).split(0.33, seed=0)


@pytest.fixture(scope="module")
def unseen():
    return simulated_survey(1_000, seed=2).frame


@pytest.fixture(scope="module")
def score(real):
    return lambda frame: rs.evaluate(real[0], frame, real[1], skip=OTHERS)


def variation(tables):
    first, second = (one / one.sum() for one in tables)
    return first.sub(second, fill_value=0).abs().sum() / 2


def test_the_tables_are_those_of_pandas(real, unseen, score, tmp_path):
    def sizes(people):
        homes = people.groupby("household").weight
        return homes.first().groupby(homes.size()).sum()

    def ages(people):
        pairs = people[people.role == "head"].merge(
            people[people.role == "partner"], on="household"
        )
        return pairs.weight_x.groupby([pairs.age_x // 5, pairs.age_y // 5]).sum()

    result, files = score(unseen.sample(frac=1, random_state=0)), (real[1].frame, unseen)
    assert result.scores["household_size_tvd"] == pytest.approx(variation(map(sizes, files)))
    assert result.scores["partner_age_tvd"] == pytest.approx(variation(map(ages, files)))
    assert result.scores["impossible_household_share"] < 0.02
    assert result.scores["household_nearer_share"] == pytest.approx(0.5, abs=0.08)
    result.to_html(tmp_path / "report.html")
    assert "Impossible households" in (tmp_path / "report.html").read_text()


def test_planted_faults_are_counted_under_household_weights(unseen, score):
    partners = unseen.index[unseen.role == "partner"]
    broken = unseen.copy()
    broken.loc[partners[:40], "role"] = "head"
    broken.loc[partners[40:100], "tenure"] = broken.tenure.map(
        {"owned": "rented", "rented": "owned"}
    )
    faults = score(broken).findings.metrics["household_faults"].details["faults"]
    total = unseen.weight[unseen.role == "head"].sum()
    assert faults["No head, or several"] == pytest.approx(
        unseen.weight[partners[:40]].sum() / total
    )
    assert faults["Members differ in a household's answer"] == pytest.approx(
        unseen.weight[partners[40:100]].sum() / total
    )


def test_a_blank_total_is_no_wrong_one(real, unseen):
    def with_total(people, off=0):
        total = people.groupby("household").benefits.transform("sum") + off
        return people.assign(total=total.mask(people.household % 7 == 0))

    survey = rs.Survey(with_total(real[0].frame), "weight", "household", numeric="total")
    for off, wrong in ((0, 0), (10, pytest.approx(6 / 7, abs=0.05))):
        found = rs.evaluate(survey, with_total(unseen, off), skip=OTHERS).findings
        assert (
            found.metrics["household_faults"].details["faults"]["total is not the members' sum"]
            == wrong
        )


def test_strangers_under_one_roof_are_seen(real, unseen, score):
    shuffled, partners = unseen.copy(), unseen.role == "partner"
    shuffled.loc[partners, "age"] = np.random.default_rng(0).permutation(unseen.age[partners])
    result = score(shuffled).scores
    assert result["partner_age_tvd"] > 2 * score(unseen).scores["partner_age_tvd"]
    assert result["impossible_household_share"] > 0.05
    scattered = unseen.assign(household=np.random.default_rng(0).permutation(unseen.household))
    summary = rs.evaluate(real[0], scattered, skip=set(OTHERS) - {"impossible"}).summary()
    assert "No, many are impossible" in summary


def test_copied_households_are_seen(real, score):
    result = score(real[0].frame[::-1]).scores
    assert result["household_copy_share"] == 1
    assert result["household_nearer_share"] > 0.7


def test_persons_alone_get_no_household_score(unseen, score):
    result = score(pd.DataFrame(unseen).drop(columns="household"))
    assert "household_size_tvd" not in result.scores
    assert not result.missed
