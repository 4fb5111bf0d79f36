"""Finds out what kind of transport a client has, and what it tells of its server."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from ._errors import UsageError
from ._native import Session, name_from_command, name_from_url
from ._streams import guarded_streams

if TYPE_CHECKING:
    from ._guard import Guard


def wrap(
    guard: Guard,
    transport: Any,
    name: str | None,
    principal: str | None,
    client: str | None,
    given: Mapping[str, str],
) -> AbstractAsyncContextManager[Any]:
    transport = _as_context_manager(transport)
    # `asynccontextmanager` keeps the arguments of a transport until it is entered.
    arguments = [*getattr(transport, "args", ()), *getattr(transport, "kwds", {}).values()]
    name = name if name is not None else default_name(arguments)
    given = {**credentials(arguments), **given}
    session = guard.session(name, principal=principal, client=client, given=given)
    return _connect(guard, session, transport)


def default_name(clues: list[Any]) -> str:
    for clue in clues:
        if hasattr(clue, "command"):
            return name_from_command([clue.command, *clue.args])
        if isinstance(url := getattr(clue, "url", clue), str) and "://" in url:
            return name_from_url(url)
    raise UsageError('this transport does not show its server; name it: wrap(..., name="files")')


def credentials(clues: list[Any]) -> dict[str, str]:
    """The environment and headers among `clues`. The core tells which of them are credentials."""
    found = [getattr(clue, "env", None) or getattr(clue, "headers", clue) for clue in clues]
    pairs = (pair for values in found if isinstance(values, Mapping) for pair in values.items())
    return {name: value for name, value in pairs if isinstance(value, str)}


def _as_context_manager(transport: Any) -> Any:
    if isinstance(transport, tuple):
        return nullcontext(transport)
    if isinstance(transport, str):
        from mcp.client.streamable_http import streamable_http_client

        return streamable_http_client(transport)
    if hasattr(transport, "__aenter__"):
        return transport
    if hasattr(transport, "command"):
        from mcp.client.stdio import stdio_client

        return stdio_client(transport)
    raise UsageError(f"cannot wrap a {type(transport).__name__}: it is not a client's transport")


@asynccontextmanager
async def _connect(guard: Guard, session: Session, transport: Any) -> AsyncIterator[Any]:
    async with (
        transport as (read, write, *rest),
        guarded_streams(guard, session, "client", read, write) as streams,
    ):
        yield (*streams, *rest)
