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
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone{postfix}",
            mininterval=0.2 if sys.stderr.isatty() else 15,  # a log file needs few updates
            miniters=0,
        )
        self._first: tuple[float, float] | None = None  # seconds and share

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
        """The pace is timed from the first call, as what precedes it is done only once."""
        share = min(share, 1.0)
        since, begun = self._first = self._first or (self.seconds, share)
        if share > begun:
            left = (self.seconds - since) * (1 - share) / (share - begun)
            self._bar.set_postfix_str(f"{tqdm.format_interval(left)} left", refresh=False)
        self._bar.update(share - self._bar.n)
