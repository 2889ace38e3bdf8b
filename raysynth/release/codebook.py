"""A short note for whoever receives a synthetic file."""

from collections.abc import Collection
from importlib.metadata import version

from raysynth.release.model import Model

HEAD = """SYNTHETIC DATA: every row is drawn from a model. Some may equal a real person's by chance.
Made by raysynth {version} with the model {name}. Weighted by {weight}, the rows stand for the
survey's population. Standard errors from this file say nothing about the survey's sampling error.
{links}

Columns that differ from the survey's:
"""
LINKS = {
    True: "Households are synthetic too. Their identifiers and person numbers are fresh.",
    False: "Rows are independent persons, and their identifiers are fresh.",
}


def codebook(model: Model, released: Collection[str]) -> str:
    lines = []
    for name, column in model.schema.columns.items():
        changes = []
        if name not in model.variables and name != model.schema.weight:
            changes.append("fresh numbers" if name in released else f"left out ({column.kind})")
        if protection := model.protections.get(name):
            if protection.moved:
                changes.append("rare answers replaced by common ones")
            if protection.capped:
                changes.append("extremes capped" + ("" if protection.mean_kept else ", mean moved"))
        if changes:
            lines.append(f"  {name}: {'; '.join(changes)}\n")
    weight, links = model.schema.weight, LINKS[model.logic.plan is not None]
    head = HEAD.format(version=version("raysynth"), name=model.name, weight=weight, links=links)
    return head + ("".join(lines) or "  none\n")
