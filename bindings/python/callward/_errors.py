"""Callward's exceptions."""

from typing import Any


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


class Refused(CallwardError):
    """The guard has refused a call to a function, or withheld its result. Its text is for the
    model."""

    code = "refused"

    def __init__(self, message: str, details: dict[str, Any]) -> None:
        super().__init__(message, details)
        self.rule: str = details["rule"]
        self.event: str | None = details.get("event")
        """The id of its record in the audit log."""
        self.approval: str | None = details.get("approval")
        """The id under which a person can still approve the call."""
        wait = details.get("retryAfterMs")
        self.retry_after: float | None = wait and wait / 1000

    def __str__(self) -> str:
        return str(self.args[0])


class ToolError(CallwardError):
    """Stands for an exception of a guarded function whose text had to be changed."""

    code = "tool"
