"""The guard. Whatever needs anyio or an SDK is imported when it is first used."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from . import _native
from ._errors import ConfigError, UsageError
from ._hooks import Answer, Approval, Message, Side, Stage
from ._native import Ask, Event, Finding, Session, Tools
from ._responders import Approver, Hook, Responder, Tool, to_json
from ._state import State, awaitable
from ._user import Principal, Who, name_and_claims, user_of

if TYPE_CHECKING:
    from contextlib import AbstractAsyncContextManager
    from typing import Protocol, TypedDict

    from typing_extensions import Unpack

    from .config import Config

    class WrapOptions(TypedDict, total=False):
        name: str | None
        principal: Principal
        client: str | None
        given: Mapping[str, str] | None

    class FunctionOptions(TypedDict, total=False):
        name: str | None
        server: str
        principal: Principal
        client: str | None
        read_only: bool
        open_world: bool | None

    class FastMCPTransport(Protocol):
        def connect_session(self, *args: Any, **kwargs: Any) -> Any: ...

    class AgentsServer(Protocol):
        def create_streams(self) -> Any: ...

    class PydanticToolset(Protocol):
        tool_error_behavior: Any

    InPlaceT = TypeVar("InPlaceT", bound=FastMCPTransport | AgentsServer | PydanticToolset)

Choice = Literal["once", "connection", "no", "later"] | bool
Approve = Callable[[Approval], Choice | Awaitable[Choice]]
HookT = TypeVar("HookT", bound=Callable[[Message], Answer | None | Awaitable[Answer | None]])
ToolT = TypeVar("ToolT", bound=Callable[..., Any])
T = TypeVar("T")

FUNCTIONS = "functions"
"""The server that plain functions belong to in rules and the log, unless another is named."""
# How many pairs of a function and a principal stay prepared.
_TOOL_SETS_KEPT = 1024

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=lambda: _native.after_fork(False),
        after_in_child=lambda: _native.after_fork(True),
    )


class Guard(State):
    """The compiled rules and shared state. One guard serves any number of connections and threads.

    `config` is a mapping or the path of a file. Without it, `CALLWARD_CONFIG` is read, else the
    user's own file, else the defaults hold. `approve` is asked about calls that need a person's
    yes. Events go to `on_event`, or without it to the logger `callward`.
    """

    def __init__(
        self,
        config: Config | str | os.PathLike[str] | None = None,
        *,
        approve: Approve | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> None:
        if config is None or isinstance(config, str | os.PathLike):
            self._load(None, config)
        elif isinstance(config, Mapping):
            self._load(_options_json("config", config), None)
        else:
            raise TypeError(f"a config must be a mapping or a path, not {type(config).__name__}")
        self._on_event = on_event
        self._responders: dict[tuple[str, int], Responder] = {}
        if approve is not None:
            self._responders["person", 0] = Approver(approve)
        self._tool_sets = lru_cache(_TOOL_SETS_KEPT)(self._new_tool_set)
        for event in self._warnings():
            self._report(event)

    def _report(self, event: Event) -> None:
        from ._events import report

        report(event, self._on_event)

    def scan_tool(self, tool: Any) -> list[Finding]:
        """The findings in a definition, given as a mapping, an SDK's model or JSON. Each has the
        JSON pointer of its string or key, and offsets into that string."""
        return self._scan_tool(tool if isinstance(tool, str | bytes) else to_json(tool))

    @overload
    def wrap(  # type: ignore[overload-overlap]
        self, transport: InPlaceT, **options: Unpack[WrapOptions]
    ) -> InPlaceT: ...
    @overload
    def wrap(
        self, transport: object, **options: Unpack[WrapOptions]
    ) -> AbstractAsyncContextManager[Any]: ...
    def wrap(
        self,
        transport: Any,
        *,
        name: str | None = None,
        principal: Principal = None,
        client: str | None = None,
        given: Mapping[str, str] | None = None,
    ) -> Any:
        """Guards a client's transport, and returns the transport to use.

        `transport` is what `stdio_client(...)` and its kin return, a pair of open streams, or a
        server's stdio parameters or URL. A FastMCP transport, a server of the OpenAI Agents SDK or
        an `MCPToolset` of Pydantic AI is guarded in place. The other arguments are those of
        `session`; `name` and `given` are taken from the transport where it shows them. A function
        for `principal` is called as each connection begins.
        """
        from ._client import wrap

        return wrap(self, transport, name, given or {}, principal, client)

    def protect(
        self,
        server: T,
        *,
        name: str,
        principal: Principal = None,
        given: Mapping[str, str] | None = None,
        pin: bool = False,
    ) -> T:
        """Guards every connection of a server of `mcp` or FastMCP, and returns the server.

        A function for `principal` is called as each connection begins, in the context of its
        first request. Say `pin` for a server that passes on the definitions of others; your own
        change with each deploy. The other arguments are those of `session`.
        """
        from ._server import protect

        def open_session() -> Session:
            return self._open(name, user_of(principal), None, given, is_own_server=not pin)

        # A bad name is reported here, and not to the first client.
        self.session(name)
        protect(self, server, open_session)
        return server

    def session(
        self,
        name: str,
        *,
        principal: Who = None,
        client: str | None = None,
        given: Mapping[str, str] | None = None,
    ) -> Session:
        """Starts to guard one connection, for a host that moves the messages itself.

        `name` is your name for the server, and keys its pins and policy. `principal` is whom the
        client acts for. Sessions with one `client` share what flow rules have seen. Credentials
        among `given`, the server's environment or headers, are masked wherever they appear.
        """
        return self._open(name, principal, client, given)

    def _open(
        self,
        name: str,
        principal: Who,
        client: str | None,
        given: Mapping[str, str] | None,
        is_own_server: bool = False,
        folders: Sequence[str] = (),
    ) -> Session:
        approves, pairs = ("person", 0) in self._responders, list((given or {}).items())
        options = name, *name_and_claims(principal), client, pairs, approves
        return self._session(options, is_own_server, [*folders])

    @overload
    def wrap_function(self, function: ToolT, /, **options: Unpack[FunctionOptions]) -> ToolT: ...
    @overload
    def wrap_function(self, /, **options: Unpack[FunctionOptions]) -> Callable[[ToolT], ToolT]: ...
    def wrap_function(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        server: str = FUNCTIONS,
        principal: Principal = None,
        client: str | None = None,
        read_only: bool = False,
        open_world: bool | None = None,
    ) -> Any:
        """Guards a plain function, also as a decorator. It keeps its signature, passes every guard
        that an MCP tool does, and raises `Refused` if it may not run.

        Rules know it as `server__name`. A function for `principal` is called for each call. Say
        `read_only` if it changes nothing, and `open_world` for whether its arguments can reach the
        outside, which by default they do unless it only reads.
        """
        from . import _calls, _functions

        def add(function: Callable[..., Any]) -> Any:
            tool = name or getattr(function, "__name__", type(function).__name__)
            properties = _functions.parameter_names(function)
            definition = describe(tool, properties, read_only, open_world)
            approves = ("person", 0) in self._responders
            # A bad name is reported here, and not at the first call.
            self._tool_sets(
                server, None if callable(principal) else principal, client, approves, definition
            )

            def new_call() -> _calls.Call:
                tools = self._tool_sets(server, user_of(principal), client, approves, definition)
                return _calls.Call(self, tools)

            return _functions.wrap(function, tool, new_call)

        return add if function is None else add(function)

    def trust_text(self, text: str, *, principal: Who = None, client: str | None = None) -> None:
        """Notes what the user has typed. Calls may go to the addresses in it without approval."""
        self._tool_sets(FUNCTIONS, principal, client, False, None).trust_text(text)

    def forget(self, principal: str) -> None:
        """Drops a principal's masked values, own pins and waiting calls. The log stays."""
        self._tool_sets.cache_clear()
        self._do("forget", principal=principal)

    trust_text_async = awaitable(trust_text)
    forget_async = awaitable(forget)

    def _new_tool_set(
        self,
        server: str,
        principal: Who,
        client: str | None,
        approves: bool,
        definition: str | None,
    ) -> Tools:
        tools = self._tools((server, *name_and_claims(principal), client, [], approves))
        if definition:
            tools.declare(definition)
        return tools

    async def answer(self, ask: Ask) -> str:
        """Runs the hook, tool or approver that `ask` is for. `Session.resume` takes this."""
        return await self._responders[ask.responder, ask.index].answer(ask.question)

    @overload
    def hook(self, function: HookT, /) -> HookT: ...
    @overload
    def hook(
        self,
        /,
        *,
        name: str | None = None,
        on: Stage | Sequence[Stage] | None = None,
        methods: str | Sequence[str] | None = None,
        servers: str | Sequence[str] | None = None,
        tools: str | Sequence[str] | None = None,
        sender: Side | None = None,
        timeout: float | None = None,
        observer: bool = False,
        blocking: bool | None = None,
    ) -> Callable[[HookT], HookT]: ...
    def hook(
        self,
        function: HookT | None = None,
        /,
        *,
        name: str | None = None,
        on: Stage | Sequence[Stage] | None = None,
        methods: str | Sequence[str] | None = None,
        servers: str | Sequence[str] | None = None,
        tools: str | Sequence[str] | None = None,
        sender: Side | None = None,
        timeout: float | None = None,
        observer: bool = False,
        blocking: bool | None = None,
    ) -> HookT | Callable[[HookT], HookT]:
        """Adds a function to the end of the chain of hooks, as a decorator.

        It sees the messages that every given filter matches. If it raises, or takes longer than
        `timeout` seconds, the message is refused, unless it is an `observer`. A plain function
        runs in a thread until it has proved quick; `blocking` keeps it there, or out of there.
        """

        def add(function: HookT) -> HookT:
            responder = Hook(function, blocking)
            options = {
                "name": name or getattr(function, "__name__", None),
                "on": [on] if isinstance(on, str) else on,
                "methods": methods,
                "servers": servers,
                "tools": tools,
                "from": sender,
                "timeoutMs": None if timeout is None else _milliseconds(timeout),
                "observer": observer,
            }
            self._responders[self._add_hook(_options_json("hook", options))] = responder
            return function

        return add if function is None else add(function)

    @overload
    def tool(self, function: ToolT, /) -> ToolT: ...
    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        input_schema: Mapping[str, Any] | None = None,
        annotations: Mapping[str, Any] | None = None,
        timeout: float = 60,
    ) -> Callable[[ToolT], ToolT]: ...
    def tool(
        self,
        function: ToolT | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        input_schema: Mapping[str, Any] | None = None,
        annotations: Mapping[str, Any] | None = None,
        timeout: float = 60,
    ) -> ToolT | Callable[[ToolT], ToolT]:
        """Adds a function to every server's list of tools, as a decorator.

        Its signature and docstring describe it. A parameter of type `Message` is handed the call.
        """
        from . import _tools

        def add(function: ToolT) -> ToolT:
            responder = Tool(function, _tools.message_parameter(function))
            definition = {
                "name": name or function.__name__,
                "description": description or _tools.description(function),
                "inputSchema": input_schema or _tools.input_schema(function),
                **({"annotations": annotations} if annotations else {}),
            }
            place = self._add_tool(to_json(definition), _milliseconds(timeout))
            self._responders[place] = responder
            return function

        return add if function is None else add(function)


def describe(name: str, properties: Sequence[str], read_only: bool, open_world: bool | None) -> str:
    """A function's definition, with all that the guard goes by."""
    reaches_outside = not read_only if open_world is None else open_world
    return to_json(
        {
            "name": name,
            "inputSchema": {"properties": {key: {} for key in properties}},
            "annotations": {"readOnlyHint": read_only, "openWorldHint": reaches_outside},
        }
    )


def _options_json(what: str, options: Mapping[str, Any]) -> str:
    try:
        return to_json(options)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{what}: {error}") from None


def _milliseconds(seconds: float) -> int:
    if not 0.001 <= seconds <= 4_000_000:
        raise UsageError("`timeout` must be in seconds, from 0.001 to 4,000,000")
    return round(seconds * 1000)
