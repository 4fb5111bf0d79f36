"""What the adapters for agent frameworks share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from ._calls import APPROVED, LATER, Call
from ._guard import FUNCTIONS, describe
from ._user import Who

if TYPE_CHECKING:
    from ._guard import Guard


class Options(TypedDict, total=False):
    server: str
    """Rules know each tool as `server__name`; `functions` if absent."""
    principal: Who | Callable[[Any], Who]
    """A function is given the framework's context of the run."""
    client: str | None
    read_only: Collection[str]
    """The tools that change nothing, and whose arguments stay in this program."""
    skip: Collection[str]
    """The tools to leave alone, such as those of an MCP connection that is guarded already."""
    trusts_prompt: bool
    """Whether a person wrote the prompt, as by default. Say no for an agent that a model calls."""


class Toolbox:
    def __init__(
        self,
        guard: Guard,
        *,
        server: str = FUNCTIONS,
        principal: Who | Callable[[Any], Who] = None,
        client: str | None = None,
        read_only: Collection[str] = (),
        skip: Collection[str] = (),
        trusts_prompt: bool = True,
    ) -> None:
        if isinstance(read_only, str) or isinstance(skip, str):
            raise TypeError("`read_only` and `skip` must be lists of tool names")
        self._guard, self._server, self._principal, self._client = guard, server, principal, client
        self.read_only, self.skipped = frozenset(read_only), frozenset(skip)
        self._trusts_prompt = trusts_prompt
        # A bad name is reported here, and not at the first call.
        guard._tool_sets(server, None if callable(principal) else principal, client, True, None)

    def user(self, context: Any) -> Who:
        return self._principal(context) if callable(self._principal) else self._principal

    def call(
        self,
        name: str,
        schema: Mapping[str, Any],
        context: Any,
        is_approved: bool = False,
        *,
        server: str | None = None,
        read_only: bool = False,
        open_world: bool | None = None,
    ) -> Call:
        """Without an approver of the guard's own, a call that needs a person raises `Refused` with
        an approval's id, and the adapter pauses. `is_approved` is a yes from that pause."""
        properties = list(schema.get("properties", ()))
        definition = describe(name, properties, read_only or name in self.read_only, open_world)
        tools = self._guard._tool_sets(
            server or self._server, self.user(context), self._client, True, definition
        )
        if is_approved:
            return Call(self._guard, tools, APPROVED)
        return Call(self._guard, tools, None if ("person", 0) in self._guard._responders else LATER)

    def trust(self, text: str, context: Any) -> None:
        if text and self._trusts_prompt:
            self._guard.trust_text(text, principal=self.user(context), client=self._client)

    async def atrust(self, text: str, context: Any) -> None:
        if text and self._trusts_prompt:
            user = self.user(context)
            await self._guard.trust_text_async(text, principal=user, client=self._client)


def details(refused: Any) -> dict[str, Any]:
    """What a framework's pause carries for the host."""
    return {"approval": refused.approval, "rule": refused.rule, "message": str(refused)}


DECLINED = "The user declined this call."
