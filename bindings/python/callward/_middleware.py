"""Guards a server of `mcp` 2.x, whose HTTP transports do not go through `Server.run`.

Its middleware is handed calls and not messages, so each call is written as a JSON-RPC request for
the session, and its outcome as the answer. What the server sends by itself does not pass
middleware; it is caught on the two channels that a handler's session writes to.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from mcp.shared.exceptions import MCPError

from . import _sdk
from ._driver import OTHER, Driver, Parcel
from ._hooks import Side
from ._native import Session
from ._tasks import spawn

if TYPE_CHECKING:
    from ._guard import Guard

Perform = Callable[[str, Any], Awaitable[Any]]
"""Really sends a request or notification, given its method and params."""

_INTERNAL = {"code": -32603, "message": "Internal server error"}
_CLOSED = -32000, "Connection closed"


class Middleware:
    def __init__(self, guard: Guard, open_session: Callable[[], Session]) -> None:
        self._guard, self._open_session = guard, open_session

    async def __call__(self, ctx: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        connection, channel = ctx.session._connection, ctx.session._request_outbound
        bridge = connection.state.get(self)
        if bridge is None:
            bridge = connection.state[self] = Bridge(self._guard, self._open_session())
            connection.exit_stack.callback(bridge.close)
            if connection.has_standalone_channel:
                connection.outbound = Channel(bridge, connection.outbound)
                bridge.standalone = connection.outbound.inner
        ctx.session._request_outbound = Channel(bridge, channel)

        def perform(method: str, params: Any) -> Awaitable[Any]:
            return call_next(dataclasses.replace(ctx, method=method, params=params))

        return await bridge.carry(
            Call("client", ctx.request_id, perform, channel), ctx.method, ctx.params
        )


class Channel:
    """Stands for a channel to the client."""

    def __init__(self, bridge: Bridge, inner: Any) -> None:
        self._bridge, self.inner = bridge, inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    async def send_raw_request(self, method: str, params: Any, opts: Any = None) -> Any:
        perform = partial(self.inner.send_raw_request, opts=opts)
        call = Call("server", next(self._bridge.server_ids), perform, self.inner)
        return await self._bridge.carry(call, method, params)

    async def notify(self, method: str, params: Any, opts: Any = None) -> None:
        call = Call("server", None, partial(self.inner.notify, opts=opts), self.inner)
        await self._bridge.carry(call, method, params)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        if (token := getattr(self.inner, "progress_token", None)) is not None:
            params = {
                "progressToken": token,
                "progress": progress,
                "total": total,
                "message": message,
            }
            given = {key: value for key, value in params.items() if value is not None}
            await self.notify("notifications/progress", given)


@dataclasses.dataclass
class Call:
    """A request or notification, and the task that waits for what becomes of it."""

    sender: Side
    id: Any
    perform: Perform
    channel: Any
    """Leads to the client, on the stream of this request."""
    next: dict[str, Any] | Exception | None = None
    """The request to perform, or its answer."""
    arrived: anyio.Event | None = None
    is_abandoned: bool = False

    def hand(self, message: dict[str, Any] | Exception) -> None:
        if self.is_abandoned and self.id is None and isinstance(message, dict):
            spawn(partial(self.perform, message["method"], message.get("params")))
        self.next = message
        if self.arrived:
            self.arrived.set()

    async def take(self) -> dict[str, Any]:
        if self.next is None:
            self.arrived = anyio.Event()
            await self.arrived.wait()
        message, self.next = self.next, None
        if not isinstance(message, dict):
            raise message or MCPError(*_CLOSED)
        return message


class Bridge(Driver):
    """The session of one connection. A parcel's item is a call or `None`, and a message."""

    def __init__(self, guard: Guard, session: Session) -> None:
        super().__init__(guard, session)
        self.server_ids = itertools.count(1)
        self.standalone: Any = None
        self._calls: dict[tuple[Side, Any], Call] = {}
        self._own: dict[str, anyio.CancelScope] = {}

    async def carry(self, call: Call, method: str, params: Any) -> Any:
        """Takes a call through the session, and returns its result or raises its error."""
        message = {"method": method} if params is None else {"method": method, "params": params}
        if call.id is None:
            self._feed(call.sender, message, call)
            # A notification that a hook holds follows later, and does not hold up its sender.
            call.is_abandoned = True
            if isinstance(call.next, dict):
                await call.perform(call.next["method"], call.next.get("params"))
            return None
        if self.is_closed:
            raise MCPError(*_CLOSED)
        key = call.sender, call.id
        # The session refuses a second request with this id, and the first keeps its place.
        is_first = self._calls.setdefault(key, call) is call
        try:
            self._feed(call.sender, {"id": call.id, **message}, call)
            reply = await call.take()
            if "method" in reply:
                await self._perform(OTHER[call.sender], call.perform, reply, call)
                reply = await call.take()
        except anyio.get_cancelled_exc_class():
            cancelled = {"method": "notifications/cancelled", "params": {"requestId": call.id}}
            self._feed(call.sender, cancelled, None)
            raise
        finally:
            if is_first:
                del self._calls[key]
        if "error" in reply:
            error = reply["error"]
            raise MCPError(error["code"], error["message"], error.get("data"))
        return reply["result"]

    async def _perform(
        self, side: Side, perform: Perform, request: dict[str, Any], call: Call | None
    ) -> None:
        failure: Exception | None = None
        try:
            outcome = {"result": await perform(request["method"], request.get("params")) or {}}
        except MCPError as error:
            outcome, failure = {"error": error.error}, error
        except Exception as error:
            # The SDK logs it, and may be set to send its text.
            outcome = {"error": _INTERNAL}
            failure = error if self.session.inspect_text(str(error)) == str(error) else None
        self._feed(side, {"id": request["id"], **outcome}, call, failure)

    def _feed(
        self,
        sender: Side,
        fields: dict[str, Any],
        call: Call | None,
        failure: Exception | None = None,
    ) -> None:
        if not self.is_closed:
            message = {"jsonrpc": "2.0", **fields}
            parcel = Parcel(sender, message, (call, failure or message), copy_context())
            self.feed(parcel, _sdk.dump(message))

    def pass_on(self, parcel: Parcel) -> None:
        call, message = parcel.item
        if call:
            call.hand(message)

    def send_changed(self, parcel: Parcel, message: dict[str, Any], text: str) -> None:
        if call := parcel.item[0]:
            call.hand(message)

    def send_own(self, to: Side, message: dict[str, Any], text: str, call: Parcel | None) -> None:
        served: Call | None = call.item[0] if call else None
        if "method" not in message:
            if served:
                served.hand(message)
            return
        if "id" in message:
            perform: Perform = _nobody
            if served:
                perform = served.perform if to == "server" else served.channel.send_raw_request
            self._own[message["id"]] = scope = anyio.CancelScope()
            spawn(
                partial(self._perform_own, to, perform, message, scope),
                call.context if call else None,
            )
        elif message["method"] == "notifications/cancelled":
            # The SDK gave our request an id of its own, and cancels it under that id.
            if waiting_scope := self._own.get(message["params"]["requestId"]):
                waiting_scope.cancel()
        elif to == "client" and self.standalone:
            spawn(partial(self.standalone.notify, message["method"], message.get("params")))

    async def _perform_own(
        self, side: Side, perform: Perform, request: dict[str, Any], scope: anyio.CancelScope
    ) -> None:
        with scope:
            await self._perform(side, perform, request, None)
        del self._own[request["id"]]

    def close(self) -> None:
        super().close()
        for scope in self._own.values():
            scope.cancel()
        for call in self._calls.values():
            call.hand(MCPError(*_CLOSED))


async def _nobody(method: str, params: Any) -> None:
    raise MCPError(*_CLOSED)
