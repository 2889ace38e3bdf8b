"""A progress bar on stderr, with the time left."""

import sys
from collections.abc import Callable
from typing import Self

from tqdm import tqdm

Say = Callable[[str], None]  # takes a message for the user


class Bar:
    def __init__(self, title: str) -> None:
        self._bar = tqdm(
            desc=title,
            total=1.0,
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left",
            mininterval=0.2 if sys.stderr.isatty() else 15,  # a log file needs few updates
            miniters=0,
            smoothing=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.show(1.0)
        self._bar.close()

    @property
    def seconds(self) -> float:
        return float(self._bar.format_dict["elapsed"])

    def show(self, share: float) -> None:
        self._bar.update(min(share, 1.0) - self._bar.n)
