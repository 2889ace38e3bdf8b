"""A column's name or look suggests a role, which its values must bear out."""

import numpy as np
import pandas as pd
import pytest

from raysynth.errors import InputError
from raysynth.survey.survey import Survey, read_survey

ROWS = 2_000


@pytest.fixture
def persons(rng):
    """Unrelated persons."""
    return pd.DataFrame(
        {
            "sex": rng.integers(1, 3, ROWS),
            "age": rng.integers(1, 85, ROWS),
            "region": rng.integers(1, 9, ROWS),
            "w": rng.lognormal(5, 0.6, ROWS).round(2),
        }
    )


@pytest.fixture
def homes(rng):
    """Each row's household, from 0."""
    return np.repeat(np.arange(ROWS), rng.integers(1, 6, ROWS))[:ROWS]


@pytest.fixture
def members(persons, homes):
    """The same persons in households, which share a region and a weight."""
    shared = {name: persons[name].to_numpy()[homes] for name in ("region", "w")}
    return persons.assign(**shared)


def kinds(frame, **options):
    return {name: one.kind for name, one in Survey(frame, "w", **options).schema.columns.items()}


@pytest.mark.parametrize("noise", [0, 0.1, 0.3, 0.7])
@pytest.mark.parametrize("scale", [25, 60, 10_000])
@pytest.mark.parametrize("adults", [2, 3])
def test_body_weight_is_no_sampling_weight(noise, scale, adults, persons, rng):
    grown = np.minimum(9 + 3.7 * persons.age, 76)
    kilograms = (grown * rng.lognormal(0, 0.16, ROWS)).round(1)
    w = scale * np.where(persons.age < 17, 1, adults) * rng.lognormal(0, noise, ROWS)
    frame = persons.assign(
        w=w,
        Weight=kilograms,
        wt_lb=(2.2046 * kilograms).round(),
        risk_factor=(persons.age / 40 + rng.random(ROWS)).round(3),
    )
    assert "further_weight" not in kinds(frame).values()


def test_true_further_weights_are_found(persons, rng):
    w, examined = persons.w, rng.random(ROWS) < 0.3
    adjustment = rng.lognormal(0, 0.2, ROWS) * (1 + persons.age / 150)
    adjustment /= adjustment.mean()
    further = {
        "a": w / w.mean(),
        "b": examined * w * adjustment / 0.3,
        "c": np.where(examined, w * adjustment, np.nan),
        "diary_weight": w * rng.lognormal(0, 0.5, ROWS) * 365,
        "base_weight": w / adjustment,
        "norm_wt": (scaled := w * rng.lognormal(0, 0.6, ROWS)) / scaled.mean(),
    }
    assert Survey(persons.assign(**further), "w").schema.names("further_weight") == list(further)


def test_a_name_alone_makes_no_part_of_the_design(members, homes, rng):
    frame = members.assign(
        hh_id=homes,
        cluster_headache_hours=rng.negative_binomial(2, 0.15, ROWS),
        social_stratum=rng.integers(1, 6, ROWS),
        birthday_spending=rng.lognormal(6, 0.8, ROWS).round(-2),
        id_theft_loss=rng.lognormal(10, 1.2, ROWS).round(-3),
        **{f"assay_replicate{n}": rng.normal(40, 5, ROWS).round(2) for n in range(8)},
    )
    found = kinds(frame)
    assert found.pop("social_stratum") == "categorical"
    assert {found[name] for name in list(found)[5:]} == {"numeric"}


@pytest.mark.parametrize("name", ["case", "hh_id"])
@pytest.mark.parametrize("sorted_by_region", [False, True])
def test_groups_that_share_nothing_are_no_households(name, sorted_by_region, persons, rng):
    frame = persons.sort_values("region") if sorted_by_region else persons
    survey = Survey(frame.assign(**{name: np.sort(rng.integers(1, 2_500, ROWS))}), "w")
    assert survey.schema.columns[name].kind == "identifier"
    assert len(set(survey.households)) == ROWS


@pytest.mark.parametrize("shared", ["region", "w", "member"])
def test_any_one_thing_in_common_bears_out_a_household_key(shared, persons, members, homes):
    members["member"] = members.groupby(homes).cumcount() + 1
    assert kinds(persons.assign(k=homes, **{shared: members[shared]}))["k"] == "household"


def test_a_dwellings_households_are_told_apart(members, homes, rng):
    second = rng.random(homes.max() + 1) < 0.1
    frame = members.assign(hh_no=1 + second[homes], flat=10**8 + np.cumsum(~second)[homes])
    assert Survey(frame, "w").schema.names("household") == ["hh_no", "flat"]


def test_small_areas_are_codes_and_household_tokens_are_not(persons, members, homes, rng):
    areas = rng.integers(0, 500, ROWS)
    nested = persons.assign(area_id=np.char.mod("A%04d", areas), region=areas // 70)
    assert kinds(nested)["area_id"] == kinds(nested.sort_values("area_id"))["area_id"]
    assert kinds(nested)["area_id"] == "categorical"
    short, long = np.char.mod("H%04d", homes), np.char.mod("%012x", homes * 7_919**2 + 10 * 16**11)
    for frame in (
        persons.assign(k=short),
        persons.assign(k=long).sample(frac=1, random_state=0),
        persons.assign(k=short, region=members.region).sample(frac=1, random_state=0),
    ):
        assert kinds(frame)["k"] == "identifier"


def test_1e05_is_100000(members, homes, rng, tmp_path, cells):
    frame = members.assign(
        id=np.arange(ROWS) + 99_000,
        hh=homes + 199_900,
        psu=1_000 * (homes // 20 + 90),
        job=rng.choice([100_000, 110_001, 12_000_000], ROWS),
    )
    households = frame[["hh"]].drop_duplicates().assign(rooms=lambda f: f.hh % 4)
    spellings = {100_000: "1e+05", 200_000: "2e+05", 12_000_000: "1.2e+07"}
    for name, table in {"clean": frame, "r": frame.astype(object).replace(spellings)}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    for options in ({}, {"household": "hh", "household_file": households}):
        clean, spelled = (read_survey(tmp_path / f, "w", **options) for f in ("clean.csv", "r.csv"))
        assert spelled.schema == clean.schema
        assert cells(spelled) == cells(clean)
        assert spelled.fingerprint == clean.fingerprint
        assert spelled.schema.names("identifier", "household", "cluster") == ["id", "hh", "psu"]


@pytest.mark.parametrize("declared", [False, True])
def test_a_cluster_under_another_name_is_withheld(declared, members, homes, rng, tmp_path, echo):
    place = rng.integers(0, 60, ROWS)[homes]
    proxies = {
        "code": 300 + rng.permutation(90)[place],
        "village": np.char.mod("V%d", place),
        "latitude": rng.uniform(40, 50, 60).round(4)[place],
        "segment": 3 * rng.permutation(200)[2 * place + homes % 2],
        "team": np.where(rng.random(ROWS) < 0.05, rng.integers(0, 60, ROWS), place) + 100,
        "urban_block": np.where(place < 25, place + 200, np.nan),
    }
    answers = {"town": place // 4, "income": rng.lognormal(9, 1, ROWS).round()[homes]}
    (tmp_path / "schema.toml").write_text('columns.site.kind = "cluster"' * declared)
    frame = members.assign(**proxies, **answers, **{"site" if declared else "psu": place})
    for key in ({}, {"hh_id": homes}):
        survey = Survey(frame.assign(**key), "w", schema=tmp_path / "schema.toml")
        assert list(echo(survey)) == [*members, *answers]
        assert len(set(survey.design.clusters)) == 60
    assert (
        kinds(frame, schema=tmp_path / "schema.toml", categorical="code")["code"] == "categorical"
    )


def test_strata_of_one_or_two_clusters_are_released(persons, rng, echo):
    strata = rng.integers(0, 40, ROWS)
    psu = np.where(strata < 25, 1, rng.integers(1, 3, ROWS))
    frame = persons.assign(stratum=strata, psu=psu, region=strata // 5, unit=2 * strata + psu)
    assert list(echo(Survey(frame, "w"))) == [*persons, "stratum"]


def test_a_key_under_another_name_is_not_released(members, homes, rng):
    frame = members.assign(
        home=homes,
        row=np.arange(ROWS),
        token=np.char.mod("T%d", rng.permutation(ROWS)[homes]),
        shuffled=rng.permutation(homes.max() + 1)[homes],
        joined=100 * homes + members.groupby(homes).cumcount(),
        scaled=37 * np.arange(ROWS)[::-1] + 11,
        income=rng.lognormal(9, 1, ROWS).round()[homes],
    )
    survey = Survey(frame, "w", "home")
    assert survey.schema.names("identifier") == ["row", "token", "shuffled", "joined", "scaled"]
    assert list(survey.variables) == ["sex", "age", "region", "income"]


def repeated(persons, rng, copies):
    """400 respondents, each in several adjacent rows. A third have another wealth in each."""
    frame = persons[:400].assign(family=np.arange(1, 401), wealth=rng.lognormal(11, 1, 400))
    frame = frame.loc[frame.index.repeat(copies)].reset_index(drop=True)
    imputed = rng.lognormal(0, 0.3, len(frame)) ** (frame.family % 3 == 0)
    return frame.assign(wealth=(frame.wealth * imputed).round(), n=frame.index % copies + 1)


LAYOUTS = {
    "adjacent": lambda f: f,
    "adjacent, without keys": lambda f: f.drop(columns=["n", "family"]),
    "stacked, without keys": lambda f: f.sort_values(["n", "family"]).drop(columns=["n", "family"]),
    "stacked": lambda f: f.sort_values(["n", "family"]).rename(columns={"n": "implicate"}),
    "shuffled": lambda f: f.sample(frac=1, random_state=0).drop(columns="n"),
    "shuffled, with a joint id": lambda f: (
        f.assign(y1=10 * f.family + f.n)
        .drop(columns=["n", "family"])
        .sample(frac=1, random_state=0)
    ),
    "in households": lambda f: f.assign(family=f.family // 3).sort_values(
        ["family", "n"], kind="stable"
    ),
}


@pytest.mark.parametrize("copies", [3, 5])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_imputed_copies_are_refused(layout, copies, persons, rng):
    with pytest.raises(InputError, match=f"{copies} imputed copies .* Keep one copy"):
        Survey(LAYOUTS[layout](repeated(persons, rng, copies)), "w")


def test_panels_and_households_of_one_size_are_no_imputed_copies(persons, rng):
    five, two = repeated(persons, rng, 5), repeated(persons, rng, 2)
    housing = {f"h{n}": rng.integers(0, 4, 401)[two.family] for n in range(30)}
    for frame in (
        five.rename(columns={"n": "wave"}),
        five.assign(age=five.age + five.n),
        five.assign(age=five.age + five.n).drop(columns="n"),
        five.assign(sex=persons.sex, age=persons.age),
        two.assign(**housing, sex=two.n, age=persons.age),
    ):
        assert Survey(frame, "w").schema.names("household") == ["family"]


def test_the_summary_names_every_column(persons, rng):
    jobs = rng.choice(rng.choice(9_000, 40) + 1_000, ROWS)
    notes = Survey(persons.assign(job=jobs), "w").notes
    assert notes[1:] == [
        "Numeric: age.",
        "Categorical: sex, region and job.",
        "Many numbers, taken for codes (name any amounts with --numeric): job.",
    ]
    wide = {f"x{n}": rng.random(200) if n < 100 else rng.integers(1, 4, 200) for n in range(300)}
    assert Survey(persons[:200].join(pd.DataFrame(wide)), "w").notes[1:] == [
        "Numeric: 101 columns, age and x0 to x99.",
        "Categorical: the other 202 columns.",
    ]
