import json
import tomllib

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from raysynth.cli.main import parser
from raysynth.errors import InputError
from raysynth.survey.survey import Survey, read_survey

# Every key of format 1. This text is never edited: files like it must open in all later releases.
FORMAT_1 = """
format = 1
rules = ["if income < 0 then area is missing"]

[reading]
delimiter = ","
decimal = "."
encoding = "utf-8"
header_row = 1
sheet = "Persons"
date_order = "day-first"
catalog = "formats.sas7bcat"

[columns.w]
kind = "weight"

[columns.area]
kind = "household"

[columns.town]
label = "Town"
missing = ["NA"]
value_labels.NA = "Not asked"

[columns.seen]
kind = "date"
date_format = "%Y-%m-%d"
precision = "month"
special = [2020-01-01]

[columns.income]
kind = "numeric"
special = [-9, "N"]
missing_range = [-1e9, -1]
"""


def write_schema(data, *arguments):
    out = data.with_name("schema.toml")
    parsed = parser().parse_args(["schema", str(data), "--out", str(out), *arguments])
    assert parsed.run(parsed) == 0
    return out


@pytest.fixture
def with_rare_values(tmp_path, rng):
    pay = np.round(rng.lognormal(7, 0.5, 200))
    pay[:22] = [-9] * 10 + [5_000] * 10 + [9_999_998, 54_321]
    frame = pd.DataFrame({"job": [7_654] + [1] * 99 + [2] * 100, "pay": pay, "w": 1.0})
    labels = {
        "job": {1: "Clerk", 2: "Nurse", 3: "Pilot", 7_654: "Astronaut"},
        "pay": {-9: "Refused", 5_000: "5000 or more", 9_999_998: "Classified", 54_321: "Mayor"},
    }
    pyreadstat.write_sav(frame, tmp_path / "in.sav", variable_value_labels=labels)
    return tmp_path / "in.sav"


def test_a_file_of_format_1_opens(people, tmp_path):
    people.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "schema.toml").write_text(FORMAT_1, "utf-8-sig")
    survey = read_survey(tmp_path / "in.csv", schema=tmp_path / "schema.toml")
    assert survey.schema.rules == ("if income < 0 then area is missing",)
    assert survey.households.max() == 2
    assert survey.schema.columns["town"].value_labels == {"NA": "Not asked"}
    assert survey.variables["seen"].labels == ("2020-01-01",)
    assert len(np.unique(survey.variables["seen"].numbers[1:])) == 4
    assert np.nanmin(survey.variables["income"].numbers) > 0
    assert "sas7bcat" not in survey.schema.restricted_to({}).model_dump_json()


def test_the_written_file_gives_the_same_survey(people, with_rare_values, tmp_path, cells):
    people.rename(columns={"town": 'a "town".\nname'}).to_csv(tmp_path / "in.csv", index=False)
    for data in (tmp_path / "in.csv", with_rare_values):
        out = write_schema(data, "--weight", "w", "--overwrite")
        inferred = read_survey(data, "w")
        assert cells(read_survey(data, schema=out)) == cells(inferred)
        assert all(
            f"# {c.reason}\n" in out.read_text("utf-8") for c in inferred.schema.columns.values()
        )


def test_neither_file_nor_model_tells_of_rare_values(with_rare_values):
    text = write_schema(with_rare_values, "--weight", "w").read_text("utf-8")
    assert tomllib.loads(text)["columns"]["pay"] == {
        "kind": "numeric",
        "special": ["-9"],
        "value_labels": {"-9": "Refused", "5000": "5000 or more"},
    }
    schema = read_survey(with_rare_values, "w").schema
    stored = json.dumps(
        schema.restricted_to({"job": ["1", "2"], "pay": ["-9"]}).model_dump(mode="json")
    )
    for shown in (text, stored):
        assert "Nurse" in shown
        for secret in ("7654", "Astronaut", "Pilot", "9999998", "Classified", "54321", "Mayor"):
            assert secret not in shown


def test_rare_categories_leave_a_stored_schema():
    levels = pd.Categorical(["b"] * 9 + ["rare"], ["unused", "b", "rare"])
    survey = Survey(pd.DataFrame({"a": levels, "w": 1}), "w")
    assert survey.shareable_schema().columns["a"].categories == ("b",)


def test_edits_hold_and_arguments_override_them(with_rare_values):
    out = write_schema(with_rare_values, "--weight", "w")
    out.write_text(out.read_text("utf-8").replace('special = ["-9"]', "special = []"), "utf-8")
    survey = read_survey(with_rare_values, schema=out, drop="job")
    assert list(survey.variables) == ["pay"]
    assert np.nanmin(survey.variables["pay"].numbers) == -9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2\nnovelty = 1", "format 2 needs a later release"),
        ("[columns.area\n", "line 1"),
        ('[columns.area]\nkind = "nominal"', "columns.area.kind: .*'categorical'"),
        ('[columns.area]\ntype = "numeric"', "unknown setting 'type'"),
        ('[columns.aera]\nkind = "drop"', "no column 'aera', which the schema describes"),
        ('[columns.town]\nkind = "date"', "'town' has dates that cannot be read"),
        ('[columns.town]\nkind = "date"\ndate_format = "%Y%Q"', "columns.town.date_format"),
        ('[reading]\nencoding = "klingon"', "reading.encoding"),
    ],
)
def test_a_bad_file_is_named(text, message, people, tmp_path):
    (tmp_path / "schema.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Survey(people, "w", schema=tmp_path / "schema.toml")
