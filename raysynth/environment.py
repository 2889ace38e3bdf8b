"""Environment variables, by which libraries are configured."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set them for the length of a block. Whatever a library sets inside it is undone too."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def limit_spinning() -> dict[str, str]:
    """Shorten the busy wait of torch's OpenMP threads, unless the user has set it.

    With the default, one other busy program makes a fit ten times slower. OpenMP reads the
    variable once, when it is loaded. Returns the setting, for other processes.
    """
    return {"GOMP_SPINCOUNT": os.environ.setdefault("GOMP_SPINCOUNT", "2000")}
