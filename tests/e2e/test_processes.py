"""What happens when a side goes."""

import random
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from e2e.peers import EVERYTHING
from support import fakes
from support.waiting import eventually
from tasks.shell import CALLWARD


def program_of(process):
    return Path(process.cmdline()[0]).stem


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def all_end(processes):
    try:
        eventually(lambda: not any(map(is_running, processes)), lambda: processes)
    finally:
        for process in filter(is_running, processes):
            process.kill()


def test_an_open_call_gets_an_error_when_the_server_dies(connect, surface):
    server = connect(EVERYTHING)
    arguments = {"duration": 60, "steps": 600}
    server.order(name="trigger-long-running-operation", arguments=arguments, cancel=False)
    assert server.hear()[0] == "progress"
    [process] = [one for one in server.descendants() if program_of(one) == "node"]
    process.kill()
    # In-process, the SDK sees its transport end and says so itself.
    told = "Connection closed" if "wrap" in surface else "the connection ended before an answer"
    assert told in server.outcome()["error"]


def test_the_server_ends_when_the_client_closes(connect):
    server = connect(EVERYTHING)
    tree = server.descendants()
    assert tree
    server.close()
    all_end(tree)


# Under `wrap` the server is the SDK's own child, so ending a stubborn tree is the proxy's promise.
@pytest.mark.skipif(sys.platform == "win32", reason="it builds its tree with a POSIX shell")
@pytest.mark.parametrize("going", ["client closes", "client is killed", "proxy is killed"])
@pytest.mark.parametrize("sdk", ["python", "node"])
def test_a_stubborn_tree_ends_when_the_client_goes(connect_with, sdk, going):
    inner = f"trap '' TERM HUP; sleep 300 & {shlex.join(map(str, EVERYTHING))}; wait"
    server = connect_with(sdk, "proxy", ["sh", "-c", f"sh -c {shlex.quote(inner)}; true"])
    assert "5" in server.text("get-sum", a=2, b=3)
    tree = server.descendants()
    assert {"sleep", "node"} <= set(map(program_of, tree))
    if going == "client closes":
        server.close()
    elif going == "client is killed":
        server.process.kill()
        server.process.wait()
    else:
        next(process for process in tree if program_of(process) == "callward").kill()
    all_end(tree)


def test_the_servers_standard_error_is_masked(tmp_path):
    token = "ghp_" + fakes.characters(random.Random(5), "alnum", 36)
    (tmp_path / "config.json").write_text('{"state": "memory"}')
    server = [sys.executable, "-c", f"raise SystemExit('cannot log in with {token}')"]
    proxy = [CALLWARD, "run", "--config", tmp_path / "config.json", "--", *server]
    # Its input stays open, or the proxy would end a server that is slow to start.
    with subprocess.Popen(proxy, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        log = run.stderr.read()
    assert "cannot log in with [REDACTED:github-token:" in log and token not in log
