"""Guards a plain function, and keeps its signature."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

from ._calls import Answered, Call, Changed, complete, dump
from ._errors import ToolError, UsageError

# Asking whether a value is awaitable takes longer than this look.
_PLAIN = frozenset([str, dict, list, int, float, bool, type(None)])


def wrap(
    function: Callable[..., Any], name: str, new_call: Callable[[], Call]
) -> Callable[..., Any]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(
            f"`{name}` is a generator, which cannot be guarded; return the whole result"
        )
    if hasattr(function, "_callward_is_wrapped"):
        raise UsageError(f"`{name}` is guarded already; give `principal` as a function")
    parameters = _Parameters(function)

    def guarded(*args: Any, **kwargs: Any) -> Any:
        call, given = new_call(), parameters.by_name(args, kwargs)
        call.is_blocking = True
        try:
            if (changed := complete(call.start(name, dump(given)))) is not None:
                args, kwargs = parameters.changed(args, kwargs, changed)
        except Answered as answered:
            return returned(None, answered.result)
        try:
            value = function(*args, **kwargs)
        except Exception as error:
            raise_if_changed(error, complete(call.finish(str(error), True)))
            raise
        if type(value) not in _PLAIN and inspect.isawaitable(value):
            call.is_blocking = False
            return finished(call, value)
        result = complete(call.finish(dump(value)))
        return value if result is None else returned(value, result)

    async def finished(call: Call, awaitable: Any) -> Any:
        try:
            value = await awaitable
        except Exception as error:
            raise_if_changed(error, await call.finish(str(error), True))
            raise
        result = await call.finish(dump(value))
        return value if result is None else returned(value, result)

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        call, given = new_call(), parameters.by_name(args, kwargs)
        try:
            if (changed := await call.start(name, dump(given))) is not None:
                args, kwargs = parameters.changed(args, kwargs, changed)
        except Answered as answered:
            return returned(None, answered.result)
        return await finished(call, function(*args, **kwargs))

    is_async = inspect.iscoroutinefunction(function)
    result: Callable[..., Any] = functools.wraps(function)(guarded_async if is_async else guarded)
    vars(result)["_callward_is_wrapped"] = True
    return result


def parameter_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind != p.VAR_KEYWORD]


class _Parameters:
    """Turns a call's arguments into one object by their names, and back."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(function).parameters.values())
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
        # A method's own object is not the model's to choose.
        self._skipped = int(self._positional[:1] in (["self"], ["cls"]))

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not args:
            return kwargs
        named = dict(zip(self._positional, args))  # noqa: B905 - a keyword makes it much slower
        if self._skipped:
            del named[self._positional[0]]
        if self._rest and len(args) > len(self._positional):
            named[self._rest] = args[len(self._positional) :]
        return named | kwargs if kwargs else named

    def changed(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], new: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        old = self.by_name(args, kwargs)
        new = {key: like(old.get(key), value) for key, value in new.items()}
        names = self._positional[self._skipped : len(args)]
        positional = [*args[: self._skipped], *(new.pop(name, old[name]) for name in names)]
        return (*positional, *(new.pop(self._rest, ()) if self._rest else ())), new


def like(old: Any, new: Any) -> Any:
    """The JSON value `new` in the types of `old`, as far as it has the same shape. What has not
    changed stays the very same object."""
    if json.loads(dump(old)) == new:
        return old
    if isinstance(new, dict):
        if hasattr(old, "model_validate"):
            try:
                return old.model_validate(new)
            except ValueError:  # A placeholder need not pass the field's own checks.
                return new
        if dataclasses.is_dataclass(old) and not isinstance(old, type):
            fields = {field.name for field in dataclasses.fields(old) if field.init}
            changes = {key: like(getattr(old, key), new[key]) for key in fields & new.keys()}
            has_others = len(fields) < len(dataclasses.fields(old))
            return (
                new if has_others or new.keys() != fields else dataclasses.replace(old, **changes)
            )
        if isinstance(old, Mapping):
            return {key: like(old.get(key), value) for key, value in new.items()}
    if isinstance(new, list) and isinstance(old, list | tuple) and len(old) == len(new):
        items = list(map(like, old, new))
        return tuple(items) if isinstance(old, tuple) else items
    return new.encode() if isinstance(old, bytes) and isinstance(new, str) else new


def returned(value: Any, result: Changed) -> Any:
    """A notice follows a text, and is one more member of a dict. Other values have no room."""
    if isinstance(result.value, str) and not isinstance(value, bytes):
        return result.as_text()
    new = like(value, result.value)
    if result.notices and isinstance(new, dict):
        return {**new, "callward_notice": "\n".join(result.notices)}
    return new


def raise_if_changed(error: Exception, result: Changed | None) -> None:
    """Frameworks show the model an exception's text, so the guard's version takes its place."""
    if result is not None:
        error.args = (text := result.as_text(),)
        raise (error if str(error) == text else ToolError(text)) from None
