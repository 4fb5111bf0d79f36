"""Lets Cedar decide on each call. It needs `pip install cedarpy`."""

import cedarpy
from callward import Answer, Guard, Message

POLICIES = """
permit (principal == User::"admin", action, resource);
permit (principal, action == Action::"echo", resource) unless { context.text like "*DROP*" };
"""


def add_cedar(guard: Guard, policies: str = POLICIES) -> None:
    @guard.hook(on="request", methods="tools/call")
    def cedar(message: Message) -> Answer | None:
        request = {
            "principal": {"type": "User", "id": message.principal},
            "action": {"type": "Action", "id": message.tool},
            "resource": {"type": "Server", "id": message.server},
            "context": message.arguments,
        }
        result = cedarpy.is_authorized(request, policies, [])
        message.audit["cedar"] = result.diagnostics.reasons
        # Cedar skips a policy that fails, and that one might have forbidden the call.
        if result.allowed and not result.diagnostics.errors:
            return None
        return message.abort("the Cedar policies do not permit it")
