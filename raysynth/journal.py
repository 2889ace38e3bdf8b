"""A job's append-only log of what it has done, which outlasts a kill or a full disk."""

import errno
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

Record = dict[str, Any]

ROOM = 2**20  # bytes of blank lines kept ahead, which a record can overwrite on a full disk


class Journal:
    """One JSON object a line, in a private file. A line that a kill cut short is passed over."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, Lock()
        path.touch(mode=0o600)
        written = path.read_bytes().rstrip(b"\n")
        self._end = len(written)
        self.records: list[Record] = []
        for line in written.splitlines():
            with suppress(ValueError):
                self.records.append(json.loads(line))

    def add(self, kind: str, **fields: Any) -> None:
        line = b"\n" + json.dumps({"kind": kind, **fields}).encode()
        with self._lock, self.path.open("r+b", buffering=0) as file:
            file.seek(self._end)
            if file.write(line) < len(line):
                raise self._full()
            os.fsync(file.fileno())
            self._end += len(line)
            self.records.append(json.loads(line))
            if file.seek(0, os.SEEK_END) < self._end + ROOM:
                with suppress(OSError):
                    file.write(b"\n" * ROOM)

    def find(self, kind: str, **fields: Any) -> list[Record]:
        wanted = {"kind": kind, **fields}.items()
        return [record for record in self.records if wanted <= record.items()]

    def check_room(self) -> None:
        """Call before training starts, so that a full disk cannot keep its result unrecorded."""
        if shutil.disk_usage(self.path.parent).free < ROOM:
            raise self._full()

    def _full(self) -> OSError:
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path.parent))
