import csv
import gzip
import traceback

import numpy as np
import pandas as pd
import pytest

from raysynth.errors import InputError
from raysynth.io import limits
from raysynth.io.files import read_table, write_table
from raysynth.io.formats import text as text_format
from raysynth.survey.survey import Survey, read_survey


def as_csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def grouped(frame, thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    return frame.assign(
        **{n: frame[n].map("{:,.2f}".format).str.translate(marks) for n in ("income", "w")}
    )


def dated(frame, spelling):
    return frame.assign(seen=pd.to_datetime(frame["seen"]).dt.strftime(spelling))


UNTIDY = {
    "semicolons and decimal commas": lambda f: as_csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: as_csv(f, decimal=","),
    "tabs": lambda f: as_csv(f, sep="\t"),
    "bars": lambda f: as_csv(f, sep="|"),
    "thousands commas": lambda f: as_csv(grouped(f, ",", ".")),
    "thousands points": lambda f: as_csv(grouped(f, ".", ","), sep=";"),
    "thousands spaces": lambda f: as_csv(grouped(f, "\u00a0", ","), sep=";"),
    "accountants' minus": lambda f: as_csv(
        f.assign(income=[f"({-x})" if x < 0 else f"${x}" for x in f["income"]])
    ),
    "byte-order mark": lambda f: as_csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: as_csv(f, sep="\t").encode("utf-16"),
    "big-endian UTF-16": lambda f: ("\ufeff" + as_csv(f)).encode("utf-16-be"),
    "UTF-32": lambda f: as_csv(f).encode("utf-32"),
    "Windows-1252": lambda f: as_csv(f).encode("cp1252"),
    "separate accents": lambda f: as_csv(f).replace("ñ", "n\u0303", 3),
    "Windows line ends": lambda f: as_csv(f).replace("\n", "\r\n"),
    "old Mac line ends": lambda f: "Title\r\r" + as_csv(f).replace("\n", "\r"),
    "title rows": lambda f: "Survey, 2020\n\n" + as_csv(f),
    "padded title rows": lambda f: "Survey;;;;\n;;;;\nPlace;;Time;Money;\n" + as_csv(f, sep=";"),
    "sep line": lambda f: "sep=;\n" + as_csv(f, sep=";"),
    "empty rows": lambda f: as_csv(f).replace("\n", "\n\n  \n,,,,\n", 2) + ",,,,\n",
    "padded cells": lambda f: as_csv(f, sep=";").replace(";", "  ; "),
    "spaces before quotes": lambda f: as_csv(f, sep=";", quoting=csv.QUOTE_ALL).replace(";", ", "),
    "empty last column": lambda f: as_csv(f).replace("\n", ",\n"),
    "delimiter after data rows": lambda f: as_csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "codes kept as formulas": lambda f: as_csv(f.assign(area='="' + f["area"] + '"')),
    "dotted month first": lambda f: as_csv(dated(f, "%m.%d.%Y")),
    "spaces": lambda f: as_csv(f, sep=" "),
    "totals row": lambda f: as_csv(f) + f"Total,,,,{f['w'].sum()}\n",
    "day first": lambda f: as_csv(dated(f, "%d/%m/%Y")),
    "month first": lambda f: as_csv(dated(f, "%m/%d/%y")),
    "dotted dates": lambda f: as_csv(dated(f, "%d.%m.%Y")),
    "month names": lambda f: as_csv(dated(f, "%d %b %Y")),
    "compact dates": lambda f: as_csv(dated(f, "%Y%m%d")),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="survey.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_gives_the_survey_that_was_saved(form, people, saved, cells):
    survey = read_survey(saved(UNTIDY[form](people)), "W")
    assert cells(survey) == cells(Survey(people, "w"))
    assert survey.variables["income"].numbers.tolist() == people["income"].tolist()
    assert survey.variables["town"].labels == ("Añelo", "NA", "None", "Sète, sud")
    assert survey.variables["seen"].numbers[31] == 18_262 + 31


@pytest.mark.parametrize("ending", [".csv.gz", ".TSV.BZ2", ".csv.xz", ".csv.zip", ".txt"])
def test_compressed_text_is_written_and_read(ending, people, tmp_path, cells):
    survey, path = Survey(people, "w"), tmp_path / f"out{ending}"
    write_table([people[:50], people[50:]], path, survey.schema)
    other = pd.read_csv(
        path, sep="\t" if "TSV" in ending else ",", dtype={"area": str}, na_filter=False
    )
    pd.testing.assert_frame_equal(other, people)
    assert cells(read_survey(path, "w")) == cells(survey)


def test_codes_first_met_late_stay_as_written(saved, monkeypatch, echo):
    monkeypatch.setattr(text_format, "BLOCK", 1_000)
    codes = ["1"] * 3_000 + ["01", "001"] * 5
    survey = read_survey(saved("code,w\n" + "".join(f"{code},2\n" for code in codes)), "w")
    assert echo(survey)["code"].tolist() == codes


@pytest.mark.parametrize(
    ("text", "reading", "expected"),
    [
        ("x;w\n1.234;1\n2.500;1\n", {"decimal": ","}, [1_234, 2_500]),
        ("x;w\n1,234;1\n2,500;1\n", {"decimal": ","}, [1.234, 2.5]),
        ('x,w\n"1,234",1\n"2,500",1\n', {"decimal": "."}, [1_234, 2_500]),
        ("x,w\n01/02/1970,1\n03/02/1970,1\n", {"date_order": "day-first"}, [31, 33]),
        ("x,w\n01/02/1970,1\n01/03/1970,1\n", {"date_order": "month-first"}, [1, 2]),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_decides(text, reading, expected, saved):
    numeric = ["x"] if "decimal" in reading else []
    with pytest.raises(InputError, match=rf"'x', data row 1.*{next(iter(reading))} = "):
        read_survey(saved(text), "w", numeric=numeric)
    survey = read_survey(saved(text), "w", numeric=numeric, reading=reading)
    assert survey.variables["x"].numbers.tolist() == expected


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
def test_rs_write_table_is_read_with_its_row_names(delimiter, saved):
    lines = ['"size"|"pay"|"w"', *(f'"{n}"|"{n % 2} \\"a, b\\""|{n}.5|2' for n in range(1, 41))]
    survey = read_survey(saved("\n".join(lines).replace("|", delimiter)), "w")
    assert survey.variables["size"].labels == ('0 "a, b"', '1 "a, b"')
    assert survey.frame["pay"].tolist() == [n + 0.5 for n in range(1, 41)]
    assert survey.population == 80


def test_the_surveys_settings_decide_only_what_another_file_leaves_open(saved):
    reading = {"delimiter": ";", "decimal": ",", "header_row": 2}
    survey = read_survey(saved("Title\nx;w\n1.234;1\n2.500;1\n"), "w", numeric="x", reading=reading)
    for text, first in (("Title\nx;w\n1.234;1\n", 1_234), ("x,w\n1.234,1\n", 1.234)):
        assert survey.read_like(saved(text, "other.csv")).variables["x"].numbers[0] == first


@pytest.mark.parametrize(
    ("years", "expected"),
    [([69, 99, 5, 38], [1969, 1999, 2005, 2038]), ([31, 55, 99, 5], [1931, 1955, 1999, 2005])],
)
def test_two_digit_years_depend_only_on_their_column(years, expected, saved):
    text = "x,w\n" + "".join(f"13/07/{year:02},1\n" for year in years)
    days = read_survey(saved(text), "w").variables["x"].numbers
    assert pd.to_datetime(days, unit="D").year.tolist() == expected


def test_other_columns_settle_an_ambiguous_one(saved):
    text = "x;a;b;w\n1.234;01/02/1970;13/01/1970;1,5\n2.500;03/02/1970;14/01/1970;2\n"
    variables = read_survey(saved(text), "w", numeric="x").variables
    assert variables["x"].numbers.tolist() == [1_234, 2_500]
    assert variables["a"].numbers.tolist() == [31, 33]


def test_lists_of_answers_are_not_decimals(saved):
    survey = read_survey(saved('a,b,w\n"1,2","1,2",1\n"1,2,3","2,3",1\n'), "w", categorical="b")
    assert survey.variables["a"].labels == ("1,2", "1,2,3")
    assert survey.variables["b"].labels == ("1,2", "2,3")


def test_another_encoding_is_a_setting(saved):
    path = saved("гид,w\nПшиш,1\n".encode("cp1251"))
    assert any("encoding" in note for note in read_survey(path, "w").notes)
    survey = read_survey(path, "w", reading={"encoding": "cp1251"})
    assert survey.variables["гид"].labels == ("Пшиш",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,w\n", "has no rows"),
        ("a,w", "has no rows"),
        (b"a,w\nSECRET\x81,1\n", "is not text in utf-8 or cp1252"),
        ("a,wt\nSECRET,1\n", "no column 'w'"),
        ("a,w\nx,1\nx,SECRET\n", "'w' is not a number in data row 2"),
        ("a,w\nx,1\nx,-4321\nx,-1\n", "'w' is negative in data row 2 and 1 more"),
        ("a,w\nSECRET,\nx,1\n", "'w' is blank in data row 1"),
        ("a,w\nx,0\n", "zero in every row"),
        ("a,b,a,w\n1,2,3,4\n", "columns 1 and 3 have the same name"),
        ("SECRET,SECRET,1\nx,y,1\n", "columns 1 and 2 have the same name"),
        ('a,b,c,w\n1,x,1,1\n1,"SECRET,1,1\n1,"y,1,1\n', "data row 2: a quote is not closed"),
        ("a,b,w\nx,y,1\nx,y,1\nSECRET,y", "row 4: 2 fields where the header has 3"),
        ("a,w\n1,x,1\n2,SECRET,1\n", "3 fields where the header has 2.*row.names = FALSE"),
        ('w,a\n1,x\n1,"SECRET\n1,y\n', "data row 2: a quote is opened"),
    ],
)
def test_bad_input_is_named_and_never_quoted(content, message, saved):
    with pytest.raises(InputError, match=message) as caught:
        read_survey(saved(content), "w")
    shown = "".join(traceback.format_exception(caught.value))
    assert "SECRET" not in shown
    assert "4321" not in shown


def test_a_truncated_archive_is_refused(people, saved):
    with pytest.raises(InputError, match="cut short"):
        read_survey(saved(gzip.compress(as_csv(people).encode())[:-200], "survey.csv.gz"), "w")


def test_zero_weights_are_dropped_with_their_values(saved):
    survey = read_survey(saved("a,w\nx,1\ny,0\nz,2\n"), "w")
    assert survey.variables["a"].labels == ("x", "z")
    assert "Dropped 1 row of zero weight." in survey.notes


def test_limits_are_refused_by_name_before_loading(saved, monkeypatch):
    codes = "a,w\n" + "".join(f"{code},1\n" for code in range(limits.MAX_CODES + 1))
    with pytest.raises(InputError, match=r"column 'a' is over the limit of 20,000 distinct codes"):
        read_survey(saved(codes), "w", categorical="a")
    with pytest.raises(InputError, match="limit of 5,000 columns"):
        read_table(saved(",".join(f"c{place}" for place in range(5_001)) + "\n"))
    monkeypatch.delattr(text_format, "_as_utf8")
    with pytest.raises(InputError, match="limit of 10,000,000 rows"):
        read_table(saved(b"a,w\n" + b"1,1\n" * (limits.MAX_ROWS + 1_000)))
    with pytest.raises(InputError, match="limit of 5,000 columns"):
        read_table(saved(("1;" * 6_000 + "\n") * 3))


def test_formulas_stay_text_and_negative_codes_stay_numbers(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+ de 5", "-x", "-9", "-", "a;=1+1", "'=2+2", "'s"]
    frame = pd.DataFrame({"=a": texts, "w": 1.0})
    write_table([frame], tmp_path / "out.csv", Survey(frame, "w").schema)
    expected = [
        "'=a",
        "'=1+1",
        "'@SUM(A1)",
        "'+ de 5",
        "'-x",
        "-9",
        "-",
        '"a;=1+1"',
        "''=2+2",
        "'s",
    ]
    assert [
        line.split(",")[0] for line in (tmp_path / "out.csv").read_text().splitlines()
    ] == expected
    assert read_survey(tmp_path / "out.csv", "w").frame["=a"].tolist() == texts


@pytest.mark.parametrize("seed", range(8))
def test_any_text_and_number_survive_writing(seed, tmp_path):
    rng = np.random.default_rng(seed)
    letters = list('ab1,;"\n\t |é漢.')
    texts = ["".join(["x", *rng.choice(letters, rng.integers(6)), "y"]) for _ in range(60)]
    numbers = rng.normal(size=60) * 10.0 ** rng.integers(-12, 20, 60)
    frame = pd.DataFrame({"text": texts, "number": numbers, "w": 1 / 3})
    path = tmp_path / ("out.csv", "out.tsv")[seed % 2]
    write_table([frame], path, Survey(frame, "w").schema)
    with path.open(newline="", encoding="utf-8") as stream:
        rows = list(csv.reader(stream, delimiter=",\t"[seed % 2]))[1:]
    assert [(text, float(number)) for text, number, _ in rows] == list(
        zip(texts, numbers, strict=True)
    )
    again = read_survey(path, "w", categorical="text", numeric="number").frame
    pd.testing.assert_frame_equal(again, frame, check_exact=True)
