"""What every surface has in common."""

import json
import queue
from collections import defaultdict, deque
from dataclasses import dataclass, field

SERVER = "files"


@dataclass
class Setup:
    config: dict
    hooks: list = field(default_factory=list)
    tools: list = field(default_factory=list)
    principal: str = "local"
    approves: bool = False


class Surface:
    """Collects what arrives for the client, the server and each hook or tool, by name."""

    # How long something that is expected may take to arrive, in seconds.
    patience = 0

    def __init__(self):
        self.arrived = defaultdict(queue.Queue, client=queue.Queue(), server=queue.Queue())
        self.tickets = defaultdict(deque)
        self.log = []

    def note_ask(self, responder, ticket, stage, method, body):
        self.tickets[responder].append(ticket)
        body = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
        self.arrived[responder].put(f"{stage} {method} {body}".encode())

    def receive(self, name):
        try:
            return self.arrived[name].get(timeout=self.patience)
        except queue.Empty:
            others = f"others got {self.unread()}, and the log has {self.log}"
            raise AssertionError(f"nothing came for `{name}`; {others}") from None

    def unread(self):
        return [(name, text[:1000]) for name, texts in self.arrived.items() for text in texts.queue]
