"""Guards every tool of a LangChain agent: `create_agent(..., middleware=[Guarded(guard)])`. In a
graph of your own, give a `ToolNode` its `wrap_tool_call` or `awrap_tool_call`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.func import task
from langgraph.types import Command, interrupt

from ._calls import Answered, Call, Changed, dump
from ._errors import Refused
from ._functions import raise_if_changed
from ._toolbox import DECLINED, Options, Toolbox, details

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._guard import Guard


class Guarded(AgentMiddleware[Any, Any]):
    """A call that needs a person interrupts the run; resume it with `Command(resume=True)`, or with
    anything else to decline. A function for `principal` is given the runtime."""

    def __init__(self, guard: Guard, **options: Unpack[Options]) -> None:
        self._toolbox = Toolbox(guard, **options)

    def before_agent(self, state: Any, runtime: Any) -> None:
        self._toolbox.trust(_prompt(state), runtime)

    async def abefore_agent(self, state: Any, runtime: Any) -> None:
        await self._toolbox.atrust(_prompt(state), runtime)

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        if request.tool_call["name"] in self._toolbox.skipped:
            return handler(request)
        start = _Start(self._toolbox, request)
        # A resumed node runs again, and a task keeps its first outcome. So a person's no holds,
        # also if the call would need no approval by now.
        question = task(name="callward")(lambda: start.attempt())().result()
        if question and not start.is_approved(question):
            return _reply(request, DECLINED)
        if question or not start.is_made:
            start.attempt(bool(question))
        if start.reply:
            return start.reply
        try:
            try:
                result = handler(start.request)
            except GraphBubbleUp:
                raise
            except Exception as error:
                raise_if_changed(error, start.call.finish(str(error), True))
                raise
            return _changed(result, start.call.finish(_shown(result)))
        except Refused as refused:
            return _reply(request, str(refused))

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        if request.tool_call["name"] in self._toolbox.skipped:
            return await handler(request)
        start = _Start(self._toolbox, request)

        async def attempt() -> dict[str, Any] | None:
            return await start.aattempt()

        question = await task(name="callward")(attempt)()
        if question and not start.is_approved(question):
            return _reply(request, DECLINED)
        if question or not start.is_made:
            await start.aattempt(bool(question))
        if start.reply:
            return start.reply
        try:
            try:
                result = await handler(start.request)
            except GraphBubbleUp:
                raise
            except Exception as error:
                raise_if_changed(error, await start.call.afinish(str(error), True))
                raise
            return _changed(result, await start.call.afinish(_shown(result)))
        except Refused as refused:
            return _reply(request, str(refused))


class _Start:
    """The guard's decision on one request. An attempt returns the question for a person, if any."""

    call: Call

    def __init__(self, toolbox: Toolbox, request: Any) -> None:
        self._toolbox, self.request = toolbox, request
        self.is_made = False
        self.reply: ToolMessage | None = None

    def attempt(self, is_approved: bool = False) -> dict[str, Any] | None:
        try:
            self._go_on(self._begin(is_approved).start(*self._named()))
        except (Answered, Refused) as stop:
            return self._stop(stop)
        return None

    async def aattempt(self, is_approved: bool = False) -> dict[str, Any] | None:
        try:
            self._go_on(await self._begin(is_approved).astart(*self._named()))
        except (Answered, Refused) as stop:
            return self._stop(stop)
        return None

    def is_approved(self, question: dict[str, Any]) -> bool:
        # The calls of one node may take up their kept outcomes in another order.
        return interrupt(question) is True and question["call"] == self.request.tool_call

    def _named(self) -> tuple[str, str]:
        return self.request.tool_call["name"], dump(self.request.tool_call["args"])

    def _begin(self, is_approved: bool) -> Call:
        tool, name = self.request.tool, self.request.tool_call["name"]
        schema = {"properties": tool.args if tool else {}}
        self.call = self._toolbox.call(name, schema, self.request.runtime, is_approved)
        self.is_made, self.reply = True, None
        return self.call

    def _go_on(self, changed: dict[str, Any] | None) -> None:
        if changed is not None:
            self.request = self.request.override(
                tool_call={**self.request.tool_call, "args": changed}
            )

    def _stop(self, stop: Answered | Refused) -> dict[str, Any] | None:
        if isinstance(stop, Answered):
            self.reply = _reply(self.request, stop.result.as_text(), "success")
            return None
        self.reply = _reply(self.request, str(stop))
        return {**details(stop), "call": dict(self.request.tool_call)} if stop.approval else None


def _prompt(state: Any) -> str:
    last = state["messages"][-1] if state["messages"] else None
    return last.text if isinstance(last, HumanMessage) else ""


def _reply(request: Any, text: str, status: Any = "error") -> ToolMessage:
    call = request.tool_call
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status=status)


def _messages(result: Any) -> list[Any]:
    """The messages that a tool's result shows the model."""
    if isinstance(result, list):
        return [message for item in result for message in _messages(item)]
    if not isinstance(result, Command):
        return [result]
    return _messages(
        result.update.get("messages", [])
        if isinstance(result.update, dict)
        else result.update or []
    )


def _content(message: Any) -> Any:
    return message.get("content") if isinstance(message, dict) else message.content


def _shown(result: Any) -> str:
    contents = list(map(_content, _messages(result)))
    return dump(contents[0] if len(contents) == 1 else contents)


def _changed(result: Any, changed: Changed | None) -> Any:
    if changed is None:
        return result
    messages = _messages(result)
    contents = [changed.value] if len(messages) == 1 else changed.value
    for message, content in zip(messages, contents, strict=True):
        if changed.notices:
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            content = [*blocks, *({"type": "text", "text": text} for text in changed.notices)]
        if isinstance(message, dict):
            message["content"] = content
        else:
            message.content = content
    return result
