"""The loop that every adapter shares: hand on what a step sends, answer its asks, keep its time.

An SDK's message comes with things that its JSON lacks, such as headers and the sender's context.
The driver keeps them in a `Parcel` while the message is held, and finds them again when it leaves.
"""

from __future__ import annotations

import itertools
import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from ._errors import InternalError
from ._hooks import Side
from ._native import Ask, Event, Session, Step
from ._tasks import logger, spawn

if TYPE_CHECKING:
    from ._guard import Guard

OTHER: dict[Side, Side] = {"client": "server", "server": "client"}
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING}

Key = tuple[Side, bool, Any]
"""Who sent a message, whether it has a method, and its id."""


class Parcel:
    """A message as its SDK holds it."""

    __slots__ = ("context", "id", "item", "key", "sender")

    def __init__(self, key: Key, item: Any, context: Context) -> None:
        self.key = key
        self.sender, _, self.id = key
        self.item = item
        self.context = context


class Driver:
    """Runs one session. Subclasses say how messages leave."""

    def __init__(self, guard: Guard, session: Session) -> None:
        self.guard = guard
        self.session = session
        self.is_closed = False
        self._held: dict[Key, Parcel] = {}
        self._asks: dict[int, tuple[anyio.CancelScope, Parcel | None]] = {}
        self._timer: tuple[float, anyio.CancelScope] | None = None

    def pass_on(self, parcel: Parcel) -> None:
        """Sends a message to the other side as it came."""
        raise NotImplementedError

    def send_changed(self, parcel: Parcel, message: dict[str, Any], text: str) -> None:
        """Sends a message that the guard changed."""
        raise NotImplementedError

    def send_own(self, to: Side, message: dict[str, Any], text: str, call: Parcel | None) -> None:
        """Sends a message that the guard made. `call` is the request that it answers or serves."""
        raise NotImplementedError

    def feed(self, parcel: Parcel, text: str | bytes) -> None:
        try:
            step = self.session.inspect(parcel.sender, text)
            # What passes may be another message: a person's answer releases a call.
            if step.only_passes and step.send[0].text is None:
                self.pass_on(parcel)
            else:
                self._run(step, parcel)
            self._keep_time()
        except InternalError:
            self.close()
            raise

    def forget(self, sender: Side, request_id: object) -> None:
        """Drops what was kept of a request that its sender has cancelled."""
        if isinstance(request_id, str | int):
            self._held.pop((sender, True, request_id), None)

    def is_holding_answer(self) -> bool:
        return any(not has_method for _, has_method, _ in self._held)

    def close(self) -> None:
        """Sends nothing: the far side has gone, and the SDK fails its own open requests."""
        if self.is_closed:
            return
        self.is_closed = True
        for scope, _ in self._asks.values():
            scope.cancel()
        if self._timer:
            self._timer[1].cancel()
        self._asks.clear()
        self._held.clear()
        with suppress(InternalError):
            for event in self.session.close().events:
                self._report(event)

    def _run(self, step: Step, cause: Parcel | None) -> None:
        verdict = step.verdict
        for event in step.events:
            self._report(event)
        # A notification has no id to be found by, and goes on when its observer runs out of time.
        suspects = [cause] if cause else []
        for ticket in step.withdrawn:
            scope, subject = self._asks.pop(ticket, (None, None))
            if scope:
                scope.cancel()
            if subject and subject.id is None:
                suspects.append(subject)
        if cause and cause.id is not None and verdict == "held":
            self._held.setdefault(cause.key, cause)
        for outgoing in step.send:
            text = outgoing.text
            if text is not None:
                self._send(outgoing.to, text, verdict, suspects)
            elif cause:
                self.pass_on(cause)
        for ask in step.asks:
            self._ask(ask, cause)
        if self._held and not self.session.is_holding():
            self._held.clear()

    def _send(self, to: Side, text: str, verdict: str, suspects: list[Parcel]) -> None:
        message = json.loads(text)
        has_method, id = "method" in message, message.get("id")
        key = (OTHER[to], has_method, id)
        same = self._held.pop(key, None) or _take(suspects, key)
        answered = None
        if not has_method:
            # The request in hand comes first: it may be refused for having a held one's id.
            answered = _take(suspects, (to, True, id)) or self._held.get((to, True, id))
            if answered and self._held.get(answered.key) is answered:
                del self._held[answered.key]
        if same is None:
            self.send_own(to, message, text, self._served(suspects) if has_method else answered)
        elif verdict == "pass":
            self.pass_on(same)
        else:
            self.send_changed(same, message, text)

    def _served(self, suspects: list[Parcel]) -> Parcel | None:
        """The held call that a request of the guard's own is for."""
        parcels = itertools.chain(suspects, reversed(self._held.values()))
        calls = (p for p in parcels if p.key[:2] == ("client", True) and p.key in self._held)
        return next(calls, None)

    def _ask(self, ask: Ask, cause: Parcel | None) -> None:
        responder, question = self.guard._responders[ask.responder, ask.index], ask.question
        if self._held and not (
            len(self._held) == 1 and cause and cause.key in self._held and cause.id is not None
        ):
            cause = self._subject_of(ask, cause)
        answer: Callable[[], Awaitable[str]]
        if responder.is_inline and cause:
            begun = cause.context.copy().run(responder.begin, question)
            if isinstance(begun, str):
                return self._resume(ask.ticket, begun, cause)
            answer = begun
        else:
            answer = partial(responder.answer, question)
        scope = anyio.CancelScope()
        self._asks[ask.ticket] = scope, cause
        return spawn(
            partial(self._await, ask.ticket, answer, scope), cause.context if cause else None
        )

    def _subject_of(self, ask: Ask, cause: Parcel | None) -> Parcel | None:
        """One message can release others, so an ask need not be about the message in hand."""
        if ask.responder == "person":
            return self._served([cause] if cause else [])
        question = json.loads(ask.question)
        if "id" not in question:
            return cause
        sender, id = question["from"], question["id"]
        return self._held.get((sender, True, id)) or self._held.get((OTHER[sender], False, id))

    def _resume(self, ticket: int, answer: str, subject: Parcel | None) -> None:
        step = self.session.resume(ticket, answer)
        if subject and step.only_passes and (subject.id is None or len(self._held) == 1):
            self._held.pop(subject.key, None)
            self.pass_on(subject)
        else:
            self._run(step, subject)

    async def _await(
        self, ticket: int, answer: Callable[[], Awaitable[str]], scope: anyio.CancelScope
    ) -> None:
        with scope:
            text = await answer()
        if waiting := self._asks.pop(ticket, None):
            self._go_on(lambda: self._resume(ticket, text, waiting[1]))

    def _keep_time(self) -> None:
        """A timer that runs out early does no harm, so it is only ever moved forward."""
        deadline = self.session.deadline()
        if deadline is not None and (self._timer is None or deadline < self._timer[0]):
            if self._timer:
                self._timer[1].cancel()
            self._timer = deadline, anyio.CancelScope()
            spawn(partial(self._expire_at, *self._timer), Context())

    async def _expire_at(self, deadline: float, scope: anyio.CancelScope) -> None:
        with scope:
            await anyio.sleep(max(deadline - time.time(), 0.001))
        if not scope.cancel_called:
            self._timer = None
            self._go_on(lambda: self._run(self.session.expire(), None))

    def _go_on(self, work: Callable[[], None]) -> None:
        """In a task of its own, a failure has no caller to tell, so it ends the connection."""
        try:
            work()
            self._keep_time()
        except Exception:
            self.close()
            raise

    def _report(self, event: Event) -> None:
        if self.guard._on_event is None:
            level = _LEVELS.get(event.level, logging.ERROR)
            logger.log(level, "%s", event.message, extra={"callward": event})
            return
        try:
            self.guard._on_event(event)
        except Exception:
            logger.exception("the listener for events failed")


def _take(parcels: list[Parcel], key: Key) -> Parcel | None:
    found = next((parcel for parcel in parcels if parcel.key == key), None)
    if found:
        parcels.remove(found)
    return found
