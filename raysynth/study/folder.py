"""A run's output folder. Only `release/` in it is for sharing."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from raysynth.atomic import check_free, write_text
from raysynth.errors import InputError
from raysynth.evaluation import Evaluation
from raysynth.release.codebook import codebook
from raysynth.release.model import check_replaceable
from raysynth.survey.files import WRITERS, check_output, write_table
from raysynth.synthesizer import Synthesizer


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
        if self.path.is_file():
            raise InputError(f"{self.path} is a file; --out names a folder")
        check_output(self.synthetic)
        check_replaceable(self["model"], self.overwrite)
        for name in ("release", "job.toml", "scores.json", "report.html"):
            check_free(self[name], self.overwrite)

    def write_model(self, model: Synthesizer, job: str) -> None:
        # An earlier run's release and scores must not pass for this model's.
        earlier = ["scores.json", "report.html", "release/codebook.txt"]
        earlier += [f"release/synthetic{ending}" for ending in WRITERS]
        for path in map(self.__getitem__, earlier):
            check_free(path, self.overwrite)
            path.unlink(missing_ok=True)
        model.save(self["model"], self.overwrite)
        write_text(self["job.toml"], job, self.overwrite, private=True)

    def write_scores(self, evaluation: Evaluation) -> None:
        evaluation.to_json(self["scores.json"])
        evaluation.to_html(self["report.html"])

    def write_release(self, model: Synthesizer, synthetic: pd.DataFrame) -> None:
        write_table([synthetic], self.synthetic, model.model.schema)
        write_text(self["release/codebook.txt"], codebook(model.model, synthetic.columns))
