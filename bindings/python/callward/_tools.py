"""Describes a function as a tool, from its signature and docstring."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal

from ._errors import UsageError
from ._hooks import Message

_JSON_TYPES: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}


def message_parameter(function: Callable[..., Any]) -> str | None:
    """The parameter that takes the call's `Message` and not one of its arguments."""
    return next((p.name for p in _parameters(function) if p.annotation is Message), None)


def input_schema(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = [p for p in _parameters(function) if p.annotation is not Message]
    return {
        "type": "object",
        "properties": {p.name: _schema(p.name, p.annotation) for p in parameters},
        "required": [p.name for p in parameters if p.default is p.empty],
    }


def description(function: Callable[..., Any]) -> str:
    return inspect.getdoc(function) or ""


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _schema(name: str, annotation: Any) -> dict[str, Any]:
    kind, inner = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind in (Any, inspect.Parameter.empty):
        return {}
    if kind is Annotated:
        notes = " ".join(note for note in inner[1:] if isinstance(note, str))
        return _schema(name, inner[0]) | ({"description": notes} if notes else {})
    if kind is Literal:
        return {"enum": list(inner)}
    if kind in (typing.Union, types.UnionType):
        return {"anyOf": [_schema(name, option) for option in inner]}
    if kind not in _JSON_TYPES:
        raise UsageError(
            f"`{name}` has a type with no JSON equivalent; give the tool an `input_schema`"
        )
    items = {"items": _schema(name, inner[0])} if kind is list and inner else {}
    return {"type": _JSON_TYPES[kind], **items}
