"""The security layer for Model Context Protocol traffic.

guard = Guard()
async with Client(guard.wrap(stdio_client(params), name="files")) as client: ...
"""

from ._errors import CallwardError, ConfigError, InternalError, StateError, UsageError
from ._guard import Guard
from ._hooks import Answer, Approval, Message
from ._native import VERSION as __version__
from ._native import Ask, Event, Finding, LogFilter, Outgoing, Session, Step

__all__ = [
    "Answer",
    "Approval",
    "Ask",
    "CallwardError",
    "ConfigError",
    "Event",
    "Finding",
    "Guard",
    "InternalError",
    "LogFilter",
    "Message",
    "Outgoing",
    "Session",
    "StateError",
    "Step",
    "UsageError",
    "__version__",
]
