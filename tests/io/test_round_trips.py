"""Files come back as they went in."""

import datetime
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pyreadstat
import pytest

import raysynth as rs
from benchmarks import surveys as bench
from raysynth.disclosure.policy import Policy
from raysynth.errors import InputError
from raysynth.io.files import write_table
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.sampling.blocks import Blocks
from raysynth.sampling.output import check_release
from raysynth.schema import MISSING_TAG, Schema
from raysynth.survey.survey import Survey, read_survey

ROWS = 240
TAGLESS = [".parquet", ".sav", ".zsav", ".por", ".xpt"]
ENDINGS = [".csv", ".tsv.gz", ".xlsx", ".dta", *TAGLESS]
PACKAGES = {".sav": "sav", ".por": "por", ".dta": "dta", ".xpt": "xport"}
SPSS_2024 = 86_400.0 * 161_151
STATA_2024 = 23_376.0


def save(path, columns, **options):
    frame = pd.DataFrame({**columns, "w": 2.5})
    getattr(pyreadstat, f"write_{PACKAGES[path.suffix]}")(frame, path, **options)
    return path


def load(path):
    """The numbers that the file stores, and its metadata."""
    options = {"user_missing": True} if path.suffix in (".sav", ".dta") else {}
    reader = getattr(pyreadstat, f"read_{PACKAGES[path.suffix]}")
    return reader(path, disable_datetime_conversion=True, output_format="dict", **options)


def save_stata(path, columns, **options):
    """pyreadstat takes a column that starts with 100 tags for text, unless it is categorical."""
    tags = {n: sorted({x for x in c if isinstance(x, str)}) for n, c in columns.items()}
    typed = {
        name: pd.Categorical(column, pd.Index(pd.Series(column).dropna().unique(), dtype=object))
        for name, column in columns.items()
    }
    return save(path, typed, missing_user_values={n: t for n, t in tags.items() if t}, **options)


def fitted(survey):
    return rs.Synthesizer("trees", seed=0).fit(survey)


@pytest.fixture
def release(tmp_path, echo):
    """Writes a survey's own rows, in two parts, under the schema that a model would store."""

    def write(survey, ending):
        rows, path = echo(survey), tmp_path / f"out{ending}"
        schema = Schema.model_validate_json(survey.shareable_schema().model_dump_json())
        write_table([rows[:110], rows[110:]], path, schema)
        return path

    return write


def random_survey(rng, folder, source):
    """Each column has a random share of blanks and special codes; some are seldom asked."""
    tagged = source in (".dta", ".csv")
    days = rng.integers(0, 300, ROWS).astype(float)
    moments = days + rng.integers(0, 86_400, ROWS) / 86_400
    seconds = 60.0 * rng.integers(1, 3_000, ROWS)
    plain = {
        "code": rng.integers(1, 5, ROWS),
        "count": rng.integers(0, 90, ROWS),
        "amount": rng.lognormal(7, 1, ROWS).round(2),
    }
    if source == ".sav":
        formats = {"day": "EDATE10", "moment": "DATETIME20", "span": "TIME8"}
        times = [SPSS_2024 + 86_400 * days, SPSS_2024 + np.rint(86_400 * moments), seconds]
    elif source == ".dta":
        formats = {"day": "%td", "moment": "%tc", "span": "%tcHH:MM", "month": "%tm"}
        milliseconds = 1_000 * np.rint(86_400 * (STATA_2024 + moments))
        times = [STATA_2024 + days, milliseconds, 1_000 * seconds, 700 + days // 10]
    else:
        formats = {"day": None}
        times = [pd.to_datetime(19_723 + days, unit="D").strftime("%d/%m/%Y")]
    columns = {}
    for name, values in (plain | dict(zip(formats, times, strict=True))).items():
        column = np.array(values.tolist(), dtype=object)
        tag = {".dta": "i", ".csv": ".i"}.get(source)
        codes = [None, tag if tagged and name in formats else type(column[0])(-9), tag]
        held = rng.permutation(np.array(codes, dtype=object))[: rng.integers(4)]
        column[ROWS - 8 * len(held) :] = held.repeat(8)
        if rng.random() < 0.4:
            column[:190] = rng.choice([None, tag])
        columns[name] = column
    path = folder / f"in{source}"
    if source == ".dta":
        return read_survey(save_stata(path, columns, variable_format=formats), "w")
    columns["text"] = rng.choice(["01", "NA", "a, b", "'=2+2", ""], ROWS).astype(object)
    if source == ".csv":
        pd.DataFrame({**columns, "w": 2.5}).to_csv(path, index=False)
        return read_survey(path, "w")
    typed = {name: c if name == "text" else c.astype(float) for name, c in columns.items()}
    missing = {name: [-9] for name in columns if name != "text"}
    return read_survey(save(path, typed, variable_format=formats, missing_ranges=missing), "w")


def rounded(column):
    return [round(value, 8) if isinstance(value, float) else value for value in column]


@pytest.mark.parametrize("source", [".csv", ".sav", ".dta"])
@pytest.mark.parametrize("seed", range(2))
def test_random_surveys_survive_every_format(seed, source, tmp_path, release, cells):
    survey = random_survey(np.random.default_rng([seed, ord(source[1])]), tmp_path, source)
    assert survey.schema.columns["day"].kind == "date"
    real = cells(survey)
    for ending in ENDINGS:
        back = cells(survey.read_like(release(survey, ending)))
        for name in survey.variables:
            expected = real[name]
            text = ending == ".parquet" and survey.schema.columns[name].dtype == "str"
            if ending in TAGLESS and not text:
                expected = ["" if MISSING_TAG.fullmatch(str(x)) else x for x in expected]
            if ending == ".xpt" and name in ("day", "moment", "span"):
                expected = ["" if x == "-9" else x for x in expected]
            assert rounded(back[name]) == rounded(expected), (ending, name)


@pytest.mark.parametrize(
    ("ending", "shown", "number", "text"),
    [
        (".sav", "TIME8", 135_000, "37:30:00"),
        (".sav", "DTIME11", -5_400, "'-01:30:00"),
        (".sav", "MTIME8.2", 90.25, "00:01:30.250000"),
        (".sav", "MOYR8", SPSS_2024, "2024-01-01"),
        (".sav", "QYR8", SPSS_2024, "2024-01-01"),
        (".sav", "YMDHMS19", SPSS_2024 + 61, "2024-01-01 00:01:01"),
        (".sav", "DOLLAR9.2", 12.5, "12.5"),
        (".sav", "F8.0", 20_240_131, "20240131"),
        (".dta", "%tdDD/NN/CCYY", STATA_2024 + 1, "2024-01-02"),
        (".dta", "%tw", 64 * 52 + 1, "2024-01-08"),
        (".dta", "%tm", 769, "2024-02-01"),
        (".dta", "%tq", 257, "2024-04-01"),
        (".dta", "%th", 129, "2024-07-01"),
        (".dta", "%ty", 2_024, "2024"),
        (".dta", "%tcHH:MM", 5_400_000, "01:30:00"),
        (".dta", "%tcHH:MM", 1_000 * (86_400 * STATA_2024 + 60), "2024-01-01 00:01:00"),
        (".dta", "%9.2fc", 12.5, "12.5"),
        (".xpt", "MONYY7.", STATA_2024, "2024-01-01"),
        (".xpt", "E8601DT19.", 86_400 * STATA_2024 + 1, "2024-01-01 00:00:01"),
        (".xpt", "HHMM5.", 135_000, "37:30:00"),
    ],
)
def test_a_display_format_is_understood_and_written_back(
    ending, shown, number, text, tmp_path, release
):
    column = [float(number)] * 9 + [None]
    path = save(tmp_path / f"in{ending}", {"x": column}, variable_format={"x": shown})
    survey = read_survey(path, "w")
    assert pd.read_csv(release(survey, ".csv"), dtype=str)["x"][0] == text
    rows, about = load(release(survey, ending))
    assert (rows["x"], about.original_variable_types["x"]) == (column, shown)


def test_drawn_durations_and_codes_among_dates_keep_their_meaning(tmp_path, rng):
    hours = rng.uniform(20, 60, ROWS).round(1)
    start = np.where(np.arange(ROWS) % 4, SPSS_2024 + 86_400 * rng.integers(0, 200, ROWS), -9)
    path = save(
        tmp_path / "in.sav",
        {"hours": np.rint(3_600 * hours), "start": start, "undeclared": start},
        variable_format={"hours": "TIME8", "start": "EDATE10", "undeclared": "EDATE10"},
        missing_ranges={"start": [{"lo": -1e300, "hi": -1}]},
        variable_value_labels={"start": {-9: "Refused"}},
    )
    model = fitted(read_survey(path, "w"))
    rows, about = load(*model.write(tmp_path / "out.sav", 1_000, seed=0))
    assert np.mean(rows["hours"]) / 3_600 == pytest.approx(hours.mean(), abs=1)
    for name in ("start", "undeclared"):
        assert rows[name].count(-9) == pytest.approx(250, abs=40)
        assert min(set(rows[name]) - {-9}) >= SPSS_2024
    assert about.missing_ranges == {"start": [{"lo": -1e300, "hi": -1}]}
    assert about.variable_value_labels == {"start": {-9: "Refused"}}
    rows, about = load(*model.write(tmp_path / "out.dta", seed=0))
    assert about.variable_value_labels["start"] == {"a": "-9 Refused"}
    assert min(set(rows["start"]) - {"a"}) >= STATA_2024


def test_excel_keeps_long_durations(tmp_path, release):
    spans = [datetime.timedelta(hours=hours) for hours in (37.5, 8)] * 5
    book = openpyxl.Workbook()
    for row in [["hours", "w"], *([span, 1] for span in spans)]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    sheet = openpyxl.load_workbook(release(read_survey(tmp_path / "in.xlsx", "w"), ".xlsx")).active
    assert [(cell.value, cell.number_format) for cell in sheet["A"][1:]] == [
        (span, "[h]:mm") for span in spans
    ]


def test_spss_keeps_its_measurement_levels(tmp_path, release):
    levels = {"a": "ordinal", "b": "scale", "w": "nominal"}
    path = save(tmp_path / "in.sav", {"a": [1, 2] * 5, "b": [1, 2] * 5}, variable_measure=levels)
    assert load(release(read_survey(path, "w"), ".sav"))[1].variable_measure == levels


def test_a_stata_blank_after_a_tag_is_a_blank(tmp_path):
    path = save_stata(tmp_path / "in.dta", {"x": np.array([1, "a", None] * 5, dtype=object)})
    assert read_survey(path, "w").variables["x"].labels == ("1", ".a", "")


def test_a_seldom_asked_column_is_written_as_numbers(tmp_path):
    column = np.array([1, 2] * 6 + ["i"] * 1_000, dtype=object)
    labels = {"q": {1: "yes", 2: "no", "i": "not asked"}}
    path = save_stata(tmp_path / "in.dta", {"q": column}, variable_value_labels=labels)
    model = fitted(read_survey(path, "w"))
    for seed, count in enumerate([3, 300, 1_000, 1_000]):
        rows, about = load(*model.write(tmp_path / f"{seed}.dta", count, seed))
        assert set(rows["q"]) <= {1, 2, "i"}
        assert about.variable_value_labels == labels
        (path,) = model.write(tmp_path / f"{seed}.parquet", count, seed)
        assert pq.read_schema(path).field("q").type == "int64"


@pytest.mark.parametrize("mark", ["NA", ".", "#N/A", "NULL"])
def test_other_programs_marks_among_numbers_and_dates_are_blanks(mark, people, tmp_path, cells):
    people.loc[::4, ["area", "seen", "income"]] = None
    people["never"] = None
    people.to_csv(tmp_path / "marked.csv", index=False, na_rep=mark)
    people.to_csv(tmp_path / "plain.csv", index=False)
    marked, plain = (read_survey(tmp_path / f"{name}.csv", "w") for name in ("marked", "plain"))
    assert cells(marked) == cells(plain)
    assert marked.schema == plain.schema
    assert "NA" in marked.variables["town"].labels


def test_na_alone_is_an_answer_where_no_numbers_have_it(people, tmp_path):
    people.assign(country="NA").to_csv(tmp_path / "in.csv", index=False)
    assert read_survey(tmp_path / "in.csv", "w").variables["country"].labels == ("NA",)


@pytest.mark.parametrize(
    ("ending", "names"), [(".dta", ["_n", "_b", "str5", "strL", "_rc"]), (".xpt", ["_N_", "_all_"])]
)
def test_reserved_names_are_changed(ending, names, release):
    frame = pd.DataFrame(dict.fromkeys([*names, "_id", "IN", "w"], [1.0] * 5))
    about = load(release(Survey(frame, "w"), ending))[1]
    assert about.column_names == [*(f"v{name}" for name in names), "_id", "IN", "w"]
    assert about.column_labels[: len(names)] == names


@pytest.mark.parametrize(
    ("ending", "answer", "rows", "message"),
    [
        (".xlsx", "a", 1_048_576, "limit of 1,048,575 rows"),
        (".sav", "a", 2_000_000_000, "built in memory"),
        (".xlsx", "x" * 32_768, 10, "'q' has a text of over 32,767 characters"),
        (".sav", "é" * 16_384, 10, "'q' has a text of over 32,767 bytes"),
        (".dta", "a\0b", 10, "'q' has a NUL"),
        (".por", "é", 10, "'q' has a character outside"),
        (".xpt", 1e80, 10, "'q' has a number beyond"),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_what_a_format_cannot_hold_is_refused_before_the_draw(
    ending, answer, rows, message, tmp_path, monkeypatch
):
    survey = Survey(pd.DataFrame({"q": [answer] * 20, "w": 1.0}), "w")
    model = fitted(survey)
    monkeypatch.delattr(Blocks, "draw")
    with pytest.raises(InputError, match=message):
        model.write(tmp_path / f"out{ending}", rows)
    with pytest.raises(InputError, match=message):
        check_release(survey, tmp_path / f"out{ending}", rows, Policy())
    assert not list(tmp_path.iterdir())


def test_a_job_refuses_its_output_before_it_fits(people):
    data = {"path": "in.xlsx", "weight": "w"}
    job = Job.parse({"data": data, "split": {"test": 0}, "release": {"rows": 2_000_000}})
    with pytest.raises(InputError, match="limit of 1,048,575 rows"):
        DataSplit.of(Survey(people, "w"), job, search=False).check(job)


def test_a_rare_answer_that_is_never_drawn_is_not_refused(tmp_path):
    survey = Survey(pd.DataFrame({"q": ["a"] * 20 + ["a\0b"], "w": 1.0}), "w")
    check_release(survey, tmp_path / "out.dta", 21, Policy())
    assert set(load(*fitted(survey).write(tmp_path / "out.dta"))[0]["q"]) == {"a"}


@pytest.mark.parametrize("ending", [".csv", ".xlsx", ".parquet"])
def test_a_nul_is_kept_where_the_format_holds_it(ending, release):
    survey = Survey(pd.DataFrame({"q": ["a\0b"] * 5, "w": 1.0}), "w")
    assert read_survey(release(survey, ending), "w").variables["q"].labels == ("a\0b",)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (lambda n: 100 + 7 * n, "250.5"),
        (lambda n: 100 + 7 * n, "refused"),
        (lambda n: n % 3, "1.5"),
        (lambda n: n % 3, "01"),
        (lambda n: n % 3, "refused"),
        (lambda n: f"2024-{1 + n % 12:02}-01", "2024-03-17"),
        (lambda n: f"2024-{1 + n % 12:02}-{1 + n % 28:02}", "2024-03-17 10:30:05"),
        (lambda n: f"2024-{1 + n % 12:02}-{1 + n % 28:02}", "1950-03-17"),
    ],
)
def test_type_and_precision_rest_on_five_households(usual, odd, tmp_path):
    named = {} if isinstance(usual(0), str) else {"numeric" if usual(0) else "categorical": "x"}

    def details(households):
        answers = [odd if n // 3 < households else usual(n) for n in range(ROWS)]
        frame = pd.DataFrame({"home": np.arange(ROWS) // 3, "x": answers, "w": 1})
        frame.to_csv(tmp_path / "in.csv", index=False)
        column = read_survey(tmp_path / "in.csv", "w", "home", **named).schema.columns["x"]
        return column.dtype, column.precision

    assert details(0) == details(4) != details(5)


@pytest.mark.parametrize("extreme", [np.inf, -1.79e308, 1e200, 1e-320])
def test_extreme_numbers_raise_no_warning(extreme, tmp_path, rng):
    amounts = rng.lognormal(5, 1, ROWS).round(2)
    common, rare = np.where(np.arange(ROWS) % 10, amounts, extreme), np.append(amounts[1:], extreme)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        survey = Survey(pd.DataFrame({"common": common, "rare": rare, "w": 1.0}), "w")
        rs.evaluate(survey, *fitted(survey).write(tmp_path / "out.csv", seed=0))


@pytest.mark.parametrize("unit", [1e200, 1e-310])
def test_amounts_of_absurd_size_are_refused(unit, rng):
    with pytest.raises(InputError, match="'x' has numbers too large or too small"):
        Survey(pd.DataFrame({"x": unit * rng.lognormal(0, 1, ROWS), "w": 1.0}), "w", numeric="x")


def test_gss_reads_in_r_with_its_numbers_as_numbers(surveys, tmp_path, release, haven):
    real = pd.read_csv(surveys / "bench" / "gss" / "train.csv.gz", nrows=200)
    real.to_csv(tmp_path / "in.csv", index=False, na_rep="NA", float_format="%.15g")  # as R does
    survey = read_survey(tmp_path / "in.csv", **bench.columns("gss"))
    for ending, reader in ((".dta", "read_dta"), (".sav", "read_sav")):
        path = release(survey, ending)
        printed = haven(f'a <- haven::{reader}("{path}"); writeLines(names(Filter(is.numeric, a)))')
        assert printed == list(real.select_dtypes("number"))
        assert len(printed) > 600
