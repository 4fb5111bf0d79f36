"""Whatever an agent does to a file through the published filesystem server, and around it, no
masked value is lost."""

import random
import re
import subprocess

import pytest

from e2e.peers import filesystem
from support import fakes
from tasks.shell import CALLWARD


def lines_of(settings):
    return "".join(f"{name}={value}\n" for name, value in settings.items())


@pytest.mark.parametrize("seed", range(3))
def test_every_value_is_in_its_place_after_restore(connect_with, tmp_path, state, seed):
    chance = random.Random(seed)
    env = tmp_path / "project/.env"
    env.parent.mkdir()
    wanted = {f"KEY_{n}": "ghp_" + fakes.characters(chance, "alnum", 36) for n in range(4)}
    wanted |= {f"DB{n}_PASSWORD": f"sun{fakes.characters(chance, 'digit', 5)}" for n in range(4)}
    secrets = list(wanted.values())
    env.write_bytes(lines_of(wanted).encode())

    def start():
        config = {"rateLimit": {"perMinute": 0}}
        return connect_with("node", "proxy", filesystem(env.parent), config)

    files = start()
    for step in range(40):
        path = chance.choice([env, ".env"])
        text = files.call("read_text_file", path=path)["content"][0]["text"]
        assert not [secret for secret in secrets if secret in text]
        seen = dict(line.split("=", 1) for line in text.splitlines())
        if chance.random() < 0.08:
            for process in files.descendants():
                process.kill()
            files = start()
        name, path = chance.choice(sorted(seen)), chance.choice([env, ".env"])
        action = chance.choice(["rename", "edit", "shuffle", "stars", "direct", "direct", "delete"])
        if action == "rename":
            new = f"NAME_{step}"
            seen[new], wanted[new] = seen.pop(name), wanted.pop(name)
            files.text("write_file", path=path, content=lines_of(seen))
        elif action == "edit":
            line = f"{name}={seen[name]}\n"
            files.text("edit_file", path=path, edits=[{"oldText": line, "newText": line + line}])
        elif action == "shuffle":
            shuffled = dict(chance.sample(sorted(seen.items()), len(seen)))
            files.text("write_file", path=path, content=lines_of(shuffled))
        elif action == "stars":
            careless = seen | {name: chance.choice(["********", "<redacted>", "...", ""])}
            rule, _ = files.refusal("write_file", path=path, content=lines_of(careless))
            assert rule == "placeholder"
        elif action == "direct":
            env.write_bytes(lines_of(seen).encode())
        elif len(seen) > 4:
            del seen[name], wanted[name]
            files.text("write_file", path=path, content=lines_of(seen))

    restore = [CALLWARD, "restore", "--yes", "--config", tmp_path / "config.json"]
    subprocess.run(restore, cwd=env.parent, check=True)
    assert dict(re.findall(r"(\w+)=(.*)", env.read_text())) == wanted
    kept = b"".join(file.read_bytes() for file in state.rglob("*") if file.is_file())
    assert not [secret for secret in secrets if secret.encode() in kept]
