import datetime
import inspect
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from raysynth.errors import InputError
from raysynth.io.files import write_table
from raysynth.survey.columns import read_given
from raysynth.survey.frames import Frames
from raysynth.survey.survey import Survey, read_survey
from raysynth.survey.variable import NUMBER, Variable

MOMENTS = pd.to_datetime(["2020-03-01 10:30:05", "2020-07-02 00:00:00", None])
TYPES = {
    "int8": pd.Series([1, -2, 3], dtype="int8"),
    "uint64": pd.Series([1, 2**63 + 1, 3], dtype="uint64"),
    "Int16": pd.Series([1, None, 3], dtype="Int16"),
    "float32": pd.Series([0.1, np.nan, 3], dtype="float32"),
    "float64": pd.Series([1 / 3, np.inf, 1e-9]),
    "nullable float": pd.Series([0.5, None, 110110010101.0], dtype="Float64"),
    "arrow": pd.Series([1, None, 3], dtype="int32[pyarrow]"),
    "bool": pd.Series([True, False, True]),
    "boolean": pd.Series([True, None, False], dtype="boolean"),
    "text": pd.Series(["01", "1", "NA"]),
    "string": pd.Series(["a", None, "None"], dtype="string"),
    "object": pd.Series(["a", "b", "1"], dtype=object),
    "mixed": pd.Series([1, "N", 2.5], dtype=object),
    "flags": pd.Series([True, None, False], dtype=object),
    "category": pd.Series(pd.Categorical(["b", None, "a"], ["b", "c", "a"], ordered=True)),
    "numbered category": pd.Series(pd.Categorical([3, 1, 2], [3, 2, 1])),
    "datetime": pd.Series(MOMENTS),
    "zoned": pd.Series(MOMENTS.tz_localize("Europe/Paris")),
    "dates": pd.Series([datetime.date(2020, 3, 1), None, datetime.date(2020, 3, 5)]),
    "times": pd.Series([datetime.time(8, 30), None, datetime.time(9)]),
    "durations": pd.Series(pd.to_timedelta([1, 90, None], unit="m")),
    "periods": pd.Series(pd.period_range("2020Q1", periods=3, freq="Q")),
    "constant date": pd.Series(pd.to_datetime(["2020-03-01"] * 3)),
    "empty": pd.Series([np.nan] * 3),
}


@pytest.fixture
def typed():
    return pd.concat(
        [pd.DataFrame({**TYPES, 7: 1, " odd, name ": 2, "w": 3})] * 5, ignore_index=True
    )


@pytest.mark.parametrize(
    "numeric", [(), ("int8", "Int16", "float32", "nullable float", "mixed", "durations")]
)
def test_columns_come_back_in_their_names_order_and_types(numeric, typed, echo):
    survey = Survey(typed, "w", numeric=numeric)
    pd.testing.assert_frame_equal(echo(survey), typed, check_exact=True)
    pd.testing.assert_frame_equal(survey.frame, typed, check_exact=True)


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".xlsx", ".sav", ".dta", ".xpt"])
def test_every_type_can_be_written_and_read_like_the_survey(ending, typed, tmp_path, cells):
    survey = Survey(typed.drop(columns=" odd, name "), "w")
    write_table([survey.frame], tmp_path / f"out{ending}", survey.schema)
    assert cells(survey.read_like(tmp_path / f"out{ending}")) == cells(survey)


def test_values_that_the_type_cannot_hold_widen_it(typed):
    survey = Survey(typed[["int8", "bool", "category", "w"]], "w", numeric="int8")
    given = {
        "int8": Variable(np.array([NUMBER, 0]), ("",), np.array([300.0, np.nan])),
        "bool": Variable(np.array([0, 1]), ("True", "")),
        "category": Variable(np.array([0, 1]), ("new", "a")),
    }
    rows = Frames(survey.schema).next(given, np.ones(2))
    assert rows.iloc[0].tolist() == [300, True, "new", 1]
    assert rows.iloc[1].isna().tolist() == [True, True, False, False]


def test_integer_weights_keep_their_sum_over_parts(rng):
    frame = pd.DataFrame(
        {"id": [f"P{n}" for n in range(50)], "a": 1, "w": rng.integers(50, 90, 50)}
    )
    survey = Survey(frame, "w")
    weights = np.full(7, survey.population / 49)
    variables = {"a": survey.variables["a"].take(np.arange(7))}
    frames = Frames(survey.schema)
    rows = pd.concat(frames.next(variables, weights) for _ in range(7))
    assert rows["w"].dtype == "int64"
    assert rows["w"].sum() == frame["w"].sum()
    assert rows["id"].tolist() == [str(number) for number in range(1, 50)]


def test_huge_integer_weights_do_not_overflow(echo):
    survey = Survey(pd.DataFrame({"a": [1, 2] * 50, "w": 2**40}), "w")
    assert survey.population**2 == float((100 * 2**40) ** 2) > 2**63
    assert echo(survey)["w"].tolist() == [2**40] * 100


def test_further_weights_are_multiplied_back(rng):
    w = rng.uniform(10, 500, 200)
    ratios = rng.choice([0, 1, 1.5], 200)
    survey = Survey(pd.DataFrame({"a": 1, "w": w, "income_weight": w * ratios}), "w")
    rows = Frames(survey.schema).next(survey.variables, np.full(200, 10.0))
    np.testing.assert_allclose(rows["income_weight"], 10 * ratios)


def test_redrawn_dates_are_coarsened_again(rng):
    born = pd.to_datetime(rng.integers(-9_000, 9_000, 99), unit="D")
    survey = Survey(pd.DataFrame({"x": born, "w": 1.0}), "w")
    drawn = replace(survey.variables["x"], numbers=np.arange(99.0))
    assert set(Frames(survey.schema).next({"x": drawn}, survey.weights)["x"]) == {
        pd.Timestamp("1970-07-01")
    }


def test_another_tools_file_is_read_like_the_survey(tmp_path):
    frame = pd.DataFrame({"id": [1, 2], "a": ["01", "02"], "b": ["1", "01"], "c": [True, False]})
    survey = Survey(frame.assign(d=[1, None], w=5.0), "w")
    (tmp_path / "other.csv").write_text('"",D,c,b,a\n1,1.0,TRUE,1.0,2\n2,NA,FALSE,01,1.0\n')
    other = survey.read_like(tmp_path / "other.csv")
    found = {name: [v.labels[code] for code in v.codes] for name, v in other.variables.items()}
    assert found == {"a": ["02", "01"], "b": ["1.0", "01"], "c": ["True", "False"], "d": ["1", ""]}
    assert other.weights.tolist() == [5, 5]
    with pytest.raises(InputError, match="lacks the survey's d"):
        survey.read_like(frame)


def test_given_columns_are_read_under_the_schema(people):
    schema = Survey(people, "w").schema
    given = pd.DataFrame({"AREA": [1, 10], "seen": ["13/01/1970", None], "w": "any"})
    variables, _ = read_given(given, schema, {"area": ["01", "10"]})
    assert list(variables) == ["area", "seen"]
    assert variables["area"].labels == ("01", "10")
    assert variables["seen"].numbers[0] == 12
    with pytest.raises(InputError, match="'colour' is not a column of the survey"):
        read_given(given.assign(colour=1), schema)


def test_a_split_keeps_households_whole_and_the_population(rng):
    frame = pd.DataFrame(
        {"a": np.arange(300) // 6, "b": np.arange(300) % 2, "x": np.arange(300) % 7}
    )
    survey = Survey(frame.assign(w=rng.uniform(1, 9, 300)), "w", ["a", "b"])
    parts = pickle.loads(pickle.dumps(survey.split(0.3, seed=1)))
    keys = [set(zip(part.frame["a"], part.frame["b"], strict=True)) for part in parts]
    assert [len(one) for one in keys] == [70, 30]
    assert not keys[0] & keys[1]
    assert [part.population for part in parts] == pytest.approx([survey.population] * 2)


def test_rows_without_a_household_key_stand_alone():
    survey = Survey(pd.DataFrame({"k": [7, None, 7, None], "a": 1, "w": 1}), "w", "k")
    assert survey.households.tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"weight": None}, "name the column of sampling weights"),
        ({"drop": "incom"}, "no column 'incom', which was named as drop; did you mean 'income'"),
        ({"numeric": "area", "drop": "AREA"}, "'area' is named both as numeric and as drop"),
        ({"numeric": "town"}, "'town' is named as numeric, but"),
        ({"drop": ["area", "town", "seen", "income"]}, "no column is left"),
        ({"reading": {"separator": ";"}}, "unknown setting 'separator'; the valid ones are"),
    ],
)
def test_bad_declarations_are_named(named, message, people):
    with pytest.raises(InputError, match=message):
        Survey(people, **{"weight": "w", **named})


def test_survey_documents_every_argument_and_read_survey_has_the_same():
    own, other = (list(inspect.signature(f).parameters.values()) for f in (Survey, read_survey))
    assert own[1:] == other[1:]
    assert all(f" {parameter.name}: " in Survey.__doc__ for parameter in own)
