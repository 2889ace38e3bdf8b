"""The generators of a comparison, each with its own job."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from raysynth.errors import InputError
from raysynth.generators import GENERATORS, generator_class
from raysynth.generators.baselines import BASELINES, BaselineSettings
from raysynth.jobs.job import CompareSettings, GeneratorEntry, Job


@dataclass(frozen=True)
class ComparisonSpec:
    jobs: dict[str, Job]
    baselines: dict[str, tuple[str, BaselineSettings]]

    @classmethod
    def of(cls, job: Job) -> Self:
        """The job's own settings and search space go to each of our generators that has them."""
        listed = tuple(GENERATORS) if job.compare.generators is None else job.compare.generators
        entries = [GeneratorEntry(model=one) if isinstance(one, str) else one for one in listed]
        names = [*(one.name or one.model for one in entries), *job.compare.files]
        if not names:
            raise InputError("setting compare: there is no generator and no file to compare")
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"setting compare: {twice[0]!r} is listed twice; give one a name")
        spec = cls({}, {})
        for name, entry in zip(names, entries, strict=False):
            try:
                spec._add(name, entry, job)
            except InputError as error:
                raise InputError(f"generator {name}: {error}") from error
        known = {key for one in spec.jobs.values() for key in _names(one.model)}
        for key in (*job.settings, *job.final, *job.search.space):
            if spec.jobs and key not in known:
                valid = ", ".join(sorted(known))
                raise InputError(f"unknown setting {key!r}; the valid ones are {valid}")
        return spec

    def _add(self, name: str, entry: GeneratorEntry, job: Job) -> None:
        if entry.model in BASELINES:
            if entry.space:
                raise InputError("a baseline is not searched, so it takes no space")
            self.baselines[name] = entry.model, BaselineSettings.parse(entry.settings | entry.final)
            return

        def shared(values: Mapping[str, Any]) -> dict[str, Any]:
            kept = _names(entry.model) - entry.settings.keys()
            return {key: value for key, value in values.items() if key in kept}

        space = shared(job.search.space) | entry.space
        self.jobs[name] = job.model_copy(
            update={
                "model": entry.model,
                "settings": shared(job.settings) | entry.settings,
                "final": shared(job.final) | entry.final,
                "search": job.search.model_copy(update={"space": space}),
                "compare": CompareSettings(),
            }
        )
        self.jobs[name].check()


def _names(model: str) -> set[str]:
    return generator_class(model).Settings.valid_names()
