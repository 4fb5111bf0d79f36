"""The official Python client, driven over standard streams. `peers.py` has the protocol."""

import json
import re
import sys

import anyio
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types

setup = json.loads(sys.argv[1])
# The call under way: its order, and the scope that cancels it.
current = {}


def tell(kind, value):
    print(json.dumps([kind, value]), flush=True)


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def sample(context, params):
    tell("sampling", params.messages[0].content.text)
    return types.CreateMessageResult.model_validate(setup["answers"]["sampling"])


async def elicit(context, params):
    tell("elicitation", params.message)
    answer = current.get("answer", setup["answers"]["elicitation"])
    if answer == "never":
        if current["cancel"]:
            current["scope"].cancel()
        try:
            await anyio.sleep_forever()
        finally:
            tell("withdrawn", None)
    return types.ElicitResult.model_validate(answer)


async def list_roots(context):
    return types.ListRootsResult.model_validate(setup["answers"]["roots"])


async def obey(client, order):
    if "method" in order:
        method = re.sub("[A-Z]", r"_\g<0>", order["method"]).lower()
        return plain(await getattr(client, method)(**order["params"]))
    if "name" not in order:
        return plain(await client.list_tools())
    if "round" in order:
        result = await client.session.call_tool(
            order["name"],
            order["arguments"],
            input_responses=order["round"].get("inputResponses"),
            request_state=order["round"].get("requestState"),
            allow_input_required=True,
        )
        return plain(result)
    with anyio.CancelScope() as scope:
        current.clear()
        current.update(order, scope=scope)

        async def progress(done, total, message):
            tell("progress", done)
            if order["cancel"]:
                scope.cancel()

        return plain(await client.call_tool(order["name"], order["arguments"], None, progress))
    return "cancelled"


async def main():
    transport = setup["url"] or stdio_client(StdioServerParameters(**setup["server"]))
    if setup["wrap"]:
        from callward import Guard

        transport = Guard(setup["wrap"]["config"]).wrap(transport, name=setup["wrap"]["name"])
    callbacks = {
        "sampling": ("sampling_callback", sample),
        "elicitation": ("elicitation_callback", elicit),
        "roots": ("list_roots_callback", list_roots),
    }
    options = dict(callbacks[name] for name in setup["answers"])
    async with Client(transport, mode=setup["mode"], **options) as client:
        tell("done", client.protocol_version)
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            try:
                tell("done", await obey(client, json.loads(line)))
            except MCPError as error:
                tell("done", {"error": str(error)})


anyio.run(main)
