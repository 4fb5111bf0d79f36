"""A hook written with @civic/hook-common works unchanged behind the proxy."""

import subprocess
from contextlib import contextmanager

from e2e.peers import EVERYTHING, HERE
from e2e.test_everything import ANSWERS, tour


@contextmanager
def hook_server(kind):
    command = ["node", HERE / "civic-hook.js", kind]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        url = f"http://127.0.0.1:{int(process.stdout.readline())}"
        yield {"hooks": [{"name": "civic", "url": url}]}


def test_it_passes_changes_responds_and_throws_and_refuses_when_down(connect_with):
    with hook_server("whole") as config:
        server = connect_with("node", "proxy", EVERYTHING, config)
        assert server.text("echo", message="pass") == "Echo: pass"
        assert server.text("echo", message="change") == "Echo: changed"
        assert server.text("echo", message="shout") == "ECHO: SHOUT"
        assert server.text("echo", message="respond") == "cached"
        rule, text = server.refusal("echo", message="throw")
        assert rule == "hook:civic" and "not implemented on Fridays" in text
    rule, text = server.refusal("echo", message="pass")
    assert rule == "hook:civic" and "a hook failed" in text


def test_a_method_that_it_lacks_is_skipped(connect_with):
    with hook_server("partial") as config:
        server = connect_with("node", "proxy", EVERYTHING, config)
        assert server.text("echo", message="throw") == "Echo: throw"
        assert server.text("echo", message="shout") == "ECHO: SHOUT"


def test_a_hook_that_continues_changes_nothing(connect_with):
    with hook_server("whole") as config:
        hooked = tour(connect_with("node", "proxy", EVERYTHING, config, answers=ANSWERS))
    assert hooked == tour(connect_with("node", "unguarded", EVERYTHING, answers=ANSWERS))
