"""Guards every function tool of an agent of the OpenAI Agents SDK: `guarded(guard, Agent(...))`."""

from __future__ import annotations

import copy
import json
from typing import TYPE_CHECKING, Any, TypeVar

from agents.tool import (
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    WebSearchTool,
)

from agents import Agent, FunctionTool, GuardrailFunctionOutput, InputGuardrail

from ._calls import Answered, Call, dump
from ._errors import Refused, UsageError
from ._functions import raise_if_changed, returned
from ._toolbox import Options, Toolbox
from ._user import Who

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._guard import Guard

AgentT = TypeVar("AgentT", bound=Agent[Any])

# These run at the provider's, and never pass through this process.
_HOSTED = (CodeInterpreterTool, FileSearchTool, HostedMCPTool, ImageGenerationTool, WebSearchTool)
# How many calls of one tool may be decided and not yet run.
_MOST_DECIDED = 4096


def guarded(guard: Guard, agent: AgentT, **options: Unpack[Options]) -> AgentT:
    """Guards in place the tools that `agent` has now, and those of agents that it hands off to.

    A call that needs a person interrupts the run, as `needs_approval` does. A function for
    `principal` is given the run's context wrapper. Only `guard.wrap` pins an MCP server's tools.
    """
    toolbox = Toolbox(guard, **options)

    async def trust(context: Any, _agent: Any, items: Any) -> GuardrailFunctionOutput:
        await toolbox.atrust(_prompt(items), context)
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    agents: list[Agent[Any]] = [agent]
    for found in agents:
        known = set(map(id, agents))
        agents += [it for it in found.handoffs if isinstance(it, Agent) and id(it) not in known]
    tools = [[_guarded_tool(toolbox, tool) for tool in found.tools] for found in agents]
    for found, own in zip(agents, tools, strict=True):
        found.tools = own
        if not all(hasattr(server, "_callward_is_wrapped") for server in found.mcp_servers):
            _guard_mcp_tools(toolbox, found)
    trusting: InputGuardrail[Any] = InputGuardrail(trust, "callward", run_in_parallel=False)
    agent.input_guardrails = [*agent.input_guardrails, trusting]
    return agent


def _guard_mcp_tools(toolbox: Toolbox, agent: Any) -> None:
    """They are made anew for each turn."""
    get_tools = agent.get_mcp_tools

    async def get_guarded_tools(*args: Any, **kwargs: Any) -> list[Any]:
        return [_guarded_tool(toolbox, tool) for tool in await get_tools(*args, **kwargs)]

    agent.get_mcp_tools = get_guarded_tools


def _prompt(items: Any) -> str:
    if isinstance(items, str):
        return items
    last = items[-1] if items and items[-1].get("role") == "user" else {"content": ""}
    content = last["content"]
    return content if isinstance(content, str) else "\n".join(it.get("text", "") for it in content)


def _guarded_tool(toolbox: Toolbox, tool: Any) -> Any:
    if isinstance(tool, _HOSTED) or tool.name in toolbox.skipped:
        return tool
    if not isinstance(tool, FunctionTool):
        raise UsageError(
            f"`{tool.name}` cannot be guarded, as it is not a function tool; list it in `skip`"
        )
    if isinstance(getattr(tool.on_invoke_tool, "__self__", None), _Tool):
        raise UsageError(f"`{tool.name}` is guarded already; give a function for `principal`")
    ours, twin = _Tool(toolbox, tool), copy.copy(tool)
    twin.needs_approval, twin.on_invoke_tool = ours.needs_approval, ours.invoke
    return twin


# A call that may run, with its changed arguments; or what to answer in its place.
_Decision = tuple[Call, dict[str, Any] | None] | Refused | Answered


class _Tool:
    """The SDK asks whether a call needs approval before it runs it, so the decision is kept."""

    def __init__(self, toolbox: Toolbox, tool: FunctionTool) -> None:
        self._toolbox, self._tool = toolbox, tool
        self._decided: dict[tuple[Who, str, bytes], _Decision] = {}

    async def _decide(self, context: Any, arguments: bytes, is_approved: bool) -> _Decision:
        name = self._tool.name
        call = self._toolbox.call(name, self._tool.params_json_schema, context, is_approved)
        try:
            return call, await call.start(name, arguments)
        except (Answered, Refused) as stop:
            return stop

    async def needs_approval(self, context: Any, arguments: dict[str, Any], call_id: str) -> bool:
        own = self._tool.needs_approval
        if await own(context, arguments, call_id) if callable(own) else own:
            return True
        key = self._toolbox.user(context), call_id, dump(arguments)
        decision = self._decided.get(key) or await self._decide(context, key[2], False)
        if isinstance(decision, Refused) and decision.approval:
            return True
        self._decided[key] = decision
        if len(self._decided) > _MOST_DECIDED:
            del self._decided[next(iter(self._decided))]
        return False

    async def invoke(self, context: Any, arguments: str) -> Any:
        try:
            written = dump(json.loads(arguments or "{}"))
        except ValueError:
            written = arguments.encode(errors="backslashreplace")
        key = self._toolbox.user(context), context.tool_call_id, written
        is_approved = context.is_tool_approved(self._tool.name, context.tool_call_id) is True
        decision = self._decided.pop(key, None) or await self._decide(context, written, is_approved)
        if isinstance(decision, Refused):
            return str(decision)
        if isinstance(decision, Answered):
            return decision.result.as_text()
        call, changed = decision
        try:
            try:
                value = await self._tool.on_invoke_tool(
                    context, arguments if changed is None else dump(changed).decode()
                )
            except Exception as error:
                raise_if_changed(error, await call.finish(str(error), True))
                raise
            result = await call.finish(dump(value))
        except Refused as refused:
            return str(refused)
        return value if result is None else returned(value, result)
