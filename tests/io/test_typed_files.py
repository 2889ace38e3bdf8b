import datetime
import decimal
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import raysynth as rs
from raysynth.errors import InputError
from raysynth.io.files import check_output, release_ending, write_table
from raysynth.io.formats import SYNTHETIC_MARK
from raysynth.schema import Schema
from raysynth.survey.survey import Survey, read_survey

ENDINGS = [".parquet", ".xlsx", ".sav", ".zsav", ".dta", ".xpt"]
LONG = "a code of well over eight bytes"


@pytest.fixture
def release(tmp_path, echo):
    """Writes a survey's rows under the schema that a saved model would hold."""

    def write(survey, ending):
        stored = json.dumps(survey.shareable_schema().model_dump(mode="json"))
        rows, path = echo(survey), tmp_path / f"out{ending}"
        write_table([rows[:7], rows[7:]], path, Schema.parse(json.loads(stored)))
        return path

    return write


@pytest.fixture
def labelled(tmp_path, rng):
    frame = pd.DataFrame(
        {
            "job": [1.0, 2.0, 9.0] * 20,
            "zone": ["007", LONG, "Z"] * 20,
            "pay": np.where(np.arange(60) < 10, -1, np.round(rng.lognormal(7, 1, 60))),
            "w": 2.5,
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / "in.sav",
        column_labels={"job": "Situación laboral"},
        variable_value_labels={
            "job": {1: "Employed", 2: "Idle", 9: "Refused"},
            "zone": {LONG: "The long one"},
            "pay": {-1: "Unknown"},
        },
        missing_ranges={"job": [9], "pay": [{"lo": -9, "hi": -1}]},
    )
    return read_survey(tmp_path / "in.sav", "w")


@pytest.mark.parametrize("ending", ENDINGS)
def test_values_survive_each_format(ending, people, release, cells):
    frame = people.assign(
        third=np.resize([1 / 3, 2 / 3, np.nan], len(people)),
        empty=np.nan,
        blank=None,
        same="x",
        hours=np.resize(["N", *map(str, range(20, 60))], len(people)),
    )
    survey = Survey(frame, "w", numeric="hours")
    again = read_survey(release(survey, ending), "w", numeric="hours")
    assert cells(again) == cells(survey)


@pytest.mark.parametrize("ending", [*ENDINGS, ".por"])
def test_a_truncated_file_is_refused(ending, people, release):
    path = release(Survey(people.drop(columns="town"), "w"), ending)
    path.write_bytes(path.read_bytes()[:-333])
    with pytest.raises(InputError, match="cut short"):
        read_survey(path, "w")


def test_portable_files_keep_codes_and_numbers(people, release):
    again = read_survey(release(Survey(people.drop(columns="town"), "w"), ".por"), "w")
    assert again.frame["AREA"].tolist() == people["area"].tolist()
    np.testing.assert_allclose(again.variables["INCOME"].numbers, people["income"])


def test_every_format_is_marked_as_synthetic(labelled, release):
    readers = {
        ".sav": pyreadstat.read_sav,
        ".dta": pyreadstat.read_dta,
        ".xpt": pyreadstat.read_xport,
    }
    marks = {reader(release(labelled, ending))[1].file_label for ending, reader in readers.items()}
    marks.add(openpyxl.load_workbook(release(labelled, ".xlsx")).properties.title)
    marks.add(pq.read_metadata(release(labelled, ".parquet")).metadata[b"synthetic"].decode())
    assert marks == {SYNTHETIC_MARK}


@pytest.mark.parametrize("ending", [".sav", ".parquet"])
def test_labels_and_missing_codes_come_back(ending, labelled, release):
    columns = read_survey(release(labelled, ending), "w").schema.columns
    assert columns["job"].label == "Situación laboral"
    assert columns["job"].value_labels == {"1": "Employed", "2": "Idle", "9": "Refused"}
    assert columns["job"].missing == ("9",)
    assert columns["zone"].value_labels == {LONG: "The long one"}
    assert (columns["pay"].missing_range, columns["pay"].special) == ((-9, -1), ("-1",))
    assert columns["pay"].value_labels == {"-1": "Unknown"}


def test_labels_survive_a_saved_model(labelled, tmp_path):
    rs.Synthesizer("trees", seed=0).fit(labelled).save(tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    write_table([loaded.sample(200, seed=0)], tmp_path / "out.sav", loaded.model.schema)
    rows, about = pyreadstat.read_sav(tmp_path / "out.sav", user_missing=True)
    assert set(rows["zone"]) == {"007", LONG, "Z"}
    assert about.column_names_to_labels["job"] == "Situación laboral"
    assert about.variable_value_labels["job"] == {1: "Employed", 2: "Idle", 9: "Refused"}
    assert about.missing_ranges == {"job": [{"lo": 9, "hi": 9}], "pay": [{"lo": -9, "hi": -1}]}


def test_another_reader_sees_the_labels(labelled, release, haven):
    printed = haven(
        f'a <- haven::read_sav("{release(labelled, ".sav")}", user_na = TRUE);'
        f'b <- haven::read_dta("{release(labelled, ".dta")}");'
        'cat(names(attr(a$job, "labels")), attr(a$job, "na_values"),'
        'attr(a$pay, "na_range"), "\\n");'
        'cat(as.character(haven::as_factor(a$zone))[1:2], "\\n");'
        'cat(as.character(haven::as_factor(b$job))[1:3], "\\n")'
    )
    assert [line.strip() for line in printed] == [
        "Employed Idle Refused 9 -9 -1",
        "007 The long one",
        "Employed Idle Refused",
    ]


def test_stata_keeps_its_tagged_missing_values(tmp_path, release):
    frame = pd.DataFrame({"x": [1, 2, "a", "z"] * 5, "only": ["b"] * 20, "w": 1.0}, dtype=object)
    tags = {"x": ["a", "z"], "only": ["b"]}
    labels = {"x": {1: "one", "a": "refused"}}
    pyreadstat.write_dta(
        frame, tmp_path / "in.dta", missing_user_values=tags, variable_value_labels=labels
    )
    survey = read_survey(tmp_path / "in.dta", "w")
    assert survey.variables["x"].labels == ("1", "2", ".a", ".z")
    rows, about = pyreadstat.read_dta(release(survey, ".dta"), user_missing=True)
    assert rows["x"].tolist() == frame["x"].tolist()
    assert (about.missing_user_values, about.variable_value_labels) == (tags, labels)


def test_an_all_missing_column_opens_in_another_stata_reader(release):
    frame = pd.DataFrame({"a": [1, 2] * 5, "number": np.nan, "text": None, "w": 1.0})
    rows = pd.read_stata(release(Survey(frame, "w"), ".dta"))
    assert rows["number"].isna().all()
    assert set(rows["text"]) == {""}  # Stata's missing text
    assert rows["a"].tolist() == frame["a"].tolist()


@pytest.mark.parametrize("ending", [".sav", ".dta"])
def test_long_strings_keep_their_text_and_long_labels_are_cut(ending, release):
    texts = ["é" * 200, "x" * 3_000, None] * 5
    schema = Survey(pd.DataFrame({"a": texts, "w": 1.0}), "w").schema.model_dump()
    schema["columns"]["a"] |= {"label": "ñ" * 300, "value_labels": {texts[0]: "ü" * 100}}
    survey = Survey(pd.DataFrame({"a": texts, "w": 1.0}), schema=Schema.parse(schema))
    again = read_survey(release(survey, ending), "w")
    assert again.frame["a"].fillna("").tolist() == [text or "" for text in texts]
    assert set(again.schema.columns["a"].label) == {"ñ"}
    if ending == ".sav":
        assert again.schema.columns["a"].value_labels == {texts[0]: "ü" * 60}


@pytest.mark.parametrize("ending", [".sav", ".dta", ".xpt"])
def test_odd_names_become_legal_and_stay_in_the_label(ending, release):
    names = ["net pay (€)", "net_pay____", "2nd", "with", "n" * 70, "n" * 71]
    frame = pd.DataFrame({name: [place] * 10 for place, name in enumerate(names)}).assign(w=1.0)
    again = read_survey(release(Survey(frame, "w"), ending), "w")
    found = [column.label or name for name, column in again.schema.columns.items()]
    assert found == [*names, "w"]
    assert again.frame.iloc[0].tolist() == [0, 1, 2, 3, 4, 5, 1]


def test_excel_gets_text_for_formulas_and_real_numbers_and_dates(release):
    days = pd.to_datetime(["2020-03-01", "2020-03-02"] * 5)
    frame = pd.DataFrame({"=a": ["=1+1", "{=A1}"] * 5, "b": [-9, 1] * 5, "c": days, "w": 1.0})
    sheet = openpyxl.load_workbook(release(Survey(frame, "w"), ".xlsx")).active
    assert [cell.data_type for cell in sheet["A"]] == ["s"] * 11
    assert [cell.value for cell in sheet[2]] == ["=1+1", -9, datetime.datetime(2020, 3, 1), 1]


def test_a_workbook_is_read_from_the_sheet_and_row_that_have_the_weight(people, tmp_path, cells):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"variable": ["w"], "meaning": ["Weight"]}).to_excel(book, sheet_name="Notes")
        people.to_excel(book, sheet_name="2020", index=False, startrow=3, startcol=1)
        book.sheets["2020"].write(0, 0, "Labour force survey")
    assert cells(read_survey(path, "w")) == cells(Survey(people, "w"))
    with pd.ExcelWriter(path, mode="a", engine="openpyxl") as book:
        people[:30].to_excel(book, sheet_name="2021", index=False)
    with pytest.raises(InputError, match=r"several sheets \(2020 and 2021\); set sheet"):
        read_survey(path, "w")
    assert len(read_survey(path, "w", reading={"sheet": "2021"})) == 30


def test_parquet_keeps_the_order_of_categories(release):
    levels = pd.Categorical(["high", "low"] * 5, ["low", "high"], ordered=True)
    frame = pd.DataFrame({"level": levels, "big": pd.array([2**60 + 1, None] * 5), "w": 1.0})
    pd.testing.assert_frame_equal(pd.read_parquet(release(Survey(frame, "w"), ".parquet")), frame)


def test_endings(tmp_path):
    expected = {"a.CSV.gz": ".csv", "a.txt": ".csv", "a.sas7bdat": ".csv", "a.tsv.gz": ".tsv"}
    expected |= {"a.b.SAV": ".sav", "a.xls": ".xlsx", "a.dta": ".dta"}
    assert {name: release_ending(tmp_path / name) for name in expected} == expected
    with pytest.raises(InputError, match="cannot be written"):
        check_output(tmp_path / "a.sas7bdat")


def test_a_failed_write_leaves_nothing(people, tmp_path):
    def parts():
        yield people
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(parts(), tmp_path / "out.csv", Survey(people, "w").schema)
    assert not list(tmp_path.iterdir())


def test_a_workbook_comes_back_in_its_cells_types(tmp_path, release):
    rows = [
        [0.5, True, datetime.datetime(2020, 1, 5), datetime.time(8, 30), "01", 2],
        [1, False, datetime.datetime(2020, 1, 5), None, "1.10", 3],
    ]
    book = openpyxl.Workbook()
    for row in [["half", "flag", "day", "start", "code", "w"], *rows]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    written = openpyxl.load_workbook(release(read_survey(tmp_path / "in.xlsx", "w"), ".xlsx"))
    back = [list(row) for row in written.active.values][1:]
    assert back == rows
    assert back[0][1] is True


@pytest.mark.parametrize("ending", ENDINGS)
def test_thirds_keep_their_digits(ending, release):
    thirds = np.arange(1, 61) / 3
    survey = Survey(pd.DataFrame({"x": thirds, "w": 1 / 3}), "w")
    again = read_survey(release(survey, ending), "w")
    tolerance = 1e-15 if ending == ".xlsx" else 0  # Excel's writers keep 16 digits
    np.testing.assert_allclose(again.variables["x"].numbers, thirds, rtol=tolerance)
    assert set(again.weights) == {1 / 3}


@pytest.mark.parametrize("ending", [".sav", ".dta", ".xpt"])
def test_empty_columns_keep_their_type(ending, release):
    frame = pd.DataFrame({"text": "", "number": np.nan, "w": [1.0, 2.0] * 5})
    columns = read_survey(release(Survey(frame, "w"), ending), "w").schema.columns
    assert (columns["text"].dtype, columns["number"].dtype) == ("str", "Int64")


def test_parquets_decimals_are_numbers_and_its_bytes_are_text(tmp_path, release):
    shares = [decimal.Decimal("1.50"), decimal.Decimal("20.00")]
    stored = pa.table({"share": shares, "town": ["Añelo".encode(), b"Lyon"], "w": [1, 2]})
    pq.write_table(stored, tmp_path / "in.parquet")
    back = pq.read_table(release(read_survey(tmp_path / "in.parquet", "w"), ".parquet"))
    assert back.to_pydict() == {"share": [1.5, 20], "town": ["Añelo", "Lyon"], "w": [1, 2]}


def test_an_spss_file_that_misstates_its_encoding_names_the_setting(tmp_path):
    path = tmp_path / "in.sav"
    pyreadstat.write_sav(pd.DataFrame({"town": ["S?te", "Lyon"], "w": 1.0}), path)
    path.write_bytes(path.read_bytes().replace(b"S?te", "Sète".encode("cp1252")))
    with pytest.raises(InputError, match="set encoding"):
        read_survey(path, "w")
    survey = read_survey(path, "w", reading={"encoding": "cp1252"})
    assert survey.variables["town"].labels == ("Lyon", "Sète")
