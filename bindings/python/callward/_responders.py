"""Calls the user's functions, and turns whatever comes of it into an answer for the core."""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter
from typing import Any

from ._hooks import Answer, Approval, Message

_CONTINUE = '{"action":"continue"}'

# A plain hook moves from threads to the event loop after this many quick runs in a row, and one
# slow run sends it back for far longer.
_QUICK_SECONDS = 0.005
_FIRST_TRIAL = 100
_LATER_TRIAL = 10_000


def to_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"), default=plain)


def plain(value: Any) -> Any:
    import dataclasses

    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def _failure(error: BaseException) -> str:
    return to_json({"action": "fail", "reason": f"{type(error).__name__}: {error}"})


def _has_no_await(function: Callable[..., Any]) -> bool:
    """Only such a coroutine can do without a task of its own. Any other may open a timeout or a
    cancel scope before it first waits, and those take hold of the task that is running."""
    import dis
    import inspect

    code = getattr(function, "__code__", None)
    return (
        code is not None
        and bool(code.co_flags & inspect.CO_COROUTINE)
        and not any(each.opname.startswith("YIELD") for each in dis.get_instructions(code))
    )


def _outcome(coroutine: Any) -> Any:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("a function without `await` waited")


class Responder:
    """A function that answers asks. It never raises: a failure is an answer too."""

    def __init__(self, function: Callable[..., Any], blocking: bool | None = True) -> None:
        import inspect

        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")
        self.function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._never_waits = self._is_async and _has_no_await(function)
        self.is_inline = self._never_waits if self._is_async else blocking is False
        """Whether to call it at once on the event loop, with no task or thread."""
        self._trial = _FIRST_TRIAL if blocking is None and not self._is_async else None

    def read(self, question: str) -> Any:
        return Message(question)

    def call(self, subject: Any) -> Any:
        return self.function(subject)

    def write(self, subject: Any, value: Any) -> str:
        raise NotImplementedError

    def begin(self, question: str) -> str | Callable[[], Awaitable[str]]:
        """The answer, or if the function is asynchronous, a way to await it."""
        try:
            subject, started = self.read(question), perf_counter()
            try:
                value = self.call(subject)
                if self._never_waits:
                    value = _outcome(value)
            finally:
                if self._trial is not None:
                    is_quick = perf_counter() - started < _QUICK_SECONDS
                    self._trial = self._trial - 1 if is_quick else _LATER_TRIAL
                    self.is_inline = self._trial <= 0
            if value is not None and hasattr(value, "__await__"):
                return lambda: self._finish(subject, value)
            return self.write(subject, value)
        except Exception as error:
            return _failure(error)

    async def _finish(self, subject: Any, value: Awaitable[Any]) -> str:
        try:
            return self.write(subject, await value)
        except Exception as error:
            return _failure(error)

    async def answer(self, question: str) -> str:
        import anyio.to_thread

        if not (self.is_inline or self._is_async):
            # A limiter of its own: a call that hangs must not use up the host's threads.
            begun = await anyio.to_thread.run_sync(
                self.begin, question, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
            )
        else:
            begun = self.begin(question)
        return begun if isinstance(begun, str) else await begun()


class Hook(Responder):
    def write(self, subject: Message, value: Any) -> str:
        if value is None:
            if not subject.audit:
                return _CONTINUE
            value = Answer(action="continue")
        if not isinstance(value, Answer):
            raise TypeError("a hook must return None, or message.change(), .respond() or .abort()")
        return to_json({**value.fields, "audit": subject.audit or None})


class Tool(Hook):
    def __init__(self, function: Callable[..., Any], message_parameter: str | None) -> None:
        super().__init__(function)
        self._message_parameter = message_parameter

    def call(self, subject: Message) -> Any:
        own = {self._message_parameter: subject} if self._message_parameter else {}
        return self.function(**{**subject.arguments, **own})

    def write(self, subject: Message, value: Any) -> str:
        return super().write(
            subject, value if isinstance(value, Answer) else subject.respond(value)
        )


class Approver(Responder):
    def read(self, question: str) -> Approval:
        return Approval(question)

    def write(self, subject: Approval, value: Any) -> str:
        choice = "once" if value is True else "no" if value is False or value is None else value
        if choice not in ("once", "connection", "no", "later"):
            raise TypeError(
                'an approver returns True, False, "once", "connection", "no" or "later"'
            )
        return to_json({"action": choice})
