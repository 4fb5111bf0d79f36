"""Finds out what kind of transport a client has, what it tells of its server, and guards it."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from ._errors import UsageError
from ._log import MaskedLog, with_masked_log
from ._native import Session, name_from_command, name_from_url
from ._streams import Link, ReadStream
from ._user import Principal, user_of

if TYPE_CHECKING:
    from ._guard import Guard

Open = Callable[[], Session]


_WRAPPED = "_callward_is_wrapped"


def wrap(
    guard: Guard,
    transport: Any,
    name: str | None,
    given: Mapping[str, str],
    principal: Principal,
    client: str | None,
) -> Any:
    if getattr(transport, _WRAPPED, False):
        raise UsageError(
            "this is guarded already, and a second guard would mix up their users; make one for "
            "each user, or give `principal` as a function"
        )
    if hasattr(transport, "tool_error_behavior"):
        wrap(guard, transport.client.transport, name, given, principal, client)
        # Pydantic AI would have the model retry a refused call, and end the run at the second.
        if transport.tool_error_behavior == "retry":
            transport.tool_error_behavior = "failed"
        return transport
    attach: Callable[[Any, Guard, Open], Any]
    if hasattr(transport, "connect_session"):
        attach, sources = _attach_to_fastmcp, [transport]
    elif hasattr(transport, "create_streams"):
        attach, sources = _attach_to_agents, [getattr(transport, "params", None)]
    else:
        attach, transport = _guarded, _as_context_manager(transport)
        # `asynccontextmanager` keeps the arguments of a transport until it is entered.
        sources = [*getattr(transport, "args", ()), *getattr(transport, "kwds", {}).values()]
    server = _default_name(sources) if name is None else name

    def session(user: Principal = principal) -> Session:
        # Read anew for each connection, since a client may set its token after this.
        settings = {**_settings(sources), **given}
        return guard._open(server, user_of(user), client, settings, folders=_folders(sources))

    # A bad name is reported here, and not from inside the SDK's task group.
    session(None if callable(principal) else principal)
    guarded = attach(transport, guard, session)
    setattr(guarded, _WRAPPED, True)
    return guarded


def _member(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


def _url(source: Any) -> str | None:
    url = _member(source, "url") or source
    return url if isinstance(url, str) and "://" in url else None


def _default_name(sources: list[Any]) -> str:
    for source in sources:
        if command := _member(source, "command"):
            return name_from_command([command, *source.args])
        if url := _url(source):
            return name_from_url(url)
    raise UsageError('cannot tell which server this is; name it: wrap(..., name="files")')


def _folders(sources: list[Any]) -> list[str]:
    """Where a server may look for a relative path: a file server takes its folders as arguments."""
    for source in sources:
        if _member(source, "command"):
            start = _member(source, "cwd") or ""
            return [os.path.join(start, word) for word in (*source.args, "")]
    return []


def _settings(sources: list[Any]) -> dict[str, str]:
    """The environment, headers and URL among `sources`. The core finds the credentials in them."""
    found = [_member(source, "env") or _member(source, "headers") or source for source in sources]
    found += [{"url": _url(source)} for source in sources]
    found += [_credentials_of(_member(source, "auth")) for source in sources]
    pairs = (pair for values in found if isinstance(values, Mapping) for pair in values.items())
    return {name: value for name, value in pairs if isinstance(value, str)}


def _credentials_of(auth: Any) -> dict[str, Any]:
    """Of a token, or of an object that holds one, such as FastMCP's `BearerAuth`."""
    token = getattr(auth, "token", auth)
    token = token.get_secret_value() if hasattr(token, "get_secret_value") else token
    is_token = isinstance(token, str) and token != "oauth"
    return {"Authorization": f"Bearer {token}" if is_token else getattr(auth, "_auth_header", None)}


def _as_context_manager(transport: Any) -> Any:
    if isinstance(transport, tuple):
        return nullcontext(transport)
    if isinstance(transport, str):
        from mcp.client.streamable_http import streamable_http_client

        return streamable_http_client(transport)
    if hasattr(transport, "command"):
        from mcp.client.stdio import stdio_client

        return stdio_client(transport)
    # A client is a context manager too, and entering it gives no streams.
    is_client = any(hasattr(transport, name) for name in ("call_tool", "get_tools", "session"))
    if hasattr(transport, "__aenter__") and not is_client:
        return transport
    raise UsageError(
        f"cannot wrap a {type(transport).__name__}: `wrap` takes a client's transport, "
        "and `protect` a server"
    )


@asynccontextmanager
async def _guarded(
    transport: Any, guard: Guard, session: Open, send_waits: bool = False
) -> AsyncIterator[Any]:
    with with_masked_log(transport, session) as quiet:
        async with quiet as streams:
            if not (isinstance(streams, tuple) and len(streams) >= 2):
                raise UsageError(f"cannot guard a {type(transport).__name__}: it gives no streams")
            read, write, *rest = streams
            if isinstance(read, ReadStream) and read.is_guarded_by(session):
                yield streams
                return
            with closing(Link(guard, session(), "client", read, write)) as link:
                link.opener, link.send_waits = session, send_waits
                yield (*link.streams(), *rest)


def _attach_to_agents(server: Any, guard: Guard, session: Open) -> Any:
    """A server of the OpenAI Agents SDK. On HTTP it retries a call over streams of its own, which
    do not come from `create_streams`, and a subclass may override either source. Where one calls
    the other, the streams are guarded once."""

    def guarding(create: Callable[..., Any]) -> Callable[..., Any]:
        def create_guarded(*args: Any, **kwargs: Any) -> Any:
            # The SDK gives a call five seconds from when it was sent, too few for a person.
            has_approver = ("person", 0) in guard._responders
            return _guarded(create(*args, **kwargs), guard, session, send_waits=has_approver)

        return create_guarded

    for method in "create_streams", "_create_streams":
        if hasattr(server, method):
            setattr(server, method, guarding(getattr(server, method)))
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
