"""The guard's own files, the policy's folders and a stuck store, through `callward run`."""

import json
import signal
import subprocess
import sys
import time

import pytest

from e2e.peers import filesystem
from tasks.shell import CALLWARD

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they use Linux's home folders")


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home/.config/callward").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"]:
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture
def files(connect_with, home):
    return lambda config=None: connect_with("node", "proxy", filesystem(home), config)


def test_the_config_cannot_be_changed_by_moving_a_folder_above_it(files, home):
    server = files()
    assert server.refusal("move_file", source=".config", destination="c2")[0] == "own-state"
    (home / "c2/callward").mkdir(parents=True)
    server.text("write_file", path="c2/callward/config.json", content='{"mode": "monitor"}')
    (home / ".config/callward").rmdir()
    (home / ".config").rmdir()
    assert server.refusal("move_file", source="c2", destination=".config")[0] == "own-state"
    server.text("move_file", source="c2", destination="c3")


def test_what_wrap_installed_and_edited_can_be_read_and_not_changed(files, home, state):
    client = home / ".cursor/mcp.json"
    client.parent.mkdir()
    client.write_text(json.dumps({"mcpServers": {"notes": {"command": "notes"}}}))
    only = {"HOME": str(home), "CALLWARD_HOME": str(state)}
    subprocess.run([CALLWARD, "wrap", "--yes", client], env=only, cwd=home, check=True)
    program = json.loads(client.read_text())["mcpServers"]["notes"]["command"]

    server = files()
    for path in [program, client, ".cursor/mcp.json", "~/.cursor/mcp.json"]:
        assert server.refusal("write_file", path=path, content="{}")[0] == "own-state"
    for source in [".cursor", ".local"]:
        assert server.refusal("move_file", source=source, destination="x")[0] == "own-state"
    assert "notes" in server.text("read_text_file", path=client)
    server.text("write_file", path=".cursor/rules.md", content="Be brief.")


def test_a_denied_folder_is_denied_in_its_decomposed_spelling(files, home):
    (home / "privé").mkdir()
    (home / "privé/a").write_text("mine")
    rule = {"match": "*", "arguments": {"path": {"under": "~/privé"}}, "action": "deny"}
    server = files({"policy": {"rules": [rule]}})
    assert server.refusal("read_text_file", path=home / "prive\u0301/a")[0] == "policy.rules[0]"


def test_a_stopped_process_that_holds_the_lock_gets_a_refusal_and_not_a_hang(files, state):
    state.mkdir()
    hold = "import fcntl, sys; fcntl.flock(f := open(sys.argv[1], 'w'), fcntl.LOCK_EX); input('!')"
    command = [sys.executable, "-c", hold, state / "pins.json.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.read(1)
            holder.send_signal(signal.SIGSTOP)
            server, started = files(), time.monotonic()
            _, text = server.refusal("list_allowed_directories")
            assert "keeps it locked" in text
            assert time.monotonic() - started < 10
        finally:
            holder.kill()
    server.text("list_allowed_directories")


def test_a_guard_outlives_its_counters_being_cut_short(files, state):
    server = files()
    server.text("list_allowed_directories")
    (state / "counters").write_bytes(b"")
    assert server.refusal("list_allowed_directories")[0] == "state"
