"""Copies, closest records, keys and attacks against brute force."""

import numpy as np
import pandas as pd
from pytest import approx

from raysynth.metrics.disclosure.dcr import ClosestRecords
from raysynth.metrics.solvers.transport import wasserstein_2
from raysynth.survey.estimators import Distribution

NUMERIC = ["age", "hours", "pay"]
NAMES = ["colour", "sex", "job", *NUMERIC]


def differences(left, right):
    left, right = (frame[NAMES].fillna(-1).to_numpy(object) for frame in (left, right))
    return (left[:, None] != right).sum(axis=2)


def talk_distances(files, left, right, names=NAMES):
    parts = [files.table(role) for role in ("train", "holdout")]
    real = pd.concat([part.assign(weight=part.weight * len(part)) for part in parts])
    squares = np.zeros((len(left), len(right)))
    for name in names:
        ours, theirs = left[name].to_numpy(), right[name].to_numpy()
        if name in NUMERIC:
            held = real.dropna(subset=name)
            below = [(np.sign(x[:, None] - held[name].to_numpy()) + 1) / 2 for x in (ours, theirs)]
            p, q = (np.nan_to_num(one @ held.weight / held.weight.sum(), nan=0.5) for one in below)
            squares += (p[:, None] - q) ** 2
            ours, theirs = np.isnan(ours), np.isnan(theirs)
        squares += ours[:, None] != theirs
    return np.sqrt(squares).round(7)


def test_copies_equal_brute_force(files):
    train, synthetic = files.table("train"), files.table("synthetic")
    closest = differences(synthetic, train).min(axis=1)
    own = train.home.to_numpy()[:, None] == train.home.to_numpy()
    control = np.where(own, 9, differences(train, train)).min(axis=1)
    result = files.run("copies")
    for name, most in (("copy_share", 0), ("near_copy_share", 1)):
        assert result.values[name] == approx(np.mean(closest <= most))
        assert result.yardsticks[name] == approx(np.mean(control <= most))
    assert result.values["repeated_share"] == approx(synthetic.duplicated(NAMES).mean())


def test_shadows_equal_brute_force(files):
    train, synthetic = files.table("train"), files.table("synthetic")

    def share(distances):
        nearest = np.sort(pd.DataFrame(distances.T).groupby(train.home).min().to_numpy(), axis=0)
        return np.mean(nearest[0] < nearest[1] / 2 - 1e-7)

    own = train.home.to_numpy()[:, None] == train.home.to_numpy()
    controls = np.where(own, np.inf, talk_distances(files, train, train))
    result = files.run("shadows")
    assert result.values["shadow_share"] == approx(share(talk_distances(files, synthetic, train)))
    assert result.yardsticks["shadow_share"] == approx(share(controls))


def test_closest_records_equal_brute_force(files):
    train, holdout, synthetic = (files.table(role) for role in files.frames)
    to_train, to_holdout = (talk_distances(files, synthetic, part) for part in (train, holdout))
    reference, weights, size = files.reference, synthetic.weight.to_numpy(), len(holdout)
    thinned, rows = reference.train_rows.take(np.arange(size)), reference.encode(files.synthetic)
    found = ClosestRecords.of(
        thinned, reference.holdout_rows, rows, np.random.default_rng(0)
    ).scores()

    ours, theirs = to_train[:, :size].min(axis=1), to_holdout.min(axis=1)
    counts = files.synthetic.weights.astype(int)
    gaps = np.sort(np.repeat(ours, counts)) - np.sort(np.repeat(theirs, counts))
    assert found["wasserstein_dcr"] == approx(np.sqrt(np.mean(gaps**2)), rel=1e-5)
    assert found["nearer_share"] == approx(weights @ ((ours < theirs) + (ours == theirs) / 2))
    assert found["dcr_shift"] == approx(weights @ (theirs - ours), abs=1e-6)

    both = np.hstack([to_train, to_holdout])
    tied = both == both.min(axis=1, keepdims=True)
    share, chance = (
        np.mean(tied[:, : len(train)].sum(1) / tied.sum(1)),
        len(train) / both.shape[1],
    )
    assert files.run("closest").values["memorised_share"] == approx((share - chance) / (1 - chance))


def test_wasserstein_2_of_a_shift_is_the_shift():
    numbers, weights = np.random.default_rng(0).random((2, 50))
    assert wasserstein_2(*(Distribution.of(numbers + by, weights) for by in (0, 3))) == approx(3)


def test_key_measures_equal_brute_force(files):
    real, synthetic, keys = files.table("train"), files.table("synthetic"), ["sex", "age"]
    each = []
    for _, row in real.iterrows():
        ours, theirs = (
            one[(one.sex == row.sex) & (one.age == row.age)] for one in (real, synthetic)
        )
        right = theirs.job == row.job
        each.append(
            {
                "uio": len(ours) == 1,
                "repu": len(ours) == 1 and len(theirs) == 1,
                "dorig": ours.job.nunique() == 1,
                "disco": len(theirs) > 0 and right.all(),
                "dcap": np.average(right, weights=theirs.weight) if len(theirs) else 0,
            }
        )
    expected = pd.DataFrame(each).mean().to_dict()
    assert files.run("keys", keys=keys, targets=["job"]).values == approx(expected)


def test_attacks_equal_brute_force(files):
    members, controls, synthetic = (files.table(role) for role in files.frames)

    def guessed(victims):
        distances = talk_distances(files, victims, synthetic, ["sex", "age"])
        weights = (distances == distances.min(axis=1, keepdims=True)) * synthetic.weight.to_numpy()
        right = victims.job.to_numpy()[:, None] == synthetic.job.to_numpy()
        return np.mean((weights * right).sum(axis=1) / weights.sum(axis=1))

    ours, theirs = (
        talk_distances(files, one, synthetic).min(axis=1) for one in (members, controls)
    )
    limit = np.sort(theirs)[int(np.ceil(len(theirs) / 10)) - 1]
    accused = [np.mean((one < limit) | (one == 0)) for one in (ours, theirs)]
    result = files.run("attacks", keys=["sex", "age"], targets=["job"])
    assert result.values == approx(
        {
            "membership_risk": (accused[0] - accused[1]) / (1 - accused[1]),
            "membership_auc": np.mean((np.sign(theirs - ours[:, None]) + 1) / 2),
            "attribute_risk": (guessed(members) - guessed(controls)) / (1 - guessed(controls)),
        }
    )
    for name, (low, high) in result.intervals.items():
        assert low < result.values[name] < high
