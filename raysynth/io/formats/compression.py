"""Text files, compressed or not, as streams of bytes."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from raysynth.errors import InputError


@contextmanager
def open_bytes(path: Path, mode: Literal["r", "w"]) -> Iterator[Any]:
    ending = path.suffix.lower()
    if ending == ".zip":
        with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive:
            member = path.stem if mode == "w" else _only_member(archive)
            with archive.open(member, mode, force_zip64=True) as packed:
                yield packed
    elif ending == ".gz":
        # Without a time in its header, the same rows give the same bytes.
        with gzip.GzipFile(path, mode, compresslevel=4, mtime=0) as zipped:
            yield zipped
    else:
        opener: Any = {".bz2": bz2.open, ".xz": lzma.open}.get(ending, open)
        with opener(path, mode + "b") as stream:
            yield stream


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(f"{archive.filename} holds {len(names)} files; unpack the survey's")
    return names[0]
