"""Identity and attribute disclosure from key variables: synthpop's UiO, repU, DiSCO and DCAP."""

import numpy as np
import pandas as pd

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.default_keys import keys_and_targets


class KeyGroups:
    """For each real row, the rows of either file that give its answers to some variables."""

    def __init__(self, real: np.ndarray, synthetic: np.ndarray, weights: np.ndarray) -> None:
        index, distinct = pd.factorize(np.append(real, synthetic))
        ours, theirs = np.split(index, [len(real)])
        self.real = np.bincount(ours)[ours]
        self.synthetic = np.bincount(theirs, minlength=len(distinct))[ours]
        self.synthetic_weight = np.bincount(theirs, weights, len(distinct))[ours]


def _compute(case: Case) -> Result:
    keys, targets = keys_and_targets(case)
    if not keys:
        raise NotApplicableError("no variable looks like a key; name some in the setting keys")
    sides, names = (case.real, case.synthetic), case.real.scheme.names
    ours, theirs = (side.records(keys) for side in sides)
    known = KeyGroups(ours, theirs, case.synthetic.weights)
    unique, found = known.real == 1, known.synthetic > 0
    values = {"uio": unique.mean(), "repu": (unique & (known.synthetic == 1)).mean()}
    by_target = {}
    for target in targets:
        real, synthetic = (side.answer_hashes(target, binned=True) for side in sides)
        right = KeyGroups(ours + real, theirs + synthetic, case.synthetic.weights)
        chances = right.synthetic_weight[found] / known.synthetic_weight[found]
        by_target[names[target]] = {
            "dorig": (right.real == known.real).mean(),
            "disco": (found & (right.synthetic == known.synthetic)).mean(),
            "dcap": chances.sum() / len(case.real),
        }
    values |= pd.DataFrame(by_target).mean(axis=1).to_dict()
    details = {
        "keys": [names[key] for key in keys],
        "targets": by_target,
        "picked": [name for name in ("keys", "targets") if not getattr(case.settings, name)],
    }
    return Result(values, details, reason="no variable is left to be a target")


METRIC = Metric(
    "Keys and targets",
    "exposure",
    "Shares of respondents, who count alike. Keys must match exactly; a numeric target is "
    "disclosed if its bin is. Dorig, DiSCO and DCAP are means over the targets. The yardstick "
    "is what releasing other real people would disclose about these.",
    _compute,
    {
        "uio": Measure("UiO: unique on the keys in the real file", None, percent=True),
        "repu": Measure("repU: unique on the keys in both files", None, percent=True),
        "dorig": Measure("Dorig: keys settle the target in the real file", None, percent=True),
        "disco": Measure("DiSCO: the synthetic file settles it, rightly", None, percent=True),
        "dcap": Measure("DCAP: chance of reading off the true target", None, percent=True),
    },
    against="train",
    counts_rows=True,
)
