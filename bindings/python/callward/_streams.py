"""Guards the pair of streams on which the SDK's clients, and the servers of 1.x, talk.

The endpoint in this process is the near side. A message that needs no waiting is inspected in the
task that sends or receives it, so it costs no switch of tasks.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from contextvars import Context, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from . import _sdk
from ._driver import OTHER, Driver, Parcel
from ._hooks import Side
from ._native import Session
from ._tasks import logger, spawn

if TYPE_CHECKING:
    from ._guard import Guard

StreamT = TypeVar("StreamT", bound="_Stream")


class Link(Driver):
    def __init__(self, guard: Guard, session: Session, near: Side, read: Any, write: Any) -> None:
        super().__init__(guard, session)
        self.near, self.read, self.write = near, read, write
        self.last_context: Context | None = None
        self.opener: object = None
        """The function that opened its session."""
        self.send_waits = False
        """Whether `send` returns only when the guard no longer holds the message."""
        self._inbox: deque[tuple[Any, Context]] = deque()
        self._outbox: deque[tuple[Any, Context]] = deque()
        self._reading: anyio.CancelScope | None = None
        self._flushed: anyio.Event | None = None
        self._is_sender_waiting = False
        self._has_far_side_ended = False

    def streams(self) -> tuple[ReadStream, WriteStream]:
        return ReadStream(self), WriteStream(self)

    async def send(self, item: Any) -> None:
        if self.is_closed:
            if self.near == "client":
                raise anyio.BrokenResourceError
            return
        self._is_sender_waiting = True
        try:
            token = self._take(self.near, item, copy_context())
        finally:
            self._is_sender_waiting = False
        if self._flushed is None and len(self._outbox) == 1:
            await self.write.send(self._outbox.pop()[0])
        else:
            self._start_flush()
            await self.flushed()
        if self.send_waits:
            await self.released(token)

    async def receive(self) -> Any:
        while not self._inbox:
            # An answer that came before the end may still be with a hook.
            if self.is_closed or (self._has_far_side_ended and not self.is_holding_answer()):
                self.close()
                raise anyio.EndOfStream
            item = None
            try:
                with anyio.CancelScope() as self._reading:
                    item = await (
                        anyio.sleep(0.01) if self._has_far_side_ended else self.read.receive()
                    )
            except (anyio.EndOfStream, anyio.ClosedResourceError):
                self._has_far_side_ended = True
            finally:
                self._reading = None
            if isinstance(item, Exception):
                return item
            if item is not None:
                context = getattr(self.read, "last_context", None)
                self._take(OTHER[self.near], item, copy_context() if context is None else context)
        item, self.last_context = self._inbox.popleft()
        return item

    def close(self) -> None:
        super().close()
        self._wake_reader()

    async def flushed(self) -> None:
        if self._flushed is not None:
            await self._flushed.wait()

    def _take(self, sender: Side, item: Any, context: Context) -> int:
        message = _sdk.envelope(item)
        return self.feed(Parcel(sender, message.__dict__, item, context), _sdk.dump(message))

    def pass_on(self, parcel: Parcel) -> None:
        self._post(OTHER[parcel.sender], parcel.item, parcel.context)

    def send_changed(self, parcel: Parcel, message: dict[str, Any], text: str) -> None:
        to, metadata = OTHER[parcel.sender], parcel.item.metadata
        if self._has_headers(to, message):
            headers = self._mirrored(text, parcel)
            metadata = dataclasses.replace(metadata or _sdk.ClientMetadata(), headers=headers)
        self._post_new(to, message, metadata, parcel)

    def send_own(self, to: Side, message: dict[str, Any], text: str, call: Parcel | None) -> None:
        metadata = None
        if self._has_headers(to, message):
            metadata = _sdk.ClientMetadata(headers=self._mirrored(text, call))
        elif self.near == "server" and "method" in message and call:
            request = getattr(call.item.metadata, "request_context", None)
            metadata = _sdk.ServerMetadata(related_request_id=call.id, request_context=request)
        self._post_new(to, message, metadata, call)

    def _has_headers(self, to: Side, message: dict[str, Any]) -> bool:
        return (self.near, to) == ("client", "server") and "method" in message and not _sdk.IS_V1

    def _mirrored(self, text: str, source: Parcel | None) -> dict[str, str]:
        headers = source and getattr(source.item.metadata, "headers", None)
        return self.session.mirror_headers(text, headers or {})

    def _post_new(
        self, to: Side, message: dict[str, Any], metadata: Any, source: Parcel | None
    ) -> None:
        try:
            item = _sdk.load(message, metadata)
        except ValueError:
            logger.error("dropped a message for the %s, because the MCP SDK cannot parse it", to)
        else:
            self._post(to, item, source.context if source else copy_context())

    def _post(self, to: Side, item: Any, context: Context) -> None:
        if to == self.near:
            self._inbox.append((item, context))
            self._wake_reader()
        else:
            self._outbox.append((item, context))
            if not self._is_sender_waiting:
                self._start_flush()

    def _wake_reader(self) -> None:
        if self._reading is not None:
            self._reading.cancel()

    def _start_flush(self) -> None:
        if self._outbox and self._flushed is None:
            self._flushed = anyio.Event()
            self._flush_next()

    def _flush_next(self) -> None:
        if self._outbox:
            # HTTP transports post a request in the context of the task that wrote it.
            item, context = self._outbox.popleft()
            spawn(partial(self._write, item), context)
        elif self._flushed is not None:
            self._flushed.set()
            self._flushed = None

    async def _write(self, item: Any) -> None:
        try:
            await self.write.send(item)
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            self.close()
        self._flush_next()


class _Stream:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def aclose(self) -> None:
        raise NotImplementedError

    async def __aenter__(self: StreamT) -> StreamT:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class ReadStream(_Stream):
    @property
    def last_context(self) -> Context | None:
        return self._link.last_context

    def is_guarded_by(self, opener: object) -> bool:
        return self._link.opener is opener

    async def receive(self) -> Any:
        return await self._link.receive()

    def __aiter__(self) -> ReadStream:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self._link.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        self._link.close()
        await self._link.read.aclose()


class WriteStream(_Stream):
    async def send(self, item: Any, /) -> None:
        await self._link.send(item)

    async def aclose(self) -> None:
        try:
            with anyio.move_on_after(1):
                await self._link.flushed()
        finally:
            await self._link.write.aclose()
