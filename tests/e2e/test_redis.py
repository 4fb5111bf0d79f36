"""The commands and the bindings on state in Redis."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support.native import need
from support.redis_server import Redis
from tasks.shell import CALLWARD

HERE = Path(__file__).parent


@pytest.fixture
def redis(tmp_path):
    with closing(Redis(tmp_path)) as redis:
        yield redis


@pytest.fixture
def callward(tmp_path):
    def run(config, *arguments, status=0, **env):
        (tmp_path / "config.json").write_text(json.dumps(config))
        done = subprocess.run(
            [CALLWARD, "--config", tmp_path / "config.json", *arguments],
            env=os.environ | {"CALLWARD_HOME": str(tmp_path / "home")} | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done
        return done.stdout + done.stderr

    return run


def test_a_folder_is_moved_and_a_loss_is_accepted(callward, redis, tmp_path):
    def serving(description):
        tools = [{"name": "note", "description": description, "inputSchema": {"type": "object"}}]
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        server = [sys.executable, HERE / "listing_server.py", tmp_path / "tools.json"]
        return "--name", "notes", "--", *server

    shared = {"state": redis.url, "redis": {"timeoutMs": 20_000}}
    callward({}, "pin", *serving("Takes a note."))
    log = callward({}, "audit", "--json")
    assert "--to" in callward({}, "state", "move", status=2)
    assert "1 pin, 1 audit record" in callward({}, "state", "move", "--to", redis.url)
    assert "holds state already" in callward(shared, "state", "move", status=2)
    assert callward(shared, "audit", "--json") == log
    assert "note" in callward(shared, "why", json.loads(log)["id"])
    callward(shared, "pin", "--check", *serving("Takes a note."))
    callward(shared, "pin", "--check", *serving("Takes more."), status=1)
    assert callward(shared, "audit", "--json") == log

    redis.tell("FLUSHALL")
    assert "callward state accept" in callward(shared, "check", status=2)
    callward(shared, "state", "move")
    callward(shared, "pin", *serving("Takes more."), status=1)

    redis.tell("FLUSHALL")
    assert "--yes" in callward(shared, "state", "accept", status=2)
    callward(shared, "pin", *serving("Takes more."), status=2)
    callward(shared, "state", "accept", "--yes")
    callward(shared, "pin", *serving("Takes more."))


def test_tls_with_a_private_authority_and_a_password_from_a_variable(callward, tmp_path):
    def certify(name, *options):
        command = [need("openssl"), "req", "-x509", "-newkey", "ec", "-nodes", "-days", "2"]
        command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    certify("ca")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certify("leaf", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
    password = f"{secrets.token_hex(8)}/@:%41 #"
    options = ["--port", 0, "--requirepass", password, "--tls-ca-cert-file", "../ca.pem"]
    options += ["--tls-cert-file", "../leaf.pem", "--tls-key-file", "../leaf.key"]
    with closing(Redis(tmp_path, *options, port_option="--tls-port")) as redis:
        own = {"certificate": "leaf.pem", "key": "leaf.key", "timeoutMs": 20_000}
        config = {"state": f"rediss://:${{PASSWORD}}@127.0.0.1:{redis.port}", "redis": own}
        private = config | {"redis": own | {"ca": "ca.pem"}}
        said = [
            callward(private, "check", PASSWORD=password),
            callward(config, "check", PASSWORD=password, SSL_CERT_FILE=str(tmp_path / "ca.pem")),
            callward(config, "check", PASSWORD=password, status=2),
            callward(private, "check", PASSWORD=password + "x", status=2),
        ]
    assert "UnknownIssuer" in said[2]
    assert not [text for text in said if password[:16] in text]


@pytest.mark.parametrize("host", [[sys.executable, "forking_host.py"], ["node", "waiting_host.js"]])
def test_a_host(host, callward, redis, tmp_path):
    config = redis.config(tmp_path / "home") | {"hooks": [{"rateLimit": {"perHour": 100}}]}
    subprocess.run([*host, json.dumps(config)], cwd=HERE, check=True)
    assert "0 faults" in callward(config, "audit", "verify")
