"""Guards the pair of streams on which the SDK's clients and servers talk.

The endpoint in this process is the near side. A message that needs no waiting is inspected in the
task that sends or receives it, so it costs no switch of tasks.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from . import _sdk
from ._driver import OTHER, Driver, Parcel, logger
from ._hooks import Side
from ._native import Session

if TYPE_CHECKING:
    from ._guard import Guard

StreamT = TypeVar("StreamT", bound="_Stream")
_GONE = (anyio.ClosedResourceError, anyio.BrokenResourceError)


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """Tasks that end with the block. The block's own exception is not wrapped in a group."""
    failure = None
    async with anyio.create_task_group() as tasks:
        try:
            yield tasks
        except Exception as error:
            failure = error
        tasks.cancel_scope.cancel()
    if failure is not None:
        raise failure


@asynccontextmanager
async def guarded_streams(
    guard: Guard, session: Session, near: Side, read: Any, write: Any
) -> AsyncIterator[tuple[ReadStream, WriteStream]]:
    async with background() as tasks:
        link = Link(guard, session, tasks, near, read, write)
        try:
            yield ReadStream(link), WriteStream(link)
        finally:
            link.end()


class Link(Driver):
    def __init__(
        self, guard: Guard, session: Session, tasks: TaskGroup, near: Side, read: Any, write: Any
    ) -> None:
        super().__init__(guard, session, tasks)
        self.near, self.read, self.write = near, read, write
        self.last_context: Context | None = None
        self._inbox: deque[tuple[Any, Context]] = deque()
        self._outbox: deque[tuple[Any, Context]] = deque()
        self._reading: anyio.CancelScope | None = None
        self._flushed: anyio.Event | None = None
        self._is_sender_waiting = False
        self._has_ended = False

    async def send(self, item: Any) -> None:
        if self._has_ended:
            if self.near == "client":
                raise anyio.BrokenResourceError
            # A server's late answer: its request got an error when the session closed.
            return
        self._is_sender_waiting = True
        try:
            self._take(self.near, item, copy_context())
        finally:
            self._is_sender_waiting = False
        if self._flushed is None and len(self._outbox) == 1:
            await self.write.send(self._outbox.pop()[0])
        else:
            self._start_flush()
            await self.flushed()

    async def receive(self) -> Any:
        while not self._inbox:
            if self._has_ended:
                raise anyio.EndOfStream
            item = None
            try:
                with anyio.CancelScope() as self._reading:
                    item = await self.read.receive()
            except (anyio.EndOfStream, anyio.ClosedResourceError):
                self.end()
            finally:
                self._reading = None
            if isinstance(item, Exception):
                return item
            if item is not None:
                context = getattr(self.read, "last_context", None) or copy_context()
                self._take(OTHER[self.near], item, context)
        item, self.last_context = self._inbox.popleft()
        return item

    def end(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self.close()

    async def flushed(self) -> None:
        if self._flushed is not None:
            await self._flushed.wait()

    def _take(self, sender: Side, item: Any, context: Context) -> None:
        message = _sdk.envelope(item)
        fields = message.__dict__
        method = fields.get("method")
        if method == "notifications/cancelled":
            cancelled = (message.params or {}).get("requestId")
            self.forget((sender, True, cancelled if isinstance(cancelled, str | int) else None))
        parcel = Parcel(sender, method is not None, fields.get("id"), item, context)
        self.feed(parcel, _sdk.dump(message))

    def pass_on(self, parcel: Parcel) -> None:
        self._post(OTHER[parcel.sender], parcel.item, parcel.context)

    def emit(self, to: Side, text: str, message: dict[str, Any], source: Parcel | None) -> None:
        try:
            item = _sdk.load(message, self._metadata(to, text, message, source))
        except ValueError:
            return logger.error("dropped a message for the %s that its SDK cannot hold", to)
        return self._post(to, item, source.context if source else copy_context())

    def _metadata(self, to: Side, text: str, message: dict[str, Any], source: Parcel | None) -> Any:
        is_same = source and source.key == (OTHER[to], "method" in message, message.get("id"))
        metadata = source.item.metadata if source else None
        if self.near == "client" and to == "server" and "method" in message and not _sdk.IS_V1:
            headers = self.session.mirror_headers(text, getattr(metadata, "headers", None) or {})
            kept = metadata if is_same and metadata else _sdk.ClientMetadata()
            return dataclasses.replace(kept, headers=headers)
        if is_same or source is None:
            return metadata if is_same else None
        if self.near == "client" or "method" not in message:
            return None
        if to == "client":
            return _sdk.ServerMetadata(related_request_id=source.id)
        return _sdk.ServerMetadata(request_context=getattr(metadata, "request_context", None))

    def _post(self, to: Side, item: Any, context: Context) -> None:
        if to == self.near:
            self._inbox.append((item, context))
            if self._reading is not None:
                self._reading.cancel()
        else:
            self._outbox.append((item, context))
            if not self._is_sender_waiting:
                self._start_flush()

    def _start_flush(self) -> None:
        if self._outbox and self._flushed is None:
            self._flushed = anyio.Event()
            self.tasks.start_soon(self._flush, self._flushed)

    async def _flush(self, done: anyio.Event) -> None:
        try:
            while self._outbox:
                item, context = self._outbox.popleft()
                # HTTP transports post a request in the context of whoever wrote it.
                async with anyio.create_task_group() as writer:
                    context.run(writer.start_soon, self._write, item)
        finally:
            self._flushed = None
            done.set()

    async def _write(self, item: Any) -> None:
        try:
            await self.write.send(item)
        except _GONE:
            self.end()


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
