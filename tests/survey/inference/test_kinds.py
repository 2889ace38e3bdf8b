import numpy as np
import pandas as pd
import pytest

from raysynth.survey.schema_file import write_schema
from raysynth.survey.simulated import draw_sample, simulate_population
from raysynth.survey.survey import Survey

ROWS = 3_000


def codes(rng, count, low, high, skew=1.0):
    chances = rng.dirichlet(np.full(count, skew))
    return rng.choice(rng.choice(np.arange(low, high), count, replace=False), ROWS, p=chances)


COLUMNS = {
    "500 occupations": ("categorical", lambda r: codes(r, 500, 1_000, 10_000)),
    "evenly used codes with gaps": ("categorical", lambda r: codes(r, 500, 1_000, 10_000, 99)),
    "codes without gaps": ("categorical", lambda r: r.integers(1, 301, ROWS)),
    "a few codes with gaps": ("categorical", lambda r: codes(r, 40, 10, 100)),
    "codes in tens": ("categorical", lambda r: 10 * codes(r, 200, 100, 1_000)),
    "codes with decimals": ("categorical", lambda r: codes(r, 150, 1_000, 9_900, 0.5) / 100),
    "padded codes": ("categorical", lambda r: np.char.mod("%03d", r.integers(0, 200, ROWS))),
    "lettered codes": ("categorical", lambda r: np.char.mod("C%d", codes(r, 200, 100, 999))),
    "a scale": ("categorical", lambda r: r.integers(0, 11, ROWS)),
    "age": ("numeric", lambda r: r.integers(0, 90, ROWS)),
    "a count": ("numeric", lambda r: r.negative_binomial(1, 0.1, ROWS)),
    "trips, mostly there and back": (
        "numeric",
        lambda r: np.append(
            2 * r.geometric(0.55, ROWS - 2)
            + (r.random(ROWS - 2) < 0.2)
            - (r.random(ROWS - 2) < 0.1),
            [24, 36],
        ),
    ),
    "year": ("numeric", lambda r: 2_020 - r.poisson(40, ROWS)),
    "rounded income": ("numeric", lambda r: np.round(r.lognormal(8, 1, ROWS), -2)),
    "income": ("numeric", lambda r: np.round(r.lognormal(7, 0.6, ROWS))),
    "rounded earnings and exact pensions": (
        "numeric",
        lambda r: np.round(
            np.where(r.random(ROWS) < 0.7, 10, 1) * r.lognormal(5.5, 0.4, ROWS).round()
        ),
    ),
    "codes with a long tail": (
        "categorical",
        lambda r: r.choice(np.unique(r.lognormal(7, 1, 400).astype(int)), ROWS),
    ),
    "all-distinct income": ("numeric", lambda r: r.choice(90_000, ROWS, replace=False) + 10_000),
    "sorted income": ("numeric", lambda r: np.sort(r.choice(900_000, ROWS, replace=False))),
    "height": ("numeric", lambda r: np.round(r.normal(1.7, 0.1, ROWS), 2)),
    "area codes with four rows each": (
        "categorical",
        lambda r: np.char.mod("Z%03d", r.integers(0, 750, ROWS)),
    ),
    "row number": ("identifier", lambda r: r.permutation(ROWS) + 1),
    "national number": ("identifier", lambda r: r.integers(10**10, 10**11, ROWS)),
    "token": ("identifier", lambda r: np.char.mod("P-%x", r.integers(0, 2**40, ROWS))),
    "time of day": (
        "categorical",
        lambda r: [f"{m // 60}:{m % 60:02}" for m in r.integers(0, 900, ROWS)],
    ),
    "comment": ("drop", lambda r: np.char.mod("lives at %d High St", r.integers(0, 4_000, ROWS))),
}


def infer(rng, **columns):
    frame = pd.DataFrame({"sex": 1, **columns})
    if "w" not in frame:
        frame["w"] = rng.uniform(50, 500, len(frame))
    return Survey(frame, "w")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", COLUMNS)
def test_a_column_is_known_by_its_values_alone(case, seed):
    rng = np.random.default_rng(seed)
    kind, draw = COLUMNS[case]
    column = infer(rng, x=draw(rng)).schema.columns["x"]
    assert column.kind == kind, column.reason


@pytest.mark.parametrize(
    ("low", "high", "planted", "special"),
    [
        (0, 5_000, [-9, -8, 9_999], ("-9", "-8", "9999")),
        (0, 50_000, [9_999], ("9999",)),
        (15, 90, [99], ("99",)),
        (0, 100, [], ()),
        (-15, 40, [-999], ("-999",)),
        (-5, 40, [], ()),
        (0, 90, ["N", "NA"], ("N",)),
    ],
)
def test_special_codes_are_found_among_numbers(low, high, planted, special, rng):
    values = [*rng.integers(low, high, ROWS).tolist(), *planted * 200]
    survey = infer(rng, x=values)
    assert survey.schema.columns["x"].special == special
    assert np.isnan(survey.variables["x"].numbers).sum() == 200 * len(planted)


def test_a_stray_word_among_numbers_is_reported(rng):
    survey = infer(rng, x=[*map(str, rng.integers(0, 90, 500)), "about 40"])
    assert survey.schema.columns["x"].kind == "numeric"
    assert any("x (data row 501)" in note for note in survey.notes)


GRIDS = {
    "even": lambda r, n: 2 * r.normal(40, 6, n).round(),
    "threes": lambda r, n: 3 * r.normal(50, 9, n).round(),
    "fours": lambda r, n: 4 * r.normal(19, 3.5, n).round(),
    "odd": lambda r, n: 2 * r.normal(60, 9, n).round() + 1,
    "evenly used threes": lambda r, n: np.append(3 * r.integers(30, 70, n - 1), 300),
    "mostly even": lambda r, n: 2 * r.normal(60, 9, n).round() + (r.random(n) < 0.04),
    "even, and often tens": lambda r, n: in_steps(r.normal(124, 17, n), r.choice([2, 2, 10], n)),
    "pounds, often fives": lambda r, n: in_steps(r.normal(180, 35, n), r.choice([1, 5, 5], n)),
    "inches as cm": lambda r, n: (2.54 * r.normal(67, 4, n).round()).round(),
    "inches as cm, to a decimal": lambda r, n: (2.54 * r.normal(67, 4, n).round()).round(1),
    "inches as metres": lambda r, n: (0.0254 * r.normal(67, 4, n).round()).round(2),
    "glucose": lambda r, n: (0.0555 * r.normal(100, 14, n).round()).round(2),
    "cholesterol": lambda r, n: (0.02586 * r.normal(195, 35, n).round()).round(2),
    "cholesterol, to three decimals": lambda r, n: (0.02586 * r.poisson(195, n)).round(3),
    "miles as km": lambda r, n: (1.609 * r.normal(90, 12, n).round()).round(),
    "heaped pounds as kg": lambda r, n: (
        0.4536 * in_steps(r.normal(180, 30, n), r.choice([1, 5], n))
    ).round(1),
}


def in_steps(values, step):
    return step * np.round(values / step)


@pytest.mark.parametrize("rows", [800, 15_000])
@pytest.mark.parametrize("case", GRIDS)
def test_numbers_on_a_grid_are_numbers(case, rows, rng):
    column = infer(rng, x=GRIDS[case](rng, rows)).schema.columns["x"]
    assert column.kind == "numeric", column.reason


def test_codes_on_a_grid_are_codes(rng):
    survey = infer(
        rng,
        odd=2 * rng.choice(60, ROWS, p=rng.dirichlet(np.full(60, 0.7))) + 1,
        nested=100 * rng.choice(8, ROWS, p=np.arange(1, 9) / 36) + rng.integers(111, 124, ROWS),
        area=rng.integers(1, 751, ROWS),
    )
    assert survey.schema.names("categorical") == ["sex", "odd", "nested", "area"]


@pytest.fixture(scope="module")
def sample():
    frame = draw_sample(simulate_population(8_000), 1_000)
    return frame.rename(columns={"household": "k", "weight": "w"})


def test_an_unnamed_household_key_is_used(sample):
    survey = Survey(sample, "w")
    assert survey.schema.names("household") == ["k"]
    assert survey.schema.names("numeric") == ["age", "hours", "earnings", "benefits", "income"]
    assert survey.households.tolist() == pd.factorize(sample["k"])[0].tolist()


def test_a_doubtful_household_key_is_suggested_and_not_released(sample, rng, echo):
    frame = sample.assign(k="H" + sample["k"].astype(str), w=rng.uniform(1, 9, len(sample)))
    survey = Survey(frame.sample(frac=1, random_state=0), "w")
    assert not survey.schema.names("household")
    assert any("--household: k" in note for note in survey.notes)
    assert not set(echo(survey)["k"]) & set(frame["k"])


@pytest.mark.parametrize(
    ("name", "kind"),
    [("HHID", "household"), ("id_hogar", "household"), ("hh_assets", "numeric"), ("h", "numeric")],
)
def test_a_name_tells_a_key_from_a_measure(name, kind, sample, rng):
    values = rng.integers(1, 10**6, sample["k"].max() + 1)[sample["k"]]
    survey = Survey(sample.drop(columns="k").assign(**{name: values}), "w")
    assert survey.schema.columns[name].kind == kind


def test_further_weights_follow_the_main_weight(rng):
    w = np.round(rng.lognormal(4.3, 0.5, ROWS))
    second = np.round(w * rng.choice([0, 1.2, 1.3], ROWS, p=[0.2, 0.4, 0.4]))
    survey = infer(rng, w=w, z=second, body_weight=np.round(rng.normal(75, 12, ROWS), 1))
    assert survey.schema.names("further_weight") == ["z"]
    np.testing.assert_allclose(survey.variables["z"].numbers, second / w, atol=1e-4)


def test_the_design_is_found_and_not_released(rng, echo):
    clusters = np.arange(ROWS) // 15
    w = rng.uniform(50, 500, 200)[clusters]
    factors = rng.poisson(1, (ROWS, 30))
    replicates = {f"r{place}": w * factors[:, place] for place in range(30)}
    answers = {f"q{place}": rng.integers(1, 6, ROWS) for place in range(12)}
    survey = infer(rng, w=w, stratum=clusters // 2, psu=clusters % 2, **replicates, **answers)
    assert list(echo(survey)) == ["sex", "w", "stratum", *answers]
    assert survey.design.clusters.tolist() == clusters.tolist()
    np.testing.assert_allclose(survey.design.replicates, factors)
    rest, held = survey.split(0.25, seed=0)
    assert not set(rest.design.clusters) & set(held.design.clusters)
    assert len(held) == ROWS / 4


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%Y%m%d", None])
def test_a_date_of_birth_keeps_only_its_year(spelling, rng, echo):
    born = pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(0, 25_000, 500), unit="D")
    back = echo(infer(rng, x=born.strftime(spelling) if spelling else born))["x"]
    back = pd.to_datetime(back, format=spelling)
    assert back.dt.year.tolist() == born.year.tolist()
    assert set(back.dt.strftime("%m-%d")) == {"07-01"}


def test_births_in_other_forms_are_not_passed_through(rng):
    recent = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 500), unit="D")
    serial, day = rng.integers(15_000, 40_000, 500), rng.integers(1, 32, 500)
    columns = infer(rng, dob=recent, birth_date=serial, day_of_birth=day).schema.columns
    assert columns["dob"].precision == "year"
    assert columns["birth_date"].kind == columns["day_of_birth"].kind == "drop"


def test_placeholder_dates_are_special_codes(rng, echo):
    texts = [f"{day}/03/2020" for day in range(10, 30)] + ["01/01/1900", "unknown"] * 5
    survey = infer(rng, x=texts)
    assert survey.variables["x"].labels == ("1900-01-01", "unknown")
    assert echo(survey)["x"].tolist() == texts


def test_replicates_may_be_negative(rng, echo):
    w = np.round(rng.lognormal(4, 0.6, ROWS))
    factors = rng.choice([-0.1, 0.3, 1, 1.7], (12, ROWS), p=[0.01, 0.33, 0.33, 0.33])
    factors[::2] = np.abs(factors[::2])
    survey = infer(rng, w=w, **{f"r{place}": w * one for place, one in enumerate(factors)})
    assert list(echo(survey)) == ["sex", "w"]
    np.testing.assert_allclose(survey.design.replicates, factors.T)


@pytest.mark.parametrize("code", [-9, "N"])
def test_a_further_weight_keeps_its_codes_apart(code, rng):
    w = np.round(rng.lognormal(4, 0.6, ROWS))
    second = [code if row % 3 == 0 else 1.5 * one for row, one in enumerate(w)]
    variable = infer(rng, w=w, z=second).variables["z"]
    assert variable.labels == (str(code),)
    np.testing.assert_array_equal(variable.numbers, np.resize([np.nan, 1.5, 1.5], ROWS))


@pytest.mark.parametrize("filler", ["", "NA", "-9", "Not applicable"])
def test_free_text_is_found_whatever_fills_its_blanks(filler, rng):
    comments = [f"lives at {row} High St" if row % 20 == 0 else filler for row in range(ROWS)]
    countries = [f"Land {row % 1_200}" if row % 20 == 0 else "Born here" for row in range(ROWS)]
    seldom = [comment if row < 120 else filler for row, comment in enumerate(comments)]
    columns = infer(rng, x=comments, y=countries, z=seldom).schema.columns
    assert [columns[name].kind for name in "xyz"] == ["drop", "categorical", "drop"]


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_identifiers_that_some_rows_lack_are_no_amounts(share, rng):
    lacking = rng.random(ROWS) < share
    survey = infer(
        rng,
        spouse_id=np.where(lacking, -1, rng.permutation(ROWS) + 100_000),
        x=np.where(lacking, -9, rng.integers(6 * 10**8, 7 * 10**8, ROWS)),
        pay=np.where(lacking, -9, rng.lognormal(17, 1, ROWS).astype(int)),
    )
    assert survey.schema.names("drop") == ["spouse_id", "x"]
    assert survey.schema.names("numeric") == ["pay"]


def test_the_finer_parts_of_an_address_are_a_cluster(rng, echo, tmp_path):
    areas = pd.DataFrame({"town": rng.integers(1, 60, 300)})
    areas["zone"] = (areas.town * 7 + rng.integers(0, 4, 300)) % 90
    areas["block"] = rng.geometric(0.08, 300)
    areas = areas.drop_duplicates().sort_values(list(areas))
    areas["w"] = rng.uniform(50, 500, len(areas))
    frame = areas.loc[areas.index.repeat(10)].assign(sex=lambda f: rng.choice(["F", "M"], len(f)))
    survey = Survey(frame, "w")
    assert list(echo(survey)) == ["town", "w", "sex"]
    write_schema(survey.shareable_schema(), tmp_path / "schema.toml")
    for one in (survey, Survey(frame, schema=tmp_path / "schema.toml")):
        assert one.design.clusters.tolist() == np.repeat(np.arange(len(areas)), 10).tolist()

    by_town = frame.assign(w=rng.uniform(50, 500, 60)[frame.town])
    cells = pd.MultiIndex.from_product([range(8), range(40)], names=["region", "age"]).to_frame()
    cells = cells.assign(w=rng.uniform(50, 500, len(cells)))
    unsorted = areas.sample(frac=1, random_state=0).sort_values("town", kind="stable")
    for other in (by_town, *(one.loc[one.index.repeat(10)] for one in (cells, unsorted))):
        assert not Survey(other, "w").schema.names("cluster")
    assert Survey(frame, "w", drop="town").schema.names("cluster") == ["zone", "block"]


@pytest.mark.parametrize(("clusters_a_town", "whole"), [(1, False), (10, True)])
def test_clusters_are_held_out_whole_unless_answers_single_them_out(rng, clusters_a_town, whole):
    clusters = np.arange(ROWS) // 15
    towns = np.char.mod("T%d", clusters // clusters_a_town)
    frame = pd.DataFrame({"psu": clusters, "town": towns, "age": rng.integers(0, 90, ROWS), "w": 1})
    rest, held = Survey(frame, "w", categorical="town").split(0.2, 0)
    assert set(rest.design.clusters).isdisjoint(held.design.clusters) == whole


def test_clusters_with_blanks_or_names_are_not_released(rng, echo):
    places = np.arange(ROWS) // 20
    survey = infer(
        rng,
        psu=np.where(places < 20, np.nan, places),
        cluster=np.char.mod("Village no %d", places),
        ea_id=7 * places,
    )
    assert list(echo(survey)) == ["sex", "w"]


@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%d%b%Y:%H:%M:%S", "%m.%d.%Y"])
def test_births_are_read_in_their_own_year(spelling, rng):
    born = pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(0, 28_000, 500), unit="D")
    days = infer(rng, x=born.strftime(spelling)).variables["x"].numbers
    assert pd.to_datetime(days, unit="D").year.tolist() == born.year.tolist()


def test_months_are_dates_and_school_years_are_codes(rng, echo):
    months = rng.choice(pd.date_range("1960", periods=700, freq="MS").strftime("%Y-%m"), ROWS)
    survey = infer(rng, x=months, y=rng.choice(["2009-10", "2010-11", "2011-12"], ROWS))
    assert survey.schema.names("date") == ["x"]
    assert echo(survey)["x"].tolist() == months.tolist()


def test_an_impossible_date_is_reported(rng):
    survey = infer(rng, x=[f"{day}/02/2021" for day in range(10, 30)])
    assert any("x (data row 20)" in note for note in survey.notes)
