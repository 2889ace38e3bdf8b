"""Libraries' errors as messages of our own, as theirs may quote a cell."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raysynth.errors import InputError


@contextmanager
def reading_as(what: str, path: Path, or_else: str = "") -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception:
        message = (
            f"{path} could not be read as {what}: it is cut short, damaged or of another format"
        )
        raise InputError(message + or_else) from None
