"""Tables, pairs and single variables against pandas and scipy."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import r2_score

from benchmarks.metrics import plain_total_variation
from raysynth.disclosure.policy import Policy
from raysynth.disclosure.rare_values import ValueCounts
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.scheme import fit_edges
from raysynth.metrics.core.settings import MetricSettings
from raysynth.metrics.fidelity.propensity import PropensityModel
from raysynth.metrics.scoring import ThreadPool, run_metrics
from raysynth.survey.survey import Survey

CATEGORICAL, NUMERIC = ["colour", "sex", "job"], ["age", "hours", "pay"]
NAMES = CATEGORICAL + NUMERIC


def full_tables(frames, names):
    both = pd.concat(frames)
    cells = pd.MultiIndex.from_product([both[name].unique() for name in names])
    shares = [frame.groupby(list(names)).weight.sum().to_dict() for frame in frames]
    return [np.array([one.get(c if len(c) > 1 else c[0], 0) for c in cells]) for one in shares]


def errors(p, q):
    rmse = np.sqrt(np.mean((p - q) ** 2))
    return {
        "srmse": rmse / p.mean(),
        "tvd": np.abs(p - q).sum() / 2,
        "mae": np.abs(p - q).mean(),
        "mare": np.abs(q[p > 0] / p[p > 0] - 1).mean(),
        "chi_squared": ((p - q)[p > 0] ** 2 / p[p > 0]).sum(),
        "nrmse": rmse / np.ptp(p),
        "r_squared": r2_score(p, q),
        "pearson": np.corrcoef(p, q)[0, 1],
        "hellinger": np.sqrt(1 - np.sqrt(p * q).sum()),
        "jensen_shannon": jensenshannon(p, q, 2) ** 2,
    }


@pytest.mark.parametrize("ways", [1, 2, 3])
def test_table_errors_equal_brute_force(files, ways):
    frames = [files.table(role, binned=True) for role in ("holdout", "synthetic")]
    each = [errors(*full_tables(frames, names)) for names in combinations(NAMES, ways)]
    expected, values = pd.DataFrame(each).mean().to_dict(), files.run("tables").values
    assert {name: values[f"{name}_{ways}"] for name in expected} == approx(expected, rel=1e-8)


def test_sampled_tables_miss_the_exact_mean_by_about_their_standard_error():
    rng = np.random.default_rng(0)
    real, synthetic = (
        pd.DataFrame({f"v{i}": rng.choice([*"abcdefg"][: 2 + i % 6], 200) for i in range(50)})
        for _ in range(2)
    )
    survey = Survey(real.assign(weight=1.0), "weight")
    reference, synthetic = Reference(survey), survey.read_like(synthetic)

    def score(seed, **settings):
        pool, settings = ThreadPool(reference), MetricSettings(**settings)
        outcomes = run_metrics(["tables"], reference, synthetic, settings, seed, pool, False)
        return outcomes["tables"].scores["tvd_3"]

    exact, sampled = score(0), [score(seed, exact_tables=8_000) for seed in range(30)]
    assert (exact.status, {one.status for one in sampled}) == ("exact", {"estimate"})
    misses = [(one.value - exact.value) / one.error for one in sampled]
    assert abs(np.mean(misses)) < 0.6
    assert 0.6 < np.std(misses) < 1.4


def test_the_pair_map_is_in_the_file_s_order(files):
    frames = [files.table(role, binned=True) for role in ("holdout", "synthetic")]
    found = files.run("tables").details["pair_errors"]
    for i, j in combinations(range(6), 2):
        expected = plain_total_variation(*frames, [NAMES[i], NAMES[j]])
        assert found[i][j] == found[j][i] == approx(expected, abs=1e-5)


def repeated(files, role, binned=False):
    counts = files.frames[role].query("weight > 0").weight.to_numpy(int)
    return files.table(role, binned).iloc[np.repeat(np.arange(len(counts)), counts)].reset_index()


def test_single_variables_equal_scipy_on_repeated_rows(files):
    real, synthetic = repeated(files, "train"), repeated(files, "synthetic")
    ks = [stats.ks_2samp(real[name].dropna(), synthetic[name].dropna())[0] for name in NUMERIC]
    binned = [files.table(role, binned=True) for role in ("train", "synthetic")]
    values = files.run("variables").values
    assert [values["ks_mean"], values["ks_max"]] == approx([np.mean(ks), max(ks)])
    assert values["tvd_max"] == approx(max(plain_total_variation(*binned, [n]) for n in NAMES))
    blueless = type(files)(
        files.frames | {"synthetic": files.frames["train"].query("colour != 'blue'")}
    )
    lost = blueless.run("variables").values["lost_max"]
    assert lost == approx(binned[0].query("colour == 'blue'").weight.sum())


def test_associations_equal_scipy_on_repeated_rows(files):
    roles = ("holdout", "synthetic")
    real, synthetic = (repeated(files, role)[NUMERIC].corr().to_numpy() for role in roles)
    binned = [repeated(files, role, binned=True) for role in roles]
    v = [
        [stats.contingency.association(pd.crosstab(one[a], one[b])) for one in binned]
        for a, b in combinations(NAMES, 2)
    ]
    shares = [files.table(role) for role in roles]
    tvd = [plain_total_variation(*shares, list(pair)) for pair in combinations(CATEGORICAL, 2)]
    assert files.run("associations").values == approx(
        {
            "correlation_similarity": 1
            - np.abs(real - synthetic)[np.triu_indices(3, 1)].mean() / 2,
            "contingency_similarity": 1 - np.mean(tvd),
            "cramers_v_error": np.abs(np.diff(v)).mean(),
        }
    )


def test_unseen_pairs_equal_brute_force(files):
    train, holdout, synthetic = (files.table(role, binned=True) for role in files.frames)
    real = pd.concat([train, holdout.assign(home=holdout.home + 1_000)], ignore_index=True)
    unseen, impossible = np.zeros((2, len(synthetic)), bool)
    alone = np.zeros(len(real), bool)
    for a, b in combinations(NAMES, 2):
        seen = set(zip(real[a], real[b], strict=True))
        new = np.array([pair not in seen for pair in zip(synthetic[a], synthetic[b], strict=True)])
        counts = [synthetic[name].map(real[name].value_counts()).fillna(0) for name in (a, b)]
        unseen |= new
        impossible |= new & (counts[0] * counts[1] / len(real) >= 10).to_numpy()
        alone |= (real.groupby([a, b]).home.transform("nunique") == 1).to_numpy()
    result, weights = files.run("impossible"), synthetic.weight
    assert impossible.any()
    assert result.values == approx(
        {"ssciot": weights @ unseen, "impossible_share": weights @ impossible}
    )
    shares = np.append(train.weight * len(train), holdout.weight * len(holdout)) / len(real)
    assert result.yardsticks["ssciot"] == approx(shares @ alone)


def test_zeros_equal_brute_force(files):
    train, holdout, synthetic = (
        list(files.table(role, binned=True)[NAMES].itertuples(index=False)) for role in files.frames
    )
    weights = files.table("synthetic").weight
    assert files.run("zeros").values == approx(
        {
            "structural_zeros": weights @ [row not in train + holdout for row in synthetic],
            "sampling_zeros": weights @ [row in holdout and row not in train for row in synthetic],
        }
    )


def test_the_robustness_curve_ends_at_the_score_itself(files):
    curves = files.run("robustness").details
    assert curves["rows"][-1] == len(files.holdout)
    assert curves["synthetic"][-1] == approx(files.run("tables").values["srmse_3"])
    assert curves["ssciot"][-1] == approx(files.run("impossible").values["ssciot"])
    assert curves["ssciot"] == sorted(curves["ssciot"], reverse=True)


def test_auc_and_pmse_equal_their_definitions(files):
    sides = files.reference.holdout_rows, files.reference.encode(files.synthetic)
    propensity = PropensityModel(*sides, np.random.default_rng(0))
    scores = propensity.fit(propensity.is_synthetic)[0]
    (p, q), (w, v) = np.split(scores, [len(sides[0])]), (one.weights for one in sides)
    assert propensity.auc(scores) == approx(w @ ((np.sign(q - p[:, None]) + 1) / 2) @ v)
    pmse = (w @ (p - 0.5) ** 2 + v @ (q - 0.5) ** 2) / 2
    assert propensity.pmse(propensity.is_synthetic, scores) == approx(pmse, rel=1e-5)
    assert not set(propensity.households[propensity.fold]) & set(
        propensity.households[~propensity.fold]
    )


@pytest.mark.parametrize("seed", range(60))
def test_bins_hold_five_households_or_none_and_no_edge_is_a_rare_value(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([3, 12, 40, 400])
    numbers = rng.lognormal(2, 2, size).round(seed % 3 - 1) * (
        rng.random(size) < rng.random() + 0.1
    )
    households = rng.integers(0, size, size)
    edges = fit_edges(ValueCounts.of(numbers, rng.lognormal(0, 2, size), households, Policy()))
    holders = pd.Series(households).groupby(numbers).nunique()
    assert not np.isin(edges, holders.index[holders < 5]).any()
    in_bins = pd.Series(households).groupby(np.digitize(numbers, edges)).nunique()
    assert not len(edges) or in_bins.min() >= 5
