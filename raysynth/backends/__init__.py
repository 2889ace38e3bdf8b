"""The only importers of Ray and of MLflow."""

from typing import NamedTuple


class Addresses(NamedTuple):
    """Kept out of job files, so that one file serves a laptop and a cluster."""

    ray: str | None = None
    tracking: str | None = None
