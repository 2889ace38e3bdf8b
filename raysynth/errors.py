"""Errors that a user is meant to read. Their messages never quote a respondent's answer."""

from traceback import format_tb


class RaysynthError(Exception):
    """The work could not be done; the message says why."""


class InputError(RaysynthError, ValueError):
    """A file, column or setting is wrong, and the message names it."""


class UnusableModelError(RaysynthError):
    """The fault lies with the model, so the same work would fail again."""


class DivergedError(UnusableModelError):
    """Training produced a loss that is not finite."""


class LostWorkersError(RaysynthError):
    """The cluster failed, and not the model, so the same work may succeed later."""


class NotConvergedError(RaysynthError):
    """A metric's solver stopped before its optimum, so it has no value to give."""


def safe_traceback(error: BaseException | None) -> str:
    """The frames and types of an error and its causes, with only raysynth's own messages."""
    blocks: dict[int, str] = {}
    while error is not None and id(error) not in blocks:
        kind = type(error)
        # Ray passes on a worker's error as a subclass whose message quotes all the causes.
        own = isinstance(error, RaysynthError) and kind.__module__.startswith("raysynth.")
        frames = "".join(format_tb(error.__traceback__))
        blocks[id(error)] = f"{frames}{kind.__name__}: {error if own else '(message withheld)'}"
        error = error.__cause__ or error.__context__
    return "Traceback, first cause first:\n" + "\nThat led to:\n".join(reversed(blocks.values()))
