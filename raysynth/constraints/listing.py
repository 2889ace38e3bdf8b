"""Learned rules in words, for review."""

import json
import re

import numpy as np

from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.constraints.formulas import CONSTANT, Formula, gate_name
from raysynth.constraints.structural_zeros import unpack
from raysynth.encoding.encoder import Encoder
from raysynth.groups.plan import GAP, RATIO, SIZE, Stage
from raysynth.survey.variable import MISSING


def list_rules(logic: ConstraintSet, firm_only: bool) -> list[str]:
    """Formulas, then exclusions. The latter are spelled as written rules are."""
    lines = []
    for variable, encoder in enumerate(logic.encoders):
        for state, formula in logic.formulas_by_state(variable).items():
            share = logic.encoders[variable - 1].shares[state]
            if GAP not in formula:
                lines.append(f"{_name(encoder.name)} = {_sum(formula)}  # in {share:.1%} of rows")
    exclusions = logic.firm if firm_only else logic.exclusions
    hidden = set(map(gate_name, logic.formulas))
    if plan := logic.plan:
        hidden |= {SIZE, RATIO, GAP, *plan.names(Stage.CONTEXT, Stage.TOTALS)}
    shown = [(i, one) for i, one in enumerate(logic.encoders) if one.name not in hidden]
    for place, (first, cause) in enumerate(shown):
        barred = unpack(exclusions[slice(*logic.starts[first : first + 2])], logic.starts[-1])
        for second, effect in shown[place + 1 :]:
            alike: dict[bytes, list[int]] = {}
            block = barred[:, slice(*logic.starts[second : second + 2])]
            for state in np.flatnonzero(block.any(axis=1)).tolist():
                alike.setdefault(block[state].tobytes(), []).append(state)
            for states in alike.values():
                flags = block[states[0]]
                if flags.mean() < 0.5:
                    demand = f"not ({_states(effect, np.flatnonzero(flags))})"
                else:
                    demand = _states(effect, np.flatnonzero(~flags))
                lines.append(f"if {_states(cause, np.array(states))} then {demand}")
    return lines


def _name(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name}`"


def _sum(formula: Formula) -> str:
    text = ""
    for term, coefficient in formula.items():
        size = abs(coefficient)
        scale = "" if size == 1 else f" / {1 / size:g}" if size < 1 else f" * {size:g}"
        part = f"{size:.12g}" if term == CONSTANT else _name(term) + scale
        text += f" {'+' if coefficient > 0 else '-'} {part}"
    return text.removeprefix(" + ").strip()


def _states(encoder: Encoder, states: np.ndarray) -> str:
    name = _name(encoder.name)
    labels = [encoder.labels[state] for state in states if state < len(encoder.labels)]
    codes = [json.dumps(label, ensure_ascii=False) for label in labels if label != MISSING]
    parts = [f"{name} is missing"] if MISSING in labels else []
    if codes:
        parts.append(
            f"{name} = {codes[0]}" if len(codes) == 1 else f"{name} in ({', '.join(codes)})"
        )
    bins = states[len(labels) :] - len(encoder.labels)
    for run in np.split(bins, np.flatnonzero(np.diff(bins) > 1) + 1) if len(bins) else []:
        ends = encoder.ranges[0, run[0]], encoder.ranges[1, run[-1]]
        low, high = (np.format_float_positional(end, trim="-") for end in ends)
        # A rule holds beyond a top code, so the last bin is listed without its end.
        limit = f" and {name} <= {high}" if run[-1] < len(encoder.bins) - 1 else ""
        parts.append(f"{name} = {low}" if low == high else f"{name} >= {low}{limit}")
    return " or ".join(parts)
