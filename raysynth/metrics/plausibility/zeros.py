"""Structural and sampling zeros: whole combinations of answers that the training rows lack."""

import numpy as np
import pandas as pd

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.disclosure.copies import matches


def _compute(case: Case) -> Result:
    train, synthetic = case.real, case.synthetic
    records = np.append(train.records(binned=True), synthetic.records(binned=True))
    in_train = matches(records[: len(train)], train.households, records[len(train) :])
    in_holdout = np.zeros(len(records), bool)
    if (holdout := case.reference.holdout_rows) is not None:
        in_holdout = pd.Index(records).isin(holdout.records(binned=True))
    kinds = {"structural_zeros": ~in_train & ~in_holdout}
    if holdout is not None:
        kinds["sampling_zeros"] = ~in_train & in_holdout
    return Result(
        {name: synthetic.weights @ rows[len(train) :] for name, rows in kinds.items()},
        yardsticks={name: train.weights @ rows[: len(train)] for name, rows in kinds.items()},
        reason="needs a holdout of real rows that the generator never saw",
    )


METRIC = Metric(
    "Zeros",
    "plausibility",
    "A row is a structural zero if no real row has all its answers, with numbers in bins, and a "
    "sampling zero if only a holdout row has. With many variables nearly every row is the first, "
    "real ones too: the yardstick sets each training household against all the others.",
    _compute,
    {
        "structural_zeros": Measure("Structural zeros", None, percent=True),
        "sampling_zeros": Measure("Sampling zeros", None, "higher", percent=True),
    },
    against="own",
)
