"""The waves that a job has not yet processed, and the ledger of those that it has."""

import json
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from glob import glob
from hashlib import file_digest
from pathlib import Path
from typing import Any

from raysynth.atomic import write_text
from raysynth.errors import InputError
from raysynth.messages import log

FORMAT = 1
LEDGER, KEY = "waves.json", "split.key"
# Hidden files, and the names under which copying programs and spreadsheets keep unfinished ones.
UNFINISHED = re.compile(r"^[.~]|[.](part|partial|filepart|crdownload|tmp|temp)$|~$", re.IGNORECASE)


@dataclass(frozen=True)
class Wave:
    path: Path
    digest: str  # of its bytes

    @classmethod
    def of(cls, path: Path) -> "Wave":
        with path.open("rb") as file:
            return cls(path, file_digest(file, "sha256").hexdigest())

    @property
    def name(self) -> str:
        return re.sub(r"\W+", "-", self.path.name.split(".")[0])


class Ledger:
    """The processed waves, by digests of whole files and tables. It names no household."""

    def __init__(self, out: Path) -> None:
        self.out, self.entries = out, list[dict[str, Any]]()
        if (out / LEDGER).exists():
            try:
                stored = json.loads((out / LEDGER).read_text("utf-8"))
                found, self.entries = stored["format"], stored["waves"]
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"{out / LEDGER} is damaged") from error
            if found != FORMAT:
                raise InputError(f"{out / LEDGER} was written by a newer raysynth; upgrade")

    def has(self, field: str, value: str) -> bool:
        return any(entry[field] == value for entry in self.entries)

    def add(self, wave: Wave, data: str, outcome: str, version: int | None = None) -> None:
        entry = {"name": wave.path.name, "file": wave.digest, "data": data, "outcome": outcome}
        self.entries.append(entry | {"version": version})
        stored = json.dumps({"format": FORMAT, "waves": self.entries}, indent=1)
        write_text(self.out / LEDGER, stored, overwrite=True)

    def key(self) -> bytes:
        """The secret key of the hash that gives each household its permanent random number."""
        if not (self.out / KEY).exists():
            write_text(self.out / KEY, secrets.token_hex(16), private=True)
        return (self.out / KEY).read_bytes().strip()


def new_waves(place: Path, ledger: Ledger, settle_seconds: float) -> Iterator[Wave]:
    """The files in a folder, or of a pattern, in the order of their names and numbers."""
    for path in _files(place):
        try:
            wave = Wave.of(path)
        except FileNotFoundError:
            continue  # renamed while earlier waves were processed
        if not ledger.has("file", wave.digest):
            # A copy may keep its source's time of modification, but not its time of change.
            time.sleep(
                min(settle_seconds, max(0, path.stat().st_ctime + settle_seconds - time.time()))
            )
            if path.exists() and Wave.of(path) == wave:
                yield wave
            else:
                log.info(f"{path.name} is still being written, and is left for the next call.")


def latest_wave(place: Path) -> Wave:
    if not (files := _files(place)):
        raise InputError(f"there is no wave in {place}")
    return Wave.of(files[-1])


def _files(place: Path) -> list[Path]:
    if place.exists():
        found = list(place.iterdir()) if place.is_dir() else [place]
    else:
        # The fixed part must exist, or a lost mount would look like a lack of new waves.
        folder = next(one for one in place.parents if not re.search(r"[*?[]", str(one)))
        if not folder.is_dir() or not re.search(r"[*?[]", str(place)):
            raise InputError(f"there is no folder or file {place}")
        found = [Path(name) for name in glob(str(place))]  # noqa: PTH207
    files = [path for path in found if path.is_file() and not UNFINISHED.search(path.name)]
    return sorted(files, key=lambda path: order_of(str(path)))


def order_of(name: str) -> list[str]:
    """The key of a natural sort, in which w9 comes before w10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
