"""What hooks, local tools and approvers are handed, and what they hand back."""

from __future__ import annotations

import json
from typing import Any, Literal

Side = Literal["client", "server"]
Stage = Literal["request", "result", "error", "notification"]

_OWN: Any = object()


class Answer:
    """What a hook returns to do more than continue. The methods of `Message` make one."""

    __slots__ = ("fields",)

    def __init__(self, **fields: Any) -> None:
        self.fields = fields


class Message:
    """A message as a hook or a local tool sees it: a copy, in which secrets are placeholders."""

    stage: Stage
    method: str
    server: str
    principal: str
    findings: list[dict[str, Any]]
    id: str | int | None = None
    tool: str | None = None
    params: Any = None
    """Those of the request, also when this is its result or error."""
    result: Any = None
    error: Any = None
    audit: dict[str, Any]
    """Fields for the call's audit record."""

    def __init__(self, question: str) -> None:
        self.__dict__ = _decode(question)[0]
        self.audit = {}

    @property
    def sender(self) -> Side:
        """Who sent the request or notification."""
        sender: Side = self.__dict__["from"]
        return sender

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments in `params`; empty if there are none."""
        if self.params is None:
            self.params = {}
        if self.params.get("arguments") is None:
            self.params["arguments"] = {}
        arguments: dict[str, Any] = self.params["arguments"]
        return arguments

    def change(self, value: Any = _OWN) -> Answer:
        """Continues with `value` as the params, result or error; by default, with this copy's."""
        if value is _OWN:
            value = getattr(self, self.stage if self.stage in ("result", "error") else "params")
        return Answer(action="change", value=value)

    def respond(self, value: Any) -> Answer:
        """Answers in the peer's place, or recovers from its error. For a call, anything but a tool
        result is wrapped in one."""
        return Answer(action="respond", value=value)

    def abort(self, reason: str) -> Answer:
        """Refuses, with a reason that the model is shown."""
        return Answer(action="abort", reason=reason)

    def __repr__(self) -> str:
        return f"<Message {self.stage} of {self.method} on {self.server}>"


class Approval:
    """A call that needs a person's yes. Its secrets are placeholders."""

    id: str
    server: str
    principal: str
    tool: str
    rule: str
    reason: str
    arguments: Any
    prompt: str
    """All of the above, in words for a person."""
    choices: list[str]

    def __init__(self, question: str) -> None:
        self.__dict__ = json.loads(question)

    def __repr__(self) -> str:
        return f"<Approval {self.id} for {self.tool} on {self.server}>"


# The core's JSON has nothing around it, so the search for white space in `json.loads` can go.
_decode = json.JSONDecoder().raw_decode
