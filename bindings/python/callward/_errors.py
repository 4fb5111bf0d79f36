"""Errors of the caller's making. A hostile message is never one: it gets a verdict."""


class CallwardError(Exception):
    """The base of Callward's exceptions. `code` stays the same between versions."""

    code: str


class ConfigError(CallwardError, ValueError):
    """The config, or a hook's options, cannot be read or used."""

    code = "config"


class StateError(CallwardError):
    """Pins, the audit log or the database cannot be read or written."""

    code = "state"


class UsageError(CallwardError, ValueError):
    """An argument is not what the function takes."""

    code = "usage"


class InternalError(CallwardError):
    """A fault in Callward. The session that raised it passes nothing more."""

    code = "internal"
