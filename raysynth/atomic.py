"""Writes that appear whole or not at all, and replace nothing unasked."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raysynth.errors import InputError


def check_free(path: Path, overwrite: bool = False) -> None:
    """Refuse a path that holds something already. An empty folder holds nothing."""
    restore_interrupted(path)
    if not overwrite and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(
            f"{path} already exists; choose another path, or pass --overwrite (overwrite=True)"
        )


def check_folder(path: Path) -> None:
    if path.is_file():
        raise InputError(f"{path} is a file; --out names a folder")


@contextmanager
def staged(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a private path at which to write a file or folder; it then becomes `path`."""
    check_free(path, overwrite)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".raysynth-", dir=path.parent))
    try:
        (stage / "new").mkdir()
        draft = stage / "new" / path.name
        yield draft
        check_free(path, overwrite)
        if path.exists() and path.is_dir() != draft.is_dir():
            raise InputError(f"{path} is a {'folder' if path.is_dir() else 'file'}; name another")
        if path.is_dir():  # a rename cannot replace a folder that holds files
            shutil.rmtree(_backup(path), ignore_errors=True)
            path.rename(_backup(path))
            draft.replace(path)
            _backup(path).rename(stage / "old")  # at once, so that no half-deleted backup remains
        else:
            draft.replace(path)
    finally:
        restore_interrupted(path)
        shutil.rmtree(stage)


def restore_interrupted(path: Path) -> None:
    """Put the old folder back, if `staged` was stopped after it had moved that aside."""
    path = path.resolve()
    # Unlike Path.is_dir, this does not raise if the backup's name is too long for a file.
    if not path.exists() and os.path.isdir(_backup(path)):  # noqa: PTH112
        _backup(path).rename(path)


def _backup(path: Path) -> Path:
    return path.with_name(f".raysynth-old-{path.name}")


def write_text(path: Path, text: str, overwrite: bool = False, private: bool = False) -> None:
    with staged(path, overwrite) as draft:
        draft.touch(mode=0o600 if private else 0o666)
        draft.write_text(text, "utf-8")
