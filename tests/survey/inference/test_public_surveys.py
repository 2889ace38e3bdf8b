import json

import numpy as np
import pytest

from raysynth.io.files import read_table, write_table
from raysynth.survey.survey import read_survey

EPH = {
    "household": ["CODUSU", "NRO_HOGAR"],
    "date": ["CH05"],
    "further_weight": ["PONDIIO", "PONDII", "PONDIH"],
}
ACS = {"household": [], "further_weight": ["WGTP"], "numeric": ["AGEP", "PINCP", "POVPIP"]}
RAW = {
    **{f"eph_{wave}": ("PONDERA", EPH) for wave in ("2019q1", "2019q3", "2020q2")},
    **{f"acs_nist_national_{year}": ("PWGTP", ACS) for year in (2018, 2019)},
    "nhts_2022_households": (
        "wthhfin",
        {
            "identifier": ["houseid"],
            "stratum": ["stratumid"],
            "further_weight": ["wthhfin5d", "wthhfin2d"],
        },
    ),
    "nhts_2022_persons": (
        "wtperfin",
        {
            "household": ["houseid"],
            "person_number": ["personid"],
            "further_weight": ["wtperfin5d", "wtperfin2d"],
        },
    ),
    "nhts_2022_trips": (
        "wttrdfin",
        {
            "household": ["houseid"],
            "identifier": ["tdcaseid"],
            "drop": ["vehcaseid"],  # the household key, followed by a vehicle's number
            "further_weight": ["wttrdfin5d", "wttrdfin2d"],
        },
    ),
    "gss_panel_2006": (
        "wtpannr123",
        {
            "household": ["firstid"],
            "person_number": ["wave"],
            "stratum": ["vstrat"],
            "cluster": ["vpsu"],
        },
    ),
    "casen_2020": (
        "expr",
        {"household": ["folio"], "stratum": ["estrato"], "cluster": ["cod_upm"]},
    ),
    "recs_2015": (
        "NWEIGHT",
        {"identifier": ["DOEID"], "replicate_weight": [f"BRRWT{n}" for n in range(1, 97)]},
    ),
}
# Kinds that hold in whichever of these files has the column.
ANSWERS = {
    **dict.fromkeys(["CH06", "P21", "IPCF", "edad", "ing_aut_hog", "cnttdtr"], "numeric"),
    **dict.fromkeys(["PP04B_COD", "PP04D_COD", "INDP", "whyfrom", "whyto"], "categorical"),
    **dict.fromkeys(["PP09A_ESP", "PP09C_ESP"], "drop"),
}
# A column of each file, with one of its value labels, and a missing code that it holds.
NATIVE = {
    "haven/hadley.sas7bdat": ("gender", ("f", "Female"), None),
    "haven/labelled-num-na.sav": ("VAR00002", ("1", "This is one"), "9"),
    "haven/labelled-str.sav": ("gender", ("M", "Male"), None),
    "haven/tagged-na-double.dta": ("x", (".a", "apple"), ".h"),
    "haven/tagged-na-int.dta": ("x", (".a", "apple"), ".z"),
    "haven/tagged-na.sas7bdat": ("x", (".Z", "Zebra"), ".H"),
    "haven/umlauts.sav": ("var1", ("1", "the ä umlaut"), None),
    "pyreadstat/hebrews.sav": ("ותק_ב", None, None),
    "pyreadstat/missing_char.sav": ("mychar", ("a", "labeled"), "Z"),
    "pyreadstat/missing_test.dta": ("var1", (".a", "missing"), ".a"),
    "pyreadstat/missing_test.sas7bdat": ("var1", (".A", "missing"), ".A"),
    "pyreadstat/missing_test.sav": ("var1", ("1", "missing"), "1"),
    "pyreadstat/ordered_category.sav": ("Col1", ("1", "high"), None),
    "pyreadstat/sample.dta": ("myord", ("2", "medium"), None),
    "pyreadstat/sample.por": ("MYORD", ("2", "medium"), None),
    "pyreadstat/sample.sas7bdat": ("myord", None, None),
    "pyreadstat/sample.sav": ("myord", ("2", "medium"), None),
    "pyreadstat/sample.xpt": ("MYORD", None, None),
    "pyreadstat/sample.zsav": ("myord", ("2", "medium"), None),
    "pyreadstat/sample_missing.sav": ("myord", ("-1", "missing"), "-3"),
    "pyreadstat/test_data_linux.sas7bdat": ("SEXA", ("1", "Male"), None),
}


@pytest.mark.parametrize("name", RAW)
def test_a_raw_file_needs_only_its_weight(name, surveys):
    weight, expected = RAW[name]
    survey = read_survey(surveys / "raw" / f"{name}.csv.gz", weight)
    assert {kind: survey.schema.names(kind) for kind in expected} == expected
    assert len(survey.notes) <= 15
    for column, kind in ANSWERS.items():
        assert column not in survey.schema.columns or survey.schema.columns[column].kind == kind


@pytest.mark.parametrize("name", ["eph", "acs", "recs"])
def test_inferred_kinds_differ_from_declared_ones_only_gently(name, surveys):
    declared = json.loads((surveys / "bench" / name / "columns.json").read_text())
    survey = read_survey(surveys / "bench" / name / "train.csv.gz", declared["weight"])
    assert set(declared["categorical"]) <= set(survey.schema.names("categorical"))
    for missed in set(declared["numeric"]) - set(survey.schema.names("numeric")):
        assert len(survey.variables[missed].labels) < 20


@pytest.mark.parametrize("name", NATIVE)
def test_a_packages_own_file_reads_with_labels_and_missing_codes(name, surveys):
    column, label, missing = NATIVE[name]
    table = read_table(surveys / "native" / name)
    described, texts = table.described[column], table.columns[column].texts.to_pylist()
    assert len(table) > 0
    assert label in described["value_labels"].items() if label else not described["value_labels"]
    if missing:
        assert missing in texts
        assert missing in described["missing"] or missing.startswith(".")


def test_csv_and_spss_give_one_survey_which_r_reads_with_labels(surveys, tmp_path, echo, haven):
    text, spss = (
        read_survey(surveys / "native" / f"enemdu_2017m03.{end}", "fexp") for end in ("csv", "sav")
    )
    np.testing.assert_allclose(text.weights, spss.weights, rtol=1e-13)
    assert list(text.variables) == list(spss.variables)
    assert spss.schema.names("cluster") == ["zona", "sector"]
    for name, variable in text.variables.items():
        assert variable.labels == spss.variables[name].labels
        np.testing.assert_array_equal(variable.codes, spss.variables[name].codes)
    zoned = read_survey(surveys / "native" / "enemdu_2017m03.sav", "fexp", categorical="zona")
    write_table([echo(zoned)[:50]], tmp_path / "out.sav", zoned.shareable_schema())
    printed = haven(
        f'a <- haven::read_sav("{tmp_path / "out.sav"}");'
        'writeLines(c(attr(a$vi02, "label"), names(attr(a$area, "labels")), a$zona[1]))'
    )
    assert printed == ["VI02. Tipo de vivienda", "Urbana", "Rural", "001"]
