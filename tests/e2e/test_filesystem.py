"""An agent works on a `.env` through the published filesystem server."""

import json
import random
import re
from functools import partial

import pytest

from e2e.peers import filesystem
from support import fakes
from support.waiting import eventually

fake = partial(fakes.characters, random.Random(1))
# The text before a secret, the secret, and the text after it.
SETTINGS = [
    ("GITHUB_TOKEN=", "ghp_" + fake("alnum", 36), ""),
    ("GITLAB_TOKEN=", "glpat-" + fake("alnum", 20), ""),
    ("AWS_ACCESS_KEY_ID=", "AKIA" + fake("base32", 16), ""),
    ("AWS_SECRET_ACCESS_KEY=", fake("alnum", 40), ""),
    ("STRIPE_KEY=", "sk_live_" + fake("alnum", 24), "  # billing"),
    ("SLACK_BOT=", f"xoxb-{fake('digit', 12)}-{fake('digit', 12)}-{fake('alnum', 24)}", ""),
    ("export NPM_TOKEN=", "npm_" + fake("alnum", 36), ""),
    ("DATABASE_URL=postgres://app:", fake("alnum", 18), "@db.internal:5432/app"),
    ('SMTP_PASSWORD="', fake("alnum", 9) + "#$" + fake("alnum", 9), '"'),
    ("SESSION_SECRET='", fake("hex", 64), "'"),
]
SECRETS = [secret for _, secret, _ in SETTINGS]
ENV = "# Café settings\nPORT=3000\n" + "".join("".join(parts) + "\n" for parts in SETTINGS)
PLACEHOLDER = r"\[REDACTED:[\w.-]+:\w{16}\]"


@pytest.fixture
def env(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/.env").write_text(ENV, "utf-8")
    return tmp_path / "project/.env"


def shown_in(text):
    return [secret for secret in SECRETS if secret in text]


def test_ten_secrets_are_never_shown_and_survive_a_write_and_an_edit(connect, env, state):
    files = connect(filesystem(env.parent))
    result = files.call("read_text_file", path=env)
    assert not shown_in(json.dumps(result))
    text = result["content"][0]["text"]
    assert re.sub(PLACEHOLDER, "*", text) == re.sub("|".join(map(re.escape, SECRETS)), "*", ENV)

    files.text("write_file", path=env, content=text.replace("PORT=3000", "PORT=8080"))
    written = ENV.replace("PORT=3000", "PORT=8080")
    assert env.read_text("utf-8") == written

    line = next(line for line in text.splitlines() if line.startswith("DATABASE_URL"))
    edit = {"oldText": line, "newText": line.replace(":5432", ":6432")}
    diff = files.text("edit_file", path=env, edits=[edit])
    assert ":6432" in diff and not shown_in(diff)
    assert env.read_text("utf-8") == written.replace(":5432", ":6432")

    kept = [file.read_text("latin-1") for file in state.iterdir() if file.is_file()]
    assert "write_file" in "".join(kept) and not shown_in("".join(kept))


def test_a_placeholder_is_restored_nowhere_else_and_also_after_a_restart(connect, env):
    files = connect(filesystem(env.parent))
    text = files.text("read_text_file", path=env)
    copy = env.with_name("public.txt")
    assert files.refusal("write_file", path=copy, content=text)[0] == "placeholder"
    assert not copy.exists()
    files.close()

    files = connect(filesystem(env.parent))
    files.text("write_file", path=env, content=text)
    assert env.read_text("utf-8") == ENV

    # Also when the read takes in several files.
    copy.write_text("nothing here\n")
    both = files.call("read_multiple_files", paths=[copy, env])["content"][0]["text"]
    section = both.partition(f"{env}:\n")[2]
    files.text("write_file", path=env, content=section.rstrip() + "\nDEBUG=1\n")
    assert env.read_text("utf-8") == ENV + "DEBUG=1\n"


def test_the_clients_roots_narrow_what_the_server_may_read(connect, env):
    inner = env.with_name("public")
    inner.mkdir()
    files = connect(filesystem(env.parent), answers={"roots": {"roots": [{"uri": inner.as_uri()}]}})
    eventually(lambda: str(inner) in files.text("list_allowed_directories"), lambda: "no roots")
    assert "Access denied" in files.call("read_text_file", path=env)["content"][0]["text"]
