"""Finds the low-level server inside a host's server, and guards its connections."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

from . import _sdk
from ._errors import UsageError
from ._native import Session
from ._streams import Link

if TYPE_CHECKING:
    from ._guard import Guard


def protect(guard: Guard, server: Any, open_session: Callable[[], Session]) -> None:
    inner = getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)
    if not hasattr(inner, "create_initialization_options"):
        raise UsageError(f"cannot protect a {type(server).__name__}: it is not an MCP server")
    if getattr(inner, "_callward_is_wrapped", False):
        raise UsageError("this server is guarded already; give `principal` as a function")
    inner._callward_is_wrapped = True
    if not _sdk.IS_V1:
        from ._middleware import Middleware

        inner.middleware.insert(0, Middleware(guard, open_session))
        return
    run = inner.run

    async def guarded_run(read_stream: Any, write_stream: Any, *args: Any, **kwargs: Any) -> Any:
        with closing(Link(guard, open_session(), "server", read_stream, write_stream)) as link:
            return await run(*link.streams(), *args, **kwargs)

    inner.run = guarded_run
