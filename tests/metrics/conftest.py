"""Small files with ties, duplicates, blanks, zero weights and unequal sizes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from benchmarks.metrics import one_hot
from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.settings import MetricSettings
from raysynth.metrics.scoring import MetricTask
from raysynth.survey.survey import Survey


def messy_frame(rows, rng, colours):
    age = rng.integers(0, 40, rows)
    frame = pd.DataFrame(
        {
            "colour": rng.choice(colours, rows),
            "sex": rng.choice(["F", "M"], rows, p=[0.7, 0.3]),
            "job": np.where(age < 15, None, rng.choice(["farm", "shop", "mill"], rows)),
            "age": age,
            "hours": np.where(age < 15, np.nan, rng.choice([10, 20, 40], rows)),
            "pay": np.where(age < 20, 0, rng.lognormal(5, 1, rows).round()),
        }
    )
    frame = frame.iloc[np.append(np.arange(rows), [0] * 7 + [1, 2])].reset_index(drop=True)
    weights = rng.integers(1, 5, len(frame)) * (np.arange(len(frame)) % 17 != 16)
    return frame.assign(weight=weights.astype(float), home=rng.integers(0, rows, len(frame)))


@dataclass
class Files:
    frames: dict[str, pd.DataFrame]

    def __post_init__(self):
        kinds = {"numeric": ["age", "hours", "pay"], "categorical": ["colour", "sex", "job"]}
        self.train = Survey(self.frames["train"], "weight", "home", **kinds)
        self.holdout = self.train.read_like(self.frames["holdout"])
        self.synthetic = self.train.read_like(self.frames["synthetic"])
        self.reference = Reference(self.train, self.holdout)

    def changed(self, change):
        return Files({role: change(frame) for role, frame in self.frames.items()})

    def run(self, metric, **settings):
        task = MetricTask(metric, 0, MetricSettings(**settings), (10**6, 10**6), detailed=True)
        return METRICS[metric].compute(task.case(self.reference, self.synthetic))

    def dense(self):
        """The holdout's and the synthetic file's one-hot rows, and then their shares."""
        train, *sides = (self.train.read_like(self.clipped(role)) for role in self.frames)
        return *one_hot(train, *sides), *(one.weights / one.population for one in sides)

    def clipped(self, role):
        """A file as the metrics see it: outliers count as the nearest other value."""
        frame, limits = self.frames[role], self.reference.limits[role == "holdout"]
        return frame.assign(**{name: frame[name].clip(*ends) for name, ends in limits.items()})

    def table(self, role, binned=False):
        """A file's answers as pandas holds them, with `weight` as a share."""
        frame = self.clipped(role).query("weight > 0").reset_index(drop=True)
        frame = frame.assign(weight=frame.weight / frame.weight.sum(), job=frame.job.fillna("none"))
        for coding in self.reference.scheme.codings:
            if coding.scale and binned:
                bins = np.digitize(frame[coding.name], coding.scale.edges)
                frame[coding.name] = np.where(frame[coding.name].isna(), -1, bins)
        return frame


@pytest.fixture(scope="session", params=[0, 1])
def files(request):
    rng, colours = np.random.default_rng(request.param), ["red", "green", "blue"]
    train, holdout = messy_frame(150, rng, colours), messy_frame(70, rng, colours)
    synthetic = messy_frame(90, rng, ["red", "green", "mauve"])
    synthetic.loc[20:29, "job"] = "farm"
    synthetic = pd.concat([synthetic, train[:12], holdout[:3], train[30:36].assign(age=41)])
    frames = {"train": train, "holdout": holdout, "synthetic": synthetic.reset_index(drop=True)}
    return Files(frames)
