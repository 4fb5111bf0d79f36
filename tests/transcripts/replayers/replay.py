"""Hosts the Python package for the transcripts. player/embedded.py has the protocol."""

import json
import sys

from callward import Guard

PYTHON_NAMES = {"from": "sender", "inputSchema": "input_schema"}


def unused(approval=None):
    """The transcript answers in its place, through the session."""


def keywords(text):
    options = {PYTHON_NAMES.get(key, key): value for key, value in json.loads(text).items()}
    if "timeoutMs" in options:
        options["timeout"] = options.pop("timeoutMs") / 1000
    return options


def say(*words):
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    sys.stdout.buffer.write(b" ".join(encoded) + b"\n")
    sys.stdout.buffer.flush()


approve = None
for line in sys.stdin.buffer:
    verb, _, rest = line.removesuffix(b"\n").partition(b" ")
    step = None
    match verb := verb.decode():
        case "approver":
            approve = unused
        case "guard":
            guard = Guard(json.loads(rest), approve=approve)
        case "hook" | "tool":
            getattr(guard, verb)(**keywords(rest))(unused)
        case "session":
            name, principal = rest.decode().split()
            session = guard.session(name, principal=principal)
        case "client" | "server":
            step = session.inspect(verb, rest)
        case "resume":
            ticket, answer = rest.split(b" ", 1)
            step = session.resume(int(ticket), answer)
        case _:
            step = getattr(session, verb)()
    if step:
        for outgoing in step.send:
            say(outgoing.to, outgoing.text or rest)
        for ask in step.asks:
            say("ask", ask.ticket, ask.responder, ask.index, ask.question)
        for ticket in step.withdrawn:
            say("withdrawn", ticket)
        for event in step.events:
            say("log", event.message)
    say("done", step.verdict if step else "idle")
