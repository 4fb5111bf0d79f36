"""Converts between JSON and the messages of the host's `mcp` package, 1.x or 2.x."""

import json
from typing import Any

import mcp.types
from mcp.shared import message as _message

_types: Any = mcp.types
SessionMessage: Any = _message.SessionMessage
ClientMetadata: Any = _message.ClientMessageMetadata
ServerMetadata: Any = _message.ServerMessageMetadata

IS_V1 = not hasattr(_types, "jsonrpc_message_adapter")


def envelope(item: Any) -> Any:
    return item.message.root if IS_V1 else item.message


def dump(model: Any) -> str | bytes:
    try:
        text: bytes = model.__pydantic_serializer__.to_json(model, by_alias=True, exclude_none=True)
    except ValueError:
        # Pydantic cannot write a lone surrogate.
        return json.dumps(model.model_dump(by_alias=True, exclude_none=True))
    return text


def load(message: dict[str, Any], metadata: Any) -> Any:
    if IS_V1:
        return SessionMessage(_types.JSONRPCMessage.model_validate(message), metadata)
    parsed = _types.jsonrpc_message_adapter.validate_python(message, by_name=False)
    return SessionMessage(parsed, metadata)
