"""Messages and progress bars. Nothing is shown until the logger `raysynth` is set to INFO."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from tqdm import tqdm

log = logging.getLogger("raysynth")


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    """As the command shows them, so that stdout holds results alone."""
    handler, before = logging.StreamHandler(), (log.level, log.propagate)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # a library may give the root logger a handler of its own
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]


class ProgressBar:
    """A bar on stderr, with the time left."""

    def __init__(self, title: str) -> None:
        self._bar = tqdm(
            desc=title,
            total=1.0,
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone{postfix}",
            mininterval=0.2 if sys.stderr.isatty() else 15,  # a log file needs few updates
            miniters=0,
            disable=not log.isEnabledFor(logging.INFO),
        )
        self._first: tuple[float, float] | None = None  # the time and share of the first `show`

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.show(1.0)
        self._bar.close()

    def show(self, share: float) -> None:
        """The pace is timed from the first call, which leaves out the start-up before it."""
        now, share = time.monotonic(), min(share, 1.0)
        since, begun = self._first = self._first or (now, share)
        if share > begun:
            left = (now - since) * (1 - share) / (share - begun)
            self._bar.set_postfix_str(f"{tqdm.format_interval(left)} left", refresh=False)
        self._bar.update(share - self._bar.n)
