"""A local store: an SQLite file beside a folder `artifacts`. It is private, and may be moved."""

import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mlflow.utils.file_utils import local_file_uri_to_path
from sqlalchemy import make_url

from raysynth.backends.mlflow.store import LOCAL_STORE, SQLITE

ARTIFACTS = "artifacts"
# The tables and columns in which MLflow keeps the absolute address of a run's or model's files.
ADDRESSES = (
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
)


@dataclass(frozen=True)
class LocalStore:
    database: Path

    @classmethod
    def at(cls, uri: str) -> Self | None:
        """None if the address is that of a server."""
        return cls(Path(make_url(uri).database or "").resolve()) if uri.startswith(SQLITE) else None

    @property
    def artifacts(self) -> Path:
        return self.database.with_name(ARTIFACTS)

    @property
    def lock(self) -> Path:
        return Path(f"{self.database}.lock")

    def create(self) -> None:
        self.database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database.touch(mode=0o600)
        self.artifacts.mkdir(mode=0o700, exist_ok=True)

    def make_private(self, address: str) -> None:
        """MLflow writes files that all may read. Close those at this address, if in this store."""
        folder = _path(address)
        if folder.is_relative_to(self.artifacts) and folder.exists():
            above = [one for one in folder.parents if one.is_relative_to(self.artifacts)]
            for path in (*above, folder, *folder.rglob("*")):
                _restrict(path)

    def follow_move(self, job: str | None) -> None:
        """If the store was moved or copied, point its addresses to where its files are now."""
        with closing(sqlite3.connect(self.database, timeout=20)) as database, database:
            elsewhere = database.execute(
                "SELECT artifact_location, max(name = ?) FROM experiments WHERE "
                "artifact_location LIKE ? AND artifact_location != ? GROUP BY artifact_location",
                (job, f"file://%/{ARTIFACTS}", self.artifacts.as_uri()),
            )
            for old, job_uses_it in elsewhere.fetchall():
                self._move(database, old, job_uses_it)

    def _move(self, database: sqlite3.Connection, old: str, job_uses_it: bool) -> None:
        """Rewrite the addresses under `old`, which is where `artifacts` used to be."""
        here = self.artifacts.as_uri()
        changes = [
            (table, column, address, here + address.removeprefix(old))
            for table, column in ADDRESSES
            for (address,) in database.execute(
                f"SELECT {column} FROM {table} WHERE instr({column}, ?) = 1", (f"{old}/",)
            )
        ]
        arrived = any(_exists(_path(new)) for *_, new in changes)
        was_store = not _exists(_path(old)) or _exists(_path(old).with_name(self.database.name))
        if not (arrived or (job_uses_it and was_store)):
            return  # it may be a folder that the user chose for an experiment of their own
        update = "UPDATE {0} SET {1} = ? WHERE {1} = ?"
        database.execute(update.format("experiments", "artifact_location"), (here, old))
        for table, column, address, new in changes:
            if _exists(_path(new)) or not _exists(_path(address)):  # else they were left behind
                database.execute(update.format(table, column), (new, address))
                self.make_private(new)  # a copy may have lost its modes
        _restrict(self.database)
        _restrict(self.lock)
        if self.database.parent.name == LOCAL_STORE.parent.name:
            _restrict(self.database.parent)


def _path(address: str) -> Path:
    return Path(local_file_uri_to_path(address))


def _exists(path: Path) -> bool:
    """Unlike Path.exists, this does not raise for a path in another user's folder."""
    return os.access(path, os.F_OK)


def _restrict(path: Path) -> None:
    with suppress(PermissionError):  # only the owner may, and some file systems have no modes
        path.chmod(0o700 if path.is_dir() else 0o600)
