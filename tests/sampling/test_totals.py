"""Populations that meet a census, counted again with pandas."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysynth as rs
from benchmarks.zoned import census, regions_of, set_against, with_zones
from raysynth.calibration.balancing import Balance
from raysynth.cli.main import main


def table(*lines):
    return pd.DataFrame([{"unit": unit, "count": count, **more} for unit, count, more in lines])


@pytest.fixture(scope="module")
def truth(population):
    return with_zones(population[population.household <= 6_000], 24)


@pytest.fixture(scope="module")
def people(labour_model, truth):
    return labour_model.sample(seed=0, totals=census(truth), zones=regions_of(truth))


def test_household_totals_are_exact_and_person_totals_near(people, truth):
    lines = set_against(census(truth), people)
    off = (lines.reached - lines["count"]).abs()
    assert not off[lines.unit == "household"].any()
    assert off.sum() < 0.005 * lines["count"][lines.unit == "person"].sum()
    assert set(people.weight) == {1}
    assert (people.groupby("household").role.first() == "head").all()
    assert set(regions_of(people).itertuples(False)) == set(regions_of(truth).itertuples(False))


def test_zones_that_want_one_sort_of_household_leave_some_for_the_last(labour_model):
    def zone(name, alone, renting):
        lines = [({}, 300), ({"household_size": 1}, alone), ({"tenure": "rented"}, renting)]
        return [("household", count, {"zone": name, **more}) for more, count in lines]

    lines = [line for name in range(12) for line in zone(name, 290, 290)]
    labour_model.sample(seed=0, totals=table(*lines, *zone(99, 200, 200)))
    assert labour_model.misses.empty


def test_a_region_keeps_its_own_relations(people, truth):
    for region in ("01", "03"):
        means = [
            one[(one.region == region) & (one.earnings > 0)].earnings.mean()
            for one in (people, truth)
        ]
        assert means[0] == pytest.approx(means[1], rel=0.08)


def test_empty_tiny_and_contradicting_zones_get_the_closest_fit(labour_model):
    totals = table(
        ("household", 0, {"zone": "empty"}),
        ("household", 1, {"zone": "farm"}),
        ("person", 4, {"zone": "farm"}),
        ("person", 2, {"zone": "farm", "age": "<15"}),
        ("household", 10, {"zone": "odd"}),
        ("person", 6, {"zone": "odd"}),
    )
    people = labour_model.sample(seed=0, totals=totals)
    assert people.groupby("zone").household.nunique().to_dict() == {"farm": 1, "odd": 10}
    assert people.groupby("zone").size().to_dict() == {"farm": 4, "odd": 10}
    assert (people[people.zone == "farm"].age < 15).sum() == 2
    missed = labour_model.misses[["zone", "unit", "count", "reached", "miss"]]
    assert missed.to_numpy().tolist() == [["odd", "person", 6, 10, 4]]


@pytest.mark.parametrize("persons", [3_200, 5_000])
def test_a_person_total_gives_way_to_household_totals(labour_model, persons):
    sizes = [("household", count, {"household_size": n}) for n, count in enumerate((4, 3, 3), 1)]
    lines = [(unit, 100 * n, more) for unit, n, more in [("household", 10, {}), *sizes]]
    totals = table(*lines, ("person", persons, {}))
    people = labour_model.sample(seed=0, totals=totals)
    assert people.groupby("household").size().value_counts().to_dict() == {1: 400, 2: 300, 3: 300}


def test_the_number_of_households_comes_first(labour_model):
    totals = table(
        *[("household", count, {"zone": count}) for count in (0, 2_000)],
        *[("household", 5_000, {"zone": zone, "tenure": "Rented"}) for zone in (0, 2_000)],
    )
    people = labour_model.sample(seed=0, totals=totals)
    assert people.groupby("zone").household.nunique().to_dict() == {2_000: 2_000}


def test_a_region_among_the_totals_places_its_zone(labour_model):
    lines = [(1, "01", 50), (2, "05", 50), (3, "abroad", 0)]
    totals = table(*[("household", n, {"zone": zone, "region": code}) for zone, code, n in lines])
    homes = labour_model.split(labour_model.sample(seed=0, totals=totals))[0]
    assert homes.groupby(["zone", "region"]).size().to_dict() == {(1, "01"): 50, (2, "05"): 50}


def test_codes_that_no_total_reaches_are_named_or_left_out(population):
    sample = population[population.household <= 1_500].assign(weight=1.0, zone="old")
    sample["cars"] = np.array([0, 1, 2, 3, 99])[sample.household % 5]
    survey = rs.Survey(sample, "weight", "household", drop="zone")
    model = rs.Synthesizer("trees", seed=0).fit(survey)
    totals = table(
        ("household", 100, {}),
        ("household", 60, {"cars": "2+"}),
        ("person", 30, {"education": "university|vocatonal"}),
        ("person", 20, {"earnings": "3000+"}),
    ).assign(zone=7)
    homes = model.split(model.sample(seed=0, totals=totals))[0]
    assert (homes.cars.isin([2, 3]).sum(), set(homes.zone)) == (60, {7})
    assert "Nobody in the model has education = vocatonal." in model.notes
    assert "No band of earnings holds the special code -9." in model.notes


def test_a_zone_of_an_unusual_kind_is_met(labour_model):
    totals = table(("household", 900, {}), ("person", 900, {}), ("person", 900, {"age": "80+"}))
    people = labour_model.sample(seed=0, totals=totals)
    assert (len(people), people.household.nunique(), people.age.min()) == (900, 900, 80)


@pytest.mark.parametrize(
    ("band", "meant"),
    [
        ("15-64", "15 <= age <= 64"),
        ("15 to under 65", "15 <= age < 65"),
        ("65+", "age >= 65"),
        ("<15|>64", "age < 15 or age > 64"),
        (40, "age == 40"),
    ],
)
def test_bands_count_what_they_say(labour_model, band, meant):
    totals = table(("person", 100, {}), ("person", 37, {"age": band}))
    people = labour_model.sample(seed=0, totals=totals)
    assert (len(people), len(people.query(meant))) == (100, 37)


def test_persons_alone_meet_person_totals(labour_survey):
    model = rs.Synthesizer("trees", seed=0, unit="person").fit(labour_survey)
    totals = table(("person", 70, {"sex": "F"}), ("person", 5, {"sex": "M"}))
    assert model.sample(seed=0, totals=totals).sex.value_counts().to_dict() == {"F": 70, "M": 5}
    with pytest.raises(rs.InputError, match="persons alone"):
        model.sample(totals=table(("household", 5, {})))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            ("person", 5, {"tenure": "squatted"}),
            "row 1: the model cannot produce tenure = squatted",
        ),
        (("person", 5, {"age": "150+"}), r"cannot produce age = 150\+"),
        (("person", 5, {"age": "0-9", "status": "employed"}), "age = 0-9 with status = employed"),
        (("household", 5, {"age": "0-14"}), "age = 0-14 with a head"),
        (("person", "1,200", {}), "without thousands separators"),
        (("person", 5, {"age": "young"}), "'young' is no number or band"),
        (("person", 5, {"height": "2"}), "height"),
        (("dwelling", 5, {}), "must be household or person"),
        (("person", -5, {}), "the count is no number"),
        (("person", 10**15, {}), "the count is no number"),
    ],
)
def test_a_total_that_cannot_be_met_is_named(labour_model, line, message):
    with pytest.raises(rs.InputError, match=message):
        labour_model.sample(totals=table(line))


@pytest.mark.parametrize(
    ("zones", "message"),
    [
        ({"zone": [2], "region": ["01"]}, "lacks zone 1"),
        ({"zone": [1, 1], "region": ["01", "02"]}, "listed twice"),
        ({"zone": [1], "region": ["77"]}, "cannot produce region = 77"),
        ({"zone": [1], "sex": ["F"]}, "variable of the household"),
        ({"zone": [1], "area": [3]}, "no column of the survey"),
    ],
)
def test_a_bad_table_of_zones_is_named(labour_model, zones, message):
    with pytest.raises(rs.InputError, match=message):
        labour_model.sample(totals=table(("person", 5, {"zone": 1})), zones=pd.DataFrame(zones))


def test_a_spreadsheets_file_gives_what_a_clean_one_does(labour_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labour_model.save("model")
    files = {
        "a": ("zone,unit,sex,count\n7,household,,40\n7,person,F,51\n", "zone,region\n7,02\n"),
        "b": (
            "\ufeffZone;Unit;Sex;Count\r\n7; Households ;;40,0\r\n7;persons;F;51\r\n;;;\r\n",
            "Zone\tRegion\r\n007\t2\r\n",
        ),
    }
    for name, texts in files.items():
        for path, text in zip(("totals.csv", "zones.csv"), texts, strict=True):
            (tmp_path / path).write_text(text, "utf-8", newline="")
        options = ["--totals=totals.csv", "--zones=zones.csv", f"--households={name}-homes.csv"]
        assert main(["sample", "model", *options, "--seed=0", f"--out={name}.csv"]) == 0
    for kind in ("", "-homes"):
        assert (tmp_path / f"a{kind}.csv").read_text() == (tmp_path / f"b{kind}.csv").read_text()
    homes = pd.read_csv("a-homes.csv")
    assert (len(homes), set(homes.zone), set(homes.region)) == (40, {7}, {2})
    assert pd.read_csv("a-misses.csv").empty


@given(st.integers(0, 2**32))
def test_one_or_two_households_are_the_best_that_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    adds = np.column_stack([np.ones(40), rng.integers(0, 4, (40, 2))])
    count, importance = int(rng.integers(1, 3)), np.array([1e6, 1, 1])
    targets = np.array([count, *rng.integers(0, 4 * count, 2)], dtype=float)
    chosen = Balance.of(adds, targets, importance, count).choose(rng)
    errors = [
        importance @ (adds[list(some)].sum(axis=0) - targets) ** 2
        for some in (chosen, *combinations(range(40), count))
    ]
    assert len(set(chosen)) == count
    assert errors[0] <= min(errors) + (count - 1)  # single swaps may stop one short
