"""Whole households, against the simulated population that the sample came from."""

import numpy as np
import pandas as pd
import pytest

import raysynth as rs
from raysynth.cli.main import main
from raysynth.disclosure.policy import Policy
from raysynth.groups.pointers import find_pointers
from raysynth.survey.simulated import NUMERIC, draw_sample


def with_totals(people):
    homes = people.groupby("household")
    return people.assign(
        person=homes.cumcount() + 1,
        members=homes.age.transform("size"),
        children=(people.age < 15).groupby(people.household).transform("sum"),
        all_benefits=homes.benefits.transform("sum"),
    )


def couples(people):
    heads, partners = (people[people.role == role] for role in ("head", "partner"))
    return heads.merge(partners, on="household", suffixes=("", "_partner"))


def share(people, flags):
    return np.average(flags, weights=people.get("weight"))


@pytest.fixture(scope="module")
def sample(population):
    return with_totals(draw_sample(population))


@pytest.fixture(scope="module")
def model(sample):
    survey = rs.Survey(sample, "weight", "household", numeric=[*NUMERIC, "all_benefits"])
    return rs.Synthesizer(seed=0).fit(survey)


@pytest.fixture(scope="module")
def rows(model):
    return model.sample(30_000, seed=1)


def test_every_household_is_whole(rows, sample):
    assert (len(rows), list(rows)) == (30_000, list(sample))
    homes = rows.groupby("household")
    assert list(homes.groups) == list(range(1, homes.ngroups + 1))
    assert (homes[["region", "tenure", "weight"]].nunique() == 1).all(axis=None)
    assert ((rows.role == "head") == (rows.person == 1)).all()
    pd.testing.assert_frame_equal(with_totals(rows), rows, check_dtype=False)


def test_sizes_and_ties_are_the_populations(rows, population):
    sizes = [one.groupby("household").size().value_counts(True) for one in (rows, population)]
    assert (sizes[0] - sizes[1]).abs().max() < 0.025
    gaps = couples(rows).eval("age_partner - age")
    assert gaps.between(-5, 4).mean() > 0.99
    assert gaps.std() == pytest.approx(couples(population).eval("age_partner - age").std(), rel=0.1)
    older = rows.groupby("household").age.transform("first") - rows.age
    assert older[rows.role == "child"].between(20, 39).mean() > 0.95
    assert older[rows.role == "child"].min() > 15


def test_a_saved_model_draws_the_same_on_any_number_of_threads(model, tmp_path, monkeypatch):
    monkeypatch.setattr("raysynth.sampling.blocks.BLOCK_ROWS", 1_000)
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    model.save(tmp_path / "model")
    again = rs.load(tmp_path / "model").sample(3_000, seed=2)
    pd.testing.assert_frame_equal(again, model.sample(3_000, seed=2, spread=map))
    assert again.groupby("household").person.first().eq(1).all()


@pytest.mark.parametrize("name", ["home_weight", "DB090"])
def test_estimates_hold_under_a_separate_household_weight(population, name):
    sample = draw_sample(population)
    rng = np.random.default_rng(0)
    factors = np.where(sample.sex == "F", 1.5, 0.7) * rng.uniform(0.9, 1.1, len(sample))
    sample = sample.assign(home_weight=sample.weight, weight=(sample.weight * factors).round(3))
    sample["home_weight"] *= np.round(rng.uniform(0.7, 0.8, 60_001), 3)[sample.household]
    survey = rs.Survey(sample.rename(columns={"home_weight": name}), "weight", "household")
    assert survey.notes[0].endswith(f"a household's weight is {name}.")
    rows = rs.Synthesizer("trees", seed=0).fit(survey).sample(20_000, seed=0)
    rows = rows.rename(columns={name: "home_weight"})
    assert (rows.groupby("household").home_weight.nunique() == 1).all()
    assert share(rows, rows.sex == "F") == pytest.approx(share(sample, sample.sex == "F"), abs=0.01)
    real, drawn = (one[one.role == "head"] for one in (sample, rows))
    for part in ("role == 'head'", "tenure == 'rented'", "sex == 'F'"):
        wanted = real.query(part).home_weight.sum()
        assert drawn.query(part).home_weight.sum() == pytest.approx(wanted, rel=0.04)


def test_members_who_refuse_together_leave_as_many_totals_unknown(population):
    sample = draw_sample(population).drop(columns=["earnings", "benefits"])
    sample["income"] = sample.income.clip(0).mask(sample.household % 5 == 0, -9)
    sample["total"] = sample.groupby("household").income.transform("sum").clip(0)
    rows = rs.Synthesizer(seed=0).fit(rs.Survey(sample, "weight", "household")).sample(seed=0)
    assert share(rows, rows.total == 0) == pytest.approx(share(sample, sample.total == 0), abs=0.01)


def test_a_tie_is_not_crowded_out_by_answers_that_the_region_explains(population):
    sample, rng = draw_sample(population), np.random.default_rng(0)
    for n in range(9):  # each is asked in some regions only
        asked = sample.region.isin(rng.choice(sample.region.unique(), 2, replace=False))
        sample[f"local{n}"] = pd.Series(rng.choice(list("abc"), len(sample))).where(asked)
    sample["union"] = np.where(sample.household % 4, "married", "cohabiting")
    sample.loc[sample.role == "child", "union"] = "single"
    survey = rs.Survey(sample, "weight", "household")
    pairs = couples(rs.Synthesizer("trees", seed=0).fit(survey).sample(seed=0))
    assert (pairs.union == pairs.union_partner).mean() > 0.98


def test_a_column_that_names_another_member_names_the_right_one(population):
    sample = draw_sample(population).sort_values(["household", "role", "age"])
    sample["person"] = sample.groupby("household").cumcount() + 1  # children, head, partner
    roles = ("head", "partner")
    numbers = [sample[sample.role == role].set_index("household").person for role in roles[::-1]]
    sample["spouse"] = np.select(
        [sample.role == role for role in roles],
        [sample.household.map(one).fillna(0) for one in numbers],
    ).astype(int)
    survey = rs.Survey(sample, "weight", "household")
    pairs = couples(rs.Synthesizer("trees", seed=0).fit(survey).sample(seed=0))
    mutual = (pairs.spouse == pairs.person_partner) & (pairs.spouse_partner == pairs.person)
    assert mutual.mean() > 0.99
    siblings = (sample.role == "child").groupby(sample.household).transform("sum") - 1
    counted = sample.assign(spouse=siblings.where(sample.role == "child"))
    assert not find_pointers(rs.Survey(counted, "weight", "household"), Policy())


def test_households_need_no_two_members_of_one_generation(population):
    sample = draw_sample(population, 600).query("role != 'partner'")
    rows = rs.Synthesizer("trees", seed=0).fit(rs.Survey(sample, "weight")).sample(seed=0)
    older = rows.groupby("household").age.transform("first") - rows.age
    assert older[rows.role == "child"].min() > 15


def test_a_stray_household_costs_the_others_no_head(population):
    sample = draw_sample(population, 600)
    sample.loc[sample.index[sample.role == "partner"][:3], "role"] = "head"
    rows = rs.Synthesizer(seed=0).fit(rs.Survey(sample, "weight")).sample(10_000, seed=0)
    assert (rows.role == "head").groupby(rows.household).sum().eq(1).all()


def test_a_very_large_household_is_left_out(population):
    sample = draw_sample(population, 600)
    commune = sample[sample.role == "child"].head(16).assign(household=0, region="01", weight=9.0)
    commune = commune.assign(role=["head", *["child"] * 15], tenure="owned")
    survey = rs.Survey(pd.concat([sample, commune]), "weight", "household", numeric=NUMERIC)
    model = rs.Synthesizer("trees", seed=0).fit(survey)
    assert model.sample(20_000, seed=0).groupby("household").size().max() == 5
    assert not any("Left out" in note for note in model.notes)  # that would tell of one household


def test_no_real_household_comes_back_whole():
    """Each member is a common sort of person, and only the household is unique."""
    rng, count = np.random.default_rng(0), 300
    frame = pd.DataFrame({"home": np.repeat(np.arange(count), 4), "w": 1.0})
    frame["kind"] = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), len(frame))
    survey = rs.Survey(frame, "w", "home")
    model = rs.Synthesizer("trees", seed=0).fit(survey)

    def wholes(people):
        return people.sort_values("kind").groupby("home").kind.sum()

    unique = wholes(frame).drop_duplicates(keep=False)
    assert wholes(model.sample(20_000, seed=0)).isin(unique).sum() > 20
    assert not wholes(model.sample(20_000, seed=0, exclude=survey)).isin(unique).any()


@pytest.mark.parametrize(
    ("name", "settings"), [("trees", {"unit": "person"}), ("vae", {"epochs": 1})]
)
def test_persons_alone_have_no_household_identifier(sample, name, settings):
    survey = rs.Survey(sample.head(1_500), "weight", "household")
    model = rs.Synthesizer(name, seed=0, **settings).fit(survey)
    assert set(sample) - set(model.sample(50, seed=0)) == {"household", "person"}
    assert ("cannot draw households" in " ".join(model.notes)) == (name == "vae")
    with pytest.raises(rs.InputError, match="persons alone"):
        model.split(model.sample(50, seed=0))


@pytest.fixture
def two_files(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = ["household", "region", "tenure", "all_benefits"]
    homes = sample.head(3_000).drop_duplicates("household")[own]
    persons = sample[sample.household.isin(homes.household)].drop(columns=own[1:])
    persons.to_csv("persons.csv", index=False)
    homes.assign(household=homes.household.map("{:06}".format))[::-1].to_csv(
        "homes.csv", index=False
    )
    return persons, homes


def test_a_household_file_comes_back_as_its_own(two_files):
    data = ["persons.csv", "--household-file=homes.csv", "--household=household", "--weight=weight"]
    assert main(["fit", *data, "--model=trees", "--seed=0", "--out=model"]) == 0
    exclude = ["--exclude=persons.csv", "--household-file=homes.csv"]
    assert main(["sample", "model", *exclude, "--seed=0", "--out=new.csv"]) == 0
    persons, homes = pd.read_csv("new.csv"), pd.read_csv("new-households.csv")
    assert [list(persons), list(homes)] == [list(one) for one in two_files]
    sums = persons.groupby("household").benefits.sum()
    assert sums.to_dict() == homes.set_index("household").all_benefits.to_dict()
    survey = rs.read_survey("persons.csv", "weight", "household", household_file="homes.csv")
    assert len(survey.read_like("new.csv")) == len(persons)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda homes: homes[1:], "lacks the key of .* persons, the first in data row 1"),
        (lambda homes: pd.concat([homes, homes[:1]]), "repeats a key"),
        (lambda homes: homes.drop(columns="household"), "lacks the key column"),
    ],
)
def test_a_household_file_that_does_not_join_is_refused(two_files, change, message):
    persons, homes = two_files
    with pytest.raises(rs.InputError, match=message):
        rs.Survey(persons, "weight", "household", household_file=change(homes))
