"""Finds out what kind of transport a client has, what it tells of its server, and guards it."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing, nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ._errors import UsageError
from ._log import MaskedLog, with_masked_log
from ._native import Session, name_from_command, name_from_url
from ._streams import Link

if TYPE_CHECKING:
    from ._guard import Guard

Open = Callable[[], Session]


def wrap(
    guard: Guard, transport: Any, name: str | None, given: Mapping[str, str], **options: str | None
) -> Any:
    attach: Callable[[Any, Guard, Open], Any]
    if hasattr(transport, "connect_session"):
        attach, clues = _attach_to_fastmcp, [transport]
    elif hasattr(transport, "create_streams"):
        attach, clues = _attach_to_agents, [getattr(transport, "params", None)]
    else:
        attach, transport = _guarded, _as_context_manager(transport)
        # `asynccontextmanager` keeps the arguments of a transport until it is entered.
        clues = [*getattr(transport, "args", ()), *getattr(transport, "kwds", {}).values()]
    name = _default_name(clues) if name is None else name
    session = partial(guard.session, name, given={**_settings(clues), **given}, **options)
    # A bad name is reported here, and not from inside the SDK's task group.
    session()
    return attach(transport, guard, session)


def _member(clue: Any, name: str) -> Any:
    return clue.get(name) if isinstance(clue, Mapping) else getattr(clue, name, None)


def _url(clue: Any) -> str | None:
    url = _member(clue, "url") or clue
    return url if isinstance(url, str) and "://" in url else None


def _default_name(clues: list[Any]) -> str:
    for clue in clues:
        if command := _member(clue, "command"):
            return name_from_command([command, *clue.args])
        if url := _url(clue):
            return name_from_url(url)
    raise UsageError('this transport does not show its server; name it: wrap(..., name="files")')


def _settings(clues: list[Any]) -> dict[str, str]:
    """The environment, headers and URL among `clues`. The core finds the credentials in them."""
    found = [_member(clue, "env") or _member(clue, "headers") or clue for clue in clues]
    found += [{"url": _url(clue)} for clue in clues]
    pairs = (pair for values in found if isinstance(values, Mapping) for pair in values.items())
    return {name: value for name, value in pairs if isinstance(value, str)}


def _as_context_manager(transport: Any) -> Any:
    if isinstance(transport, tuple):
        return nullcontext(transport)
    if isinstance(transport, str):
        from mcp.client.streamable_http import streamable_http_client

        return streamable_http_client(transport)
    if hasattr(transport, "command"):
        from mcp.client.stdio import stdio_client

        return stdio_client(transport)
    if hasattr(transport, "__aenter__") and not hasattr(transport, "call_tool"):
        return transport
    raise UsageError(
        f"cannot wrap a {type(transport).__name__}: `wrap` takes a client's transport, "
        "and `protect` a server"
    )


@asynccontextmanager
async def _guarded(transport: Any, guard: Guard, session: Open) -> AsyncIterator[Any]:
    with with_masked_log(transport, session) as quiet:
        async with quiet as (read, write, *rest):
            with closing(Link(guard, session(), "client", read, write)) as link:
                yield (*link.streams(), *rest)


def _attach_to_agents(server: Any, guard: Guard, session: Open) -> Any:
    """A server of the OpenAI Agents SDK. On HTTP it retries a call over streams of its own, which
    do not come from `create_streams`."""
    source = "_create_streams" if hasattr(server, "_create_streams") else "create_streams"
    create = getattr(server, source)
    setattr(
        server, source, lambda *args, **kwargs: _guarded(create(*args, **kwargs), guard, session)
    )
    return server


def _attach_to_fastmcp(transport: Any, guard: Guard, session: Open) -> Any:
    """FastMCP copies a transport and looks at its class, so it becomes one of a subclass."""
    from fastmcp.client.transports.base import TransportOptions

    base = type(transport)

    # A live stdio connection is reused only for equal options, so each class is made once.
    @cache
    def guarded_class(session_class: type[Any]) -> type[Any]:
        def __init__(self: Any, read_stream: Any, write_stream: Any, **kwargs: Any) -> None:
            link = Link(guard, session(), "client", read_stream, write_stream)
            session_class.__init__(self, *link.streams(), **kwargs)

        return type(session_class.__name__, (session_class,), {"__init__": __init__})

    @asynccontextmanager
    async def connect_session(
        self: Any, *, transport_options: Any = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        options: Any = transport_options or TransportOptions()
        options = dataclasses.replace(options, session_class=guarded_class(options.session_class))
        async with base.connect_session(self, transport_options=options, **kwargs) as client:
            if not isinstance(client, options.session_class):
                raise UsageError(f"{base.__name__} ignores `session_class`, so cannot be guarded")
            yield client

    transport.__class__ = type(base.__name__, (base,), {"connect_session": connect_session})
    if hasattr(transport, "log_file") and (log := transport.log_file or sys.stderr):
        transport.log_file = MaskedLog(log, session)
    return transport
