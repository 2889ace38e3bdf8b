"""A run's output folder. Only `release/` in it is for sharing."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from raysynth.atomic import check_free, write_text
from raysynth.evaluation import Evaluation
from raysynth.io.files import WRITERS, check_output
from raysynth.io.household_file import SUFFIX
from raysynth.model.codebook import codebook
from raysynth.model.storage import check_replaceable
from raysynth.sampling.output import MISSES
from raysynth.synthesizer import Synthesizer

KINDS = ("", f"-{SUFFIX}", f"-{MISSES}")


@dataclass(frozen=True)
class Folder:
    """Other files in it are left alone, and the run's own are replaced only on request."""

    path: Path
    ending: str
    overwrite: bool

    def __getitem__(self, name: str) -> Path:
        return self.path / name

    @property
    def synthetic(self) -> Path:
        return self.path / "release" / f"synthetic{self.ending}"

    def check(self) -> None:
        check_output(self.synthetic)
        check_replaceable(self["model"], self.overwrite)
        for name in ("release", "job.toml", "scores.json", "report.html"):
            check_free(self[name], self.overwrite)

    def write(
        self,
        model: Synthesizer,
        job: str,
        evaluation: Evaluation,
        drafts: list[Path],
        columns: Collection[str],
    ) -> None:
        """The drafts, which have these columns, are released unless a threshold was missed."""
        # An earlier run's release and scores must not pass for this model's.
        earlier = ["scores.json", "report.html", "release/codebook.txt"]
        earlier += [f"release/synthetic{kind}{ending}" for ending in WRITERS for kind in KINDS]
        for path in map(self.__getitem__, earlier):
            check_free(path, self.overwrite)
            path.unlink(missing_ok=True)
        model.save(self["model"], self.overwrite)
        write_text(self["job.toml"], job, self.overwrite, private=True)
        evaluation.to_json(self["scores.json"])
        evaluation.to_html(self["report.html"])
        if not evaluation.missed:
            write_text(self["release/codebook.txt"], codebook(model.model, columns))
            for draft in drafts:
                draft.replace(self["release"] / draft.name)
