"""A tool that runs in the host, and appears beside every server's own."""

from callward import Guard, Message


def add_whoami(guard: Guard) -> None:
    @guard.tool(annotations={"readOnlyHint": True, "openWorldHint": False})
    def whoami(message: Message) -> dict[str, str]:
        """Tells whom you act for."""
        return {"principal": message.principal, "server": message.server}
