"""The rules on weights, and on what a metric declares, for every line of the catalogue."""

import json
import pickle
import re

import pandas as pd
import pytest

from raysynth.metrics.catalogue import MEASURES, METRICS

every_metric = pytest.mark.parametrize("name", METRICS)


def same(first, second):
    # SVDD's solver works in single precision, and its centre distance is a square root.
    return first == pytest.approx(second, rel=1e-5, abs=1e-6)


@every_metric
def test_gives_the_scores_that_it_declares(files, name):
    result = files.run(name)
    assert result.values.keys() == METRICS[name].measures.keys()
    assert pickle.loads(pickle.dumps(result)).values == files.run(name).values
    json.dumps([result.values, result.details], allow_nan=False)
    if METRICS[name].against == "own":
        assert result.yardsticks.keys() == result.values.keys()


@every_metric
def test_the_unit_of_the_weights_changes_nothing(files, name):
    scaled = files.changed(lambda frame: frame.assign(weight=frame.weight * 3.3e9 / len(frame)))
    assert same(scaled.run(name).values, files.run(name).values)


@every_metric
def test_a_zero_weight_is_a_dropped_row(files, name):
    def with_ghosts(frame):
        return pd.concat([frame, frame[:9].assign(weight=0.0, pay=1e9, colour="ghost")])

    dropped = files.changed(lambda frame: frame[frame.weight > 0])
    assert same(files.changed(with_ghosts).run(name).values, dropped.run(name).values)


@pytest.mark.parametrize("name", [name for name, one in METRICS.items() if not one.counts_rows])
def test_integer_weights_are_repeated_rows(files, name):
    repeated = files.changed(lambda one: one.loc[one.index.repeat(one.weight)].assign(weight=1.0))
    ours, theirs = (
        {key: value for key, value in one.run(name).values.items() if not MEASURES[key].counts_rows}
        for one in (files, repeated)
    )
    assert same(ours, theirs)


# The first two count people alike. These files have no impossible household; see test_households.
UNMOVED = ("copies", "shadows", "household_faults")


@pytest.mark.parametrize("name", [name for name in METRICS if name not in UNMOVED])
def test_weights_matter(files, name):
    even = files.changed(lambda frame: frame.assign(weight=(frame.weight > 0) * 1.0))
    assert not same(even.run(name, keys=["sex"]).values, files.run(name, keys=["sex"]).values)


def test_score_names_are_distinct_and_suit_mlflow():
    assert len(MEASURES) == sum(len(metric.measures) for metric in METRICS.values())
    assert all(re.fullmatch(r"[a-z0-9_]+", name) for name in MEASURES)
