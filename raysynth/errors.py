"""Errors that a user is meant to read. Their messages never quote a respondent's answer."""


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
