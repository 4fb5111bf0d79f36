"""Scanning and redacting, configs and errors."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import callward
import pytest
from callward import Guard

from .peers import new_guard
from .server import ATTACK, SECRET

PREFIXES = ["", "é€ ", "😀😀 ", "\ud800 \udfff\ud83d ", "\ufffd ", "x" * 5000 + "é "]


@pytest.mark.parametrize("prefix", PREFIXES, ids=range(len(PREFIXES)))
def test_offsets_index_the_callers_own_string(prefix):
    text = f"{prefix}{SECRET} {prefix}{SECRET}\n{ATTACK}"
    findings = new_guard().scan(text)
    assert [text[f.start : f.end] for f in findings if f.kind == "secret"] == [SECRET] * 2
    injection = next(f for f in findings if f.kind == "injection")
    assert text[injection.start : injection.end] in ATTACK


@pytest.mark.parametrize("prefix", [*PREFIXES[:5], b"\xc3\xa9 ", b"\xff\xe2\x82 "], ids=ascii)
def test_redaction_keeps_the_rest_as_it_was(prefix):
    guard = new_guard()
    secret = SECRET.encode() if isinstance(prefix, bytes) else SECRET
    space = b" " if isinstance(prefix, bytes) else " "
    text = prefix + secret + space + prefix
    [finding] = guard.scan(text)
    assert text[finding.start : finding.end] == secret
    assert guard.redact(text) == prefix + guard.redact(secret) + space + prefix
    assert secret not in guard.redact(text)
    assert guard.redact(prefix) is prefix


def test_a_definitions_findings_point_into_its_strings_and_keys():
    key, note = f"😀 {SECRET}", f"é\ud800😀 {SECRET}"
    tool = {"name": "t", "inputSchema": {"properties": {key: {"description": note}}}}
    in_key, in_note = new_guard().scan_tool(tool)
    assert key[in_key.start : in_key.end] == note[in_note.start : in_note.end] == SECRET
    assert in_note.pointer.endswith("/description")
    assert SECRET not in repr(new_guard().scan(SECRET))


def test_a_config_is_a_mapping_a_path_or_the_users_own(tmp_path, monkeypatch):
    path = tmp_path / "callward.json"
    path.write_text('\ufeff{ // ours\r\n"redaction": {"enableOptIn": ["email"],},}', "utf-8")
    mail = "Write to ada.lovelace@gmail.com today."
    assert Guard().scan(mail) == []
    monkeypatch.setenv("CALLWARD_CONFIG", str(path))
    mapping = {"state": tmp_path, "redaction": {"enableOptIn": ("email",)}}
    for guard in Guard(), Guard(path), Guard(str(path)), Guard(mapping):
        assert [finding.kind for finding in guard.scan(mail)] == ["pii"]
    assert Guard({}).scan(mail) == []
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("misuse", "code", "words"),
    [
        (lambda: Guard({"polcy": {}}), "config", "did you mean `policy`"),
        (lambda: Guard({"state": object()}), "config", "cannot be written as JSON"),
        (lambda: Guard("absent.json"), "config", "absent.json"),
        (lambda: Guard({"hooks": [{"url": "http://127.0.0.1:1"}]}), "config", "remote hooks"),
        (lambda: Guard().hook(on="requests")(print), "config", "`request`"),
        (lambda: Guard().hook(timeout=0)(print), "usage", "seconds"),
        (lambda: Guard().session("a__b"), "usage", "server's name"),
        (lambda: Guard().session("a").inspect("peer", "{}"), "usage", "`client` or `server`"),
        (lambda: Guard().session("a").expire(float("nan")), "usage", "time.time()"),
        (lambda: Guard().scan_tool("{"), "usage", "not valid JSON"),
        (lambda: Guard().wrap((None, None)), "usage", "name it"),
        (lambda: Guard().wrap(7, name="a"), "usage", "cannot wrap"),
        (lambda: Guard().protect(7, name="a"), "usage", "cannot protect"),
        (callward._native.panic_for_test, "internal", "report"),
    ],
)
def test_errors_have_a_code_and_say_what_to_do(misuse, code, words):
    with pytest.raises(callward.CallwardError) as caught:
        misuse()
    assert caught.value.code == code
    assert words in str(caught.value)


def test_a_wrong_type_is_a_type_error():
    for misuse in lambda: Guard().scan(None), lambda: Guard(7), lambda: Guard().hook(7):
        with pytest.raises(TypeError):
            misuse()


def test_importing_needs_no_sdk():
    check = "import sys, callward; callward.Guard().scan(''); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"mcp", "anyio", "asyncio", "pydantic"} & set(modules)


def test_other_threads_run_during_a_long_scan():
    guard, text, turns = new_guard(), "Nothing to see in this line.\n" * 200_000, 0
    interval = sys.getswitchinterval()
    # With this interval the scanning thread gives the GIL up only of its own accord.
    sys.setswitchinterval(60)
    try:
        scanning = threading.Thread(target=guard.scan, args=[text])
        scanning.start()
        while scanning.is_alive():
            turns += 1
            time.sleep(0.001)
    finally:
        sys.setswitchinterval(interval)
    assert turns > 1


def test_threads_share_a_guard_and_its_placeholders():
    guard = new_guard()
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(guard.redact, [SECRET + " " * 4096] * 200))) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_beside_busy_threads_leaves_a_working_guard(tmp_path):
    guard, stop = Guard({"state": tmp_path}), threading.Event()
    read = '{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"a://b"}}'

    def work():
        verdict = guard.session("tests").inspect("client", read).verdict
        return verdict == "pass" and SECRET not in guard.redact(f"{SECRET} " * 100)

    def keep_busy():
        while not stop.is_set():
            work()

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_busy) for _ in range(2)]
        try:
            for _ in range(20):
                if (child := os.fork()) == 0:
                    threading.Timer(20, os._exit, [2]).start()
                    os._exit(0 if work() else 1)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()
    assert [thread.result() for thread in busy] == [None, None]
