"""Each column's kind. Weights and the household key come first, as the later tests use them."""

from dataclasses import replace

import numpy as np

from raysynth.io import dtypes
from raysynth.io.dates import looks_like_dates, proven_order
from raysynth.io.household_file import SECOND
from raysynth.io.limits import MAX_CODES
from raysynth.io.table import CellTable
from raysynth.schema import CODED, Column, Schema
from raysynth.survey.design import group_rows
from raysynth.survey.inference import hints
from raysynth.survey.inference.amounts import is_money, judge_numbers
from raysynth.survey.inference.details import describe
from raysynth.survey.inference.implicates import refuse_implicates
from raysynth.survey.inference.keys import Key, find_household, is_person_number, judge_key
from raysynth.survey.inference.profile import Profile, Verdict
from raysynth.survey.inference.proxies import find_areas, find_proxies
from raysynth.survey.inference.weights import find_weights
from raysynth.survey.schema_file import Declarations, Declared
from raysynth.survey.variable import constant_within

DECLARED = "as declared"
PLACE_KINDS = (*CODED, "numeric", "drop")  # the kinds that the parts of an address may have
MONTH_CODES = 15  # distinct values in a month of birth: 12, and a few for no answer
MIN_PHRASES = 8  # distinct answers; fewer may be the options of a closed question
MIN_UNREPEATED = 5  # the same, for answers of several words that never repeat


def infer_schema(
    table: CellTable, declared: Declarations, weights: np.ndarray
) -> tuple[Schema, list[str]]:
    """The schema, and the columns that may be a household key but are not taken for one."""
    stated = {name: declared.columns.get(name, Declared()).stated() for name in table.columns}
    profiles = {}
    for name, cells in table.columns.items():
        in_file = table.described.get(name, {})
        labels = {**in_file.get("value_labels", {}), **stated[name].get("value_labels", {})}
        known = Column.parse({"kind": "drop", **in_file, **stated[name], "value_labels": labels})
        profiles[name] = Profile(name, cells, known)
    others = [one for name, one in profiles.items() if name != declared.weight]
    refuse_implicates(others, weights)
    keys = {one.name: Key(one, weights, others) for one in others}
    verdicts: dict[str, Verdict] = {name: (kind, DECLARED) for name, kind in declared.kinds.items()}

    if declared.weight and (second := declared.weight + SECOND) in profiles:
        verdicts.setdefault(second, ("further_weight", "the household file's weight"))

    def open_columns() -> list[Profile]:
        return [profile for name, profile in profiles.items() if name not in verdicts]

    verdicts |= {one.name: found for one in open_columns() if (found := _plain_verdict(one))}
    for name, verdict in find_weights(open_columns(), weights).items():
        if declared.weight or verdict[0] != "further_weight":
            verdicts[name] = verdict
    suggested: list[str] = []
    if "household" not in declared.kinds.values():
        found_keys, suggested = find_household([keys[one.name] for one in open_columns()])
        verdicts |= found_keys
    key_columns = [table.columns[n] for n, (kind, _) in verdicts.items() if kind == "household"]
    households = group_rows(key_columns) if key_columns else None
    if households is not None:
        numbered = (one.name for one in open_columns() if is_person_number(one, households))
        verdicts |= dict.fromkeys(numbered, ("person_number", "counts each household's members"))
    judged = {one.name: _judge(keys[one.name], households) for one in open_columns()}
    verdicts |= judged
    if all(kind != "cluster" for kind, _ in verdicts.values()):
        plain = [one for name, one in profiles.items() if verdicts[name][0] in PLACE_KINDS]
        coarse, fine = find_areas(plain, weights)
        for name in judged.keys() & fine:
            verdicts[name] = "cluster", "numbers small areas, with one weight for each"
            profiles[name] = profiles[name].knowing(within=tuple(coarse))
    schema = Schema(columns={n: p.knowing(kind=verdicts[n][0]).known for n, p in profiles.items()})
    verdicts |= find_proxies([keys[name] for name in judged], table, schema, households)
    suggested = [name for name in suggested if verdicts[name][0] not in ("cluster", "drop")]

    dated = (table.columns[name] for name, (kind, _) in verdicts.items() if kind == "date")
    order = declared.reading.date_order or proven_order(dated)
    columns = {}
    for name, profile in profiles.items():
        kind, reason = verdicts[name]
        codes, identifier = profile.cells.codes, kind == "identifier"
        shared = identifier and households is not None and constant_within(codes, households)
        settled = profile.knowing(kind=kind, reason=reason, shared=shared)
        columns[name] = describe(replace(settled, households=households), stated[name], order)
    return Schema(columns=columns, rules=declared.rules, reading=declared.reading), suggested


def _plain_verdict(profile: Profile) -> Verdict | None:
    """The kind, where the column's own type or spelling decides it."""
    cells = profile.cells
    if not profile.distinct:
        return "categorical", "empty"
    if len(cells.texts) == 1:
        return "categorical", "constant"
    spelled = dtypes.holds_text(cells.dtype) or dtypes.family(cells.dtype) in "iuf"
    birth = profile.hints(hints.BIRTH_DATE)
    if dtypes.holds_dates(cells.dtype) or ((spelled or birth) and looks_like_dates(cells)):
        return "date", "dates"
    if birth and profile.distinct > MONTH_CODES and not (_years(profile) or is_money(profile)):
        return "drop", "by its name, a date or day of birth that cannot be read as a date"
    return None


def _judge(key: Key, households: np.ndarray | None) -> Verdict:
    """The kind of a column that is neither a weight nor the household key."""
    if verdict := judge_key(key, households):
        return verdict
    profile = key.profile
    dtype = profile.cells.dtype
    if dtype.startswith("category") or dtypes.family(dtype) == "b":
        return "categorical", "its type"
    if _free_text(profile):
        return "drop", "free text"
    if profile.holds_numbers:
        return judge_numbers(replace(profile, households=households))
    return "categorical", "text that repeats"


def _free_text(profile: Profile) -> bool:
    """Whether its words seldom repeat. Phrases need less variety for that than single words."""
    if profile.holds_numbers and not profile.cells.words[profile.answers].all():
        return False
    phrases, variety = profile.answers.sum(), profile.variety
    least = MIN_UNREPEATED if variety == 1 and profile.wordy else MIN_PHRASES
    if phrases < least or len(profile.known.value_labels) > phrases / 2:
        return False
    return (variety > 0.3 or profile.distinct > MAX_CODES) if profile.wordy else variety > 0.7


def _years(profile: Profile) -> bool:
    """Whether it holds ages or years, as "age at last birthday" and "date of birth: year" do."""
    numbers = profile.cells.numbers
    return bool(((numbers > 31) & (numbers < 2_100)).sum() > profile.distinct / 2)
