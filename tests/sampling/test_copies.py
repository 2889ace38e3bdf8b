import numpy as np
import pandas as pd
import pytest

import raysynth as rs


def table(columns, rows, seed):
    codes = np.random.default_rng(seed).choice(list("abcd"), (rows, columns))
    return pd.DataFrame(codes, columns=[f"q{n}" for n in range(columns)]).assign(w=1.0)


def matching(rows, real):
    unique = real.drop(columns="w").drop_duplicates(keep=False)
    return len(rows.merge(unique)) / len(rows)


def test_copies_of_unique_rows_are_redrawn():
    real = table(9, 2_000, 0)
    model = rs.Synthesizer("trees", seed=0).fit(rs.Survey(real, "w"))
    assert matching(model.sample(20_000, seed=0), real) > 0.003
    assert "not checked" in model.notes[-1]
    rows = model.sample(20_000, seed=0, exclude=real)
    assert len(rows) == 20_000
    assert matching(rows, real) == 0


@pytest.mark.parametrize("with_holdout", [True, False])
def test_a_narrow_table_keeps_the_rate_of_unseen_rows(with_holdout):
    real, unseen = table(6, 2_000, 0), table(6, 4_000, 1)
    model = rs.Synthesizer("trees", seed=0).fit(rs.Survey(real, "w"))
    holdout = rs.Survey(unseen, "w") if with_holdout else None
    rows = model.sample(20_000, seed=0, exclude=real, holdout=holdout)
    assert matching(rows, real) == pytest.approx(matching(unseen, real), abs=0.04)


def test_a_further_weight_or_an_extra_column_hides_no_copy():
    real = table(9, 2_000, 0).assign(w=np.random.default_rng(0).uniform(50, 500, 2_000))
    real["w2"] = real.w * np.random.default_rng(1).uniform(1, 1.3, 2_000)
    survey = rs.Survey(real, "w")
    assert survey.schema.names("further_weight") == ["w2"]
    model = rs.Synthesizer("trees", seed=0).fit(survey)
    rows = model.sample(20_000, seed=0, exclude=real.assign(extra="x"))
    assert matching(rows, real.drop(columns="w2")) == 0
    assert rs.evaluate(survey, real.assign(w2=real.w)).scores["copy_share"] == 1
    with pytest.raises(rs.InputError, match="q3"):
        model.sample(exclude=real.drop(columns="q3"))
