"""Keys, targets and analyses for users who name none. Picks rest on answers, never on names."""

import numpy as np

from raysynth.metrics.core.base import Case
from raysynth.metrics.core.rows import CodedRows
from raysynth.survey.analysis import Analysis
from raysynth.survey.variable import MISSING

KEYS, TARGETS = 8, 3  # at most; more keys would make every respondent unique
UNIQUE = 0.1  # keys are added until they single out this share of the respondents
FINER = 1.25  # and only if they make this many times as many groups
KEY_VALUES = 120  # room for an age in years
DOMAIN_VALUES = 8  # few enough to leave large domains
DOMINANT = 0.9  # a variable whose commonest answer has more than this share tells little


def keys_and_targets(case: Case) -> tuple[list[int], list[int]]:
    """Keys (quasi-identifiers) are the first that nearly all answer; targets, the most varied."""
    train, chosen = case.reference.train_rows, case.settings
    keys = [train.scheme.names.index(name) for name in chosen.keys]
    targets = [train.scheme.names.index(name) for name in chosen.targets]
    if not keys:
        facts = [index for index in _widely_answered(train, KEY_VALUES) if index not in targets]
        keys = _identifying(train, facts)[: max(1, len(train.codes) - 1)]
    if not targets:
        targets = [index for index in _most_varied(train) if index not in keys][:TARGETS]
    return keys, targets


def pick_analyses(train: CodedRows) -> list[Analysis]:
    names, numeric, varied = train.scheme.names, train.scheme.numeric, _most_varied(train)
    amounts = [names[index] for index in varied if index in numeric]
    facts = [index for index in _widely_answered(train, DOMAIN_VALUES) if index not in numeric]
    groups = [names[index] for index in varied if index in facts[:5]]
    by = tuple(groups[:1])
    analyses = [Analysis(kind="mean", variable=name) for name in amounts[:6]]
    analyses += [Analysis(kind="quantile", variable=name) for name in amounts[:2]]
    analyses += [Analysis(kind="share", variable=name) for name in groups[:3]]
    if by:
        analyses += [Analysis(kind="mean", variable=name, by=by) for name in amounts[:2]]
    if by and len(amounts) > 1:
        analyses.append(Analysis(kind="linear", variable=amounts[1], predictors=tuple(groups[:2])))
    if not amounts:
        analyses += [Analysis(kind="share", variable=name, by=by) for name in groups[1:2]]
    return analyses


def _group_sizes(train: CodedRows, variables: list[int]) -> np.ndarray:
    return np.unique(train.records(variables), return_counts=True)[1]


def _identifying(train: CodedRows, facts: list[int]) -> list[int]:
    keys: list[int] = []
    groups = np.array([len(train)])
    for fact in facts:
        finer = _group_sizes(train, [*keys, fact])
        if len(finer) >= FINER * len(groups):
            keys, groups = [*keys, fact], finer
        if len(keys) == KEYS or (groups == 1).sum() >= UNIQUE * len(train):
            break
    return keys


def _widely_answered(train: CodedRows, most_values: int) -> list[int]:
    facts = []
    for index, coding in enumerate(train.scheme.codings):
        counts = _group_sizes(train, [index])
        blank = MISSING in coding.labels and train.codes[index] == coding.labels.index(MISSING)
        varies = counts.max() <= DOMINANT * len(train)
        if len(counts) <= most_values and varies and np.mean(blank) <= 1 - DOMINANT:
            facts.append(index)
    return facts


def _most_varied(train: CodedRows) -> list[int]:
    """Variables that vary, by how seldom two rows give the same answer."""
    counts = [_group_sizes(train, [index]) for index in range(len(train.codes))]
    order = np.argsort([one @ one for one in counts], stable=True)
    return [int(index) for index in order if len(counts[index]) > 1]
