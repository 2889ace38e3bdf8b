"""An earlier wave's network, laid out for this wave's variables and states.

Only what this wave's encoders hold has a place in it, so nothing is kept of a code or a variable
that has become rare or has gone.
"""

import numpy as np

from raysynth.encoding.encoder import Encoder
from raysynth.generators.base import Arrays
from raysynth.generators.sequential.network import Layout


def inherited(
    fresh: Arrays, encoders: list[Encoder], earlier: Arrays, earlier_encoders: list[Encoder]
) -> Arrays:
    """`fresh` parameters, with the earlier ones wherever a variable is in both waves."""
    layout, before = Layout(encoders), Layout(earlier_encoders)
    places = {encoder.name: place for place, encoder in enumerate(earlier_encoders)}
    arrays = {name: earlier[name].copy() for name in ("first_bias", "second", "second_bias")}
    arrays |= {name: np.zeros_like(fresh[name]) for name in ("first", "output")}
    arrays["state_bias"] = fresh["state_bias"].copy()
    moved = np.zeros(len(earlier_encoders), dtype=int)  # each earlier variable's new place
    for variable, encoder in enumerate(encoders):
        if (place := places.get(encoder.name)) is None:
            continue
        moved[place] = variable
        states = _counterparts(encoder, earlier_encoders[place])
        features = before.features[place].toarray()[states] * (states >= 0)[:, None]
        mapping = np.linalg.lstsq(layout.features[variable].toarray(), features, rcond=1e-3)[0]
        new, old = slice(*layout.starts[variable:][:2]), slice(*before.starts[place:][:2])
        arrays["first"][:, new] = earlier["first"][:, old] @ mapping.T
        arrays["output"][new] = mapping @ earlier["output"][old]
        was = before.softmaxes.span(place)
        gains = earlier["state_bias"][was] - np.log(before.shares[was])
        arrays["state_bias"][layout.softmaxes.span(variable)] += gains[states] * (states >= 0)
    # A unit sees up to the same variable as before, and units stay in the order of their degrees.
    degrees = np.maximum.accumulate(moved)[earlier["degrees"]]
    return arrays | {"degrees": np.minimum(degrees, max(0, len(encoders) - 2))}


def _counterparts(encoder: Encoder, earlier: Encoder) -> np.ndarray:
    """Each state's earlier one, or -1. Amounts are matched by rank, as prices move."""
    known = {label: state for state, label in enumerate(earlier.labels)}
    states = np.array([known.get(label, -1) for label in encoder.labels] + [-1] * len(encoder.bins))
    for sign in (-1, 0, 1):
        ours, theirs = (
            len(one.labels) + np.flatnonzero(np.sign(one.ranges.sum(axis=0)) == sign)
            for one in (encoder, earlier)
        )
        if len(ours) and len(theirs):
            shares, before = np.array(encoder.shares)[ours], np.array(earlier.shares)[theirs]
            middles = (np.cumsum(shares) - shares / 2) / shares.sum()
            states[ours] = theirs[np.searchsorted(np.cumsum(before) / before.sum(), middles)]
    return states
