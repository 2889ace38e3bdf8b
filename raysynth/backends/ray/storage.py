"""The folder or S3 prefix in which a job's workers keep their checkpoints."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pyarrow import ArrowException
from pyarrow.fs import FileSelector, FileSystem, LocalFileSystem

from raysynth.errors import InputError

MARKER = "reachable"


@dataclass(frozen=True)
class CheckpointStore:
    files: FileSystem
    path: str

    @classmethod
    def open(cls, address: str, job: str) -> Self:
        """Make the job's own subfolder, with a marker file that every node must be able to see."""
        try:
            if "://" in address:
                files, root = FileSystem.from_uri(address)
            else:
                files, root = LocalFileSystem(), address
                (Path(root) / job).mkdir(mode=0o700, parents=True, exist_ok=True)
            storage = cls(files, f"{root.rstrip('/')}/{job}")
            with files.open_output_stream(f"{storage.path}/{MARKER}") as marker:
                marker.write(b"1")
        except (OSError, ArrowException) as error:
            raise InputError(f"setting cluster.storage: cannot write there: {error}") from error
        return storage

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path}/{name}")

    def usable(self) -> bool:
        """Whether this node sees the marker file, and may write beside it."""
        with suppress(OSError, ArrowException):
            if self.files.get_file_info(f"{self.path}/{MARKER}").is_file:
                self.files.open_output_stream(f"{self.path}/{MARKER}-too").close()
                return True
        return False

    def read_all(self, name: str) -> list[bytes]:
        """Every file of this name, at any depth."""
        contents = []
        everything = FileSelector(self.path, allow_not_found=True, recursive=True)
        for info in self.files.get_file_info(everything):
            if info.base_name == name:
                with suppress(FileNotFoundError), self.files.open_input_file(info.path) as file:
                    contents.append(file.readall())
        return contents

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            self.files.delete_dir(self.path)
