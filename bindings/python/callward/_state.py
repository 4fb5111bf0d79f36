"""What a host does with a guard's state from its own code. Each of these may wait for the store,
so each has a twin ending in `_async`, for use on an event loop."""

from __future__ import annotations

import json
from collections.abc import Callable, Coroutine
from datetime import datetime, timezone
from functools import partial, wraps
from typing import Any, Literal, ParamSpec, TypeVar

from . import _native

P = ParamSpec("P")
T = TypeVar("T")


def awaitable(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The same method, run in a thread so that the event loop goes on."""

    @wraps(method)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        from ._tasks import in_thread

        return await in_thread(partial(method, *args, **kwargs))

    return run


class HeldCall:
    """A call that awaits a person. Every text in it is masked."""

    id: str
    server: str
    principal: str
    tool: str
    rule: str
    reason: str
    arguments: str
    """A line for each argument."""
    expires_at: float
    """In the seconds of `time.time()`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.__dict__ = {**fields, "tool": fields["name"], "expires_at": fields["expiresAt"] / 1000}

    def __repr__(self) -> str:
        return f"<HeldCall {self.id} for {self.tool} on {self.server}>"


class Change:
    """A definition that awaits review."""

    server: str
    kind: str
    name: str
    status: Literal["changed", "new", "withheld", "removed"]
    sha256: str
    principal: str | None = None
    differences: list[dict[str, Any]]
    findings: list[dict[str, Any]]

    def __init__(self, fields: dict[str, Any]) -> None:
        self.__dict__ = fields

    def __repr__(self) -> str:
        return f"<Change of {self.name} on {self.server}: {self.status}>"


class State(_native.Guard):
    def _do(self, op: str, **fields: Any) -> Any:
        return json.loads(self._operate(json.dumps({"op": op, **fields})))

    def approvals(self, *, principal: str | None = None) -> list[HeldCall]:
        """The calls that await a person, oldest first, in any process that shares the state."""
        return list(map(HeldCall, self._do("approvals", principal=principal)))

    def approve(
        self, id: str, *, by: str, scope: Literal["once", "connection"] = "once"
    ) -> HeldCall:
        """Says yes in the name of `by`, which the log records. A call that is held goes on, and one
        that was refused passes when it is made again. Check first that `by` may decide."""
        return HeldCall(self._do("answer", id=id, decision=scope, by=by))

    def deny(self, id: str, *, by: str) -> HeldCall:
        """Says no in the name of `by`."""
        return HeldCall(self._do("answer", id=id, decision="no", by=by))

    def changes(self, server: str | None = None) -> list[Change]:
        """The definitions that await review."""
        return list(map(Change, self._do("changes", server=server)))

    def approve_change(self, sha256: str, *, by: str) -> list[Change]:
        """Trusts exactly the definition with this hash, whatever its server has sent since."""
        return list(map(Change, self._do("approveChange", sha256=sha256, by=by)))

    def audit(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        server: str | None = None,
        tool: str | None = None,
        principal: str | None = None,
        outcome: str | None = None,
        rule: str | None = None,
        event: str | None = None,
        limit: int = 100,
    ) -> list[dict[str, Any]]:
        """The last `limit` records of the log that match, oldest first. Names are globs."""
        query = {
            "server": server,
            "tool": tool,
            "principal": principal,
            "outcome": outcome,
            "rule": rule,
            "event": event,
        }
        query |= {
            "since": _stamp(since) if since else None,
            "until": _stamp(until) if until else None,
        }
        records: list[dict[str, Any]] = self._do("audit", query=query, limit=limit)
        return records

    approvals_async = awaitable(approvals)
    approve_async = awaitable(approve)
    deny_async = awaitable(deny)
    changes_async = awaitable(changes)
    approve_change_async = awaitable(approve_change)
    audit_async = awaitable(audit)


def _stamp(time: datetime) -> str:
    return time.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
