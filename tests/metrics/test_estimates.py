"""Estimates and their intervals against R's survey package."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.settings import MetricSettings
from raysynth.metrics.scoring import MetricTask
from raysynth.metrics.utility.estimates import overlap
from raysynth.survey.design import Design
from raysynth.survey.survey import Survey
from raysynth.survey.variance import Z

ANALYSES = [
    {"kind": "mean", "variable": "pay", "by": ["sex"]},
    {"kind": "total", "variable": "pay"},
    {"kind": "share", "variable": "sex", "value": "F", "where": {"job": ["farm", "shop"]}},
    {"kind": "linear", "variable": "pay", "predictors": ["age", "job"]},
    {"kind": "logistic", "variable": "sex", "value": "F", "predictors": ["age"]},
    {"kind": "quantile", "variable": "age", "quantile": 0.4},
]
SCRIPT = """
suppressMessages(library(survey))
d <- subset(read.csv(commandArgs(TRUE)[1]), weight > 0)
design <- svydesign(~cluster, strata = ~stratum, weights = ~weight, data = d)
show <- function(x) cat(sprintf("%.12g %.12g\\n", coef(x), SE(x)), sep = "")
show(svyby(~pay, ~sex, design, svymean, na.rm = TRUE))
show(svytotal(~pay, design, na.rm = TRUE))
show(svymean(~as.numeric(sex == "F"), subset(design, job != "mill")))
show(svyglm(pay ~ age + job, design))
show(svyglm(I(sex == "F") ~ age, design, family = quasibinomial, epsilon = 1e-13))
q <- svyquantile(~age, design, 0.4, df = Inf)
cat(coef(q), diff(as.vector(confint(q))) / 2 / qnorm(0.975), "\\n")
for (type in c("Fay", "BRR")) {
  replicated <- as.svrepdesign(design, type, fay.rho = 0.3 * (type == "Fay"), mse = TRUE)
  show(svytotal(~pay, replicated, na.rm = TRUE))
  write.csv(weights(replicated), paste0(commandArgs(TRUE)[1], type), row.names = FALSE)
}
"""


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(0), np.arange(600)
    effect = rng.normal(0, 40, 24)[rows // 25]
    return pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], 600),
            "job": rng.choice(["farm", "mill", "shop"], 600),
            "age": rng.integers(20, 50, 600),
            "pay": np.where(rows % 11, rng.normal(500, 90, 600) + effect, np.nan).round(),
            "weight": rng.integers(0, 9, 600) * 1.5,
            "stratum": rows // 50,
            "cluster": rows // 25,
        }
    )


def survey_of(frame):
    kinds = {"numeric": ["age", "pay"], "categorical": ["sex", "job"]}
    survey, kept = Survey(frame, "weight", drop=["stratum", "cluster"], **kinds), frame.weight > 0
    survey.design = Design(frame.stratum[kept].to_numpy(), frame.cluster[kept].to_numpy())
    return survey


def analyse(real, synthetic, analyses):
    task = MetricTask("estimates", 0, MetricSettings(analyses=analyses), (10**6, 10**6))
    return METRICS["estimates"].compute(task.case(Reference(real), synthetic)).details["analyses"]


def estimates(real, analyses):
    ends = np.array(
        [line["real"] for one in analyse(real, real, analyses) for line in one["lines"]]
    )
    return np.column_stack([ends[:, 1], (ends[:, 2] - ends[:, 0]) / 2 / Z])


def test_estimates_and_errors_equal_r(frame, tmp_path):
    probe = ["Rscript", "-e", "library(survey)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs R with the survey package")
    frame.to_csv(tmp_path / "data", index=False)
    (tmp_path / "script.R").write_text(SCRIPT)
    printed = subprocess.check_output(["Rscript", "script.R", "data"], cwd=tmp_path, text=True)
    expected, real = np.loadtxt(printed.splitlines()), survey_of(frame)
    assert estimates(real, ANALYSES) == approx(expected[:-2], rel=1e-6)
    for kind, total in zip(("Fay", "BRR"), expected[-2:], strict=True):
        real.design = Design(replicates=pd.read_csv(tmp_path / f"data{kind}").to_numpy(float))
        assert estimates(real, ANALYSES[1:2])[0] == approx(total, rel=1e-6)


def test_more_synthetic_rows_do_not_narrow_an_interval(frame):
    real = survey_of(frame)
    tenfold = real.read_like(pd.concat([frame] * 10).assign(weight=lambda one: one.weight / 10))
    for one in analyse(real, tenfold, ANALYSES):
        assert [line["overlap"] for line in one["lines"]] == approx([1] * len(one["lines"]))


def test_a_lost_domain_and_a_separated_regression_give_no_number(frame):
    real = survey_of(frame.assign(sex=np.where(frame.age > 30, "F", "M")))
    means, logistic = analyse(real, real.read_like(frame.query("sex == 'M'")), ANALYSES[::4])
    assert [line["synthetic"] is None for line in means["lines"]] == [True, False]
    assert not logistic["lines"] and "did not converge" in next(iter(logistic["left_out"]))


@pytest.mark.parametrize("answering", [0, 1, 4])
@pytest.mark.parametrize("job", ["farm", "mill"])
def test_a_regression_drops_a_level_that_few_answer_in(frame, job, answering):
    rare = frame.index[(frame.job == job) & (frame.weight > 0) & frame.pay.notna()]
    sparse = frame.assign(pay=frame.pay.mask(frame.index.isin(rare[answering:])))
    analysis = {"kind": "linear", "variable": "pay", "predictors": ["job"]}
    rest = frame.query("job != @job").dropna().groupby("job")
    first, second = rest.apply(lambda one: np.average(one.pay, weights=one.weight))
    assert estimates(survey_of(sparse), [analysis])[:, 0] == approx([first, second - first])


def test_overlap():
    assert overlap(np.array([0, 4]), np.array([3, 5])) == approx((1 / 4 + 1 / 2) / 2)
    assert overlap(np.array([0, 1]), np.array([3, 4])) == -2
    assert overlap(np.array([2, 2]), np.array([2, 2])) == 1
