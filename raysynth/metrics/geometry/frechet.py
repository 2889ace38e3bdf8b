"""The Fréchet distance and its two parts (Annoye and Heuchenne's eq. 12, 32 and 33)."""

import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.points import Points


def _moments(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a factor F of the covariance F'F."""
    mean = points.numbers @ points.weights
    centred = (points.numbers.T - mean) * np.sqrt(points.weights)[:, None]
    return mean, np.asarray(np.linalg.qr(centred, "r"))


def _compute(case: Case) -> Result:
    if not case.real.scheme.numeric:
        raise NotApplicableError("needs a numeric variable")
    real_mean, real = _moments(Points.standardised(case.real))
    synthetic_mean, synthetic = _moments(Points.standardised(case.synthetic))
    location = ((real_mean - synthetic_mean) ** 2).sum()
    # trace(sqrt(C1 C2)) is the nuclear norm of F1 F2', which is accurate for singular C too.
    shared = np.linalg.norm(real @ synthetic.T, "nuc")
    scale = max(0.0, (real**2).sum() + (synthetic**2).sum() - 2 * shared)
    return Result({"fid": location + scale, "fid_location": location, "fid_scale": scale})


METRIC = Metric(
    "Fréchet distance",
    "geometry",
    "The squared Wasserstein-2 distance between two normal distributions with the weighted means "
    "and covariances of the files' standardised numbers.",
    _compute,
    {
        "fid": Measure("FID"),
        "fid_location": Measure("FID, location part"),
        "fid_scale": Measure("FID, scale part"),
    },
)
