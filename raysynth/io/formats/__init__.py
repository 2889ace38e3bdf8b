"""One module for each family of file formats, imported when a file of that family is met."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raysynth.errors import InputError

SYNTHETIC_MARK = "SYNTHETIC DATA made by raysynth"


@contextmanager
def reading_as(what: str, path: Path, or_else: str = "") -> Iterator[None]:
    """Replace a library's error with our own. The cause is hidden, as it may quote an answer."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception:
        why = "it is cut short, damaged or of another format"
        raise InputError(f"{path} could not be read as {what}: {why}{or_else}") from None
