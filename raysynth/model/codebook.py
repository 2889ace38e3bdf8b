"""A short note for whoever receives a synthetic file."""

from collections.abc import Collection
from importlib.metadata import version

from raysynth.model.model import Model

HEAD = """SYNTHETIC DATA: every row is drawn from a model. Some may equal a real person's by chance.
Made by raysynth {version} with the model {name}. {weighting}, the rows stand for the
survey's population. Standard errors from this file say nothing about the survey's sampling error.
{links}
Answers that fewer than {least} households gave are replaced by common ones.

Columns that differ further from the survey's:
"""
LINKS = {
    True: "Households are synthetic too. Their identifiers and person numbers are fresh.",
    False: "Rows are independent persons, and their identifiers are fresh.",
}
NOTICEABLE = 0.01  # of the weight; to name less would tell that a rare code occurred


def codebook(model: Model, released: Collection[str]) -> str:
    lines = []
    for name, column in model.schema.columns.items():
        changes = []
        if name == model.schema.weight:
            changes.append("new weights")
        elif name not in model.variables:
            changes.append("fresh numbers" if name in released else f"left out ({column.kind})")
        if column.precision == "year":
            changes.append("only the year is kept, as 1 July")
        if protection := model.protections.get(name):
            if protection.moved > NOTICEABLE:
                changes.append(f"over {NOTICEABLE:.0%} of the answers were rare")
            if protection.capped:
                changes.append("extremes capped" + ("" if protection.mean_kept else ", mean moved"))
        if changes:
            lines.append(f"  {name}: {'; '.join(changes)}\n")
    plan = model.plan
    links = LINKS[plan is not None]
    if plan and plan.left_out:
        links += " Those of rare sizes are left out."
    head = HEAD.format(
        version=version("raysynth"),
        name=model.name,
        weighting=f"Weighted by {model.schema.weight}" if model.schema.weight else "Unweighted",
        links=links,
        least=model.settings.min_households,
    )
    return head + "".join(lines)
