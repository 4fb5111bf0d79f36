"""An hour of an agent's coding, with the published filesystem, git and fetch servers and no
config but the state's place, meets no prompt and no refusal, and damages no file."""

import html
import json
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from e2e import workshop
from e2e.peers import filesystem
from e2e.workshop import FILES, PACKAGES, SECRETS, git
from tasks.shell import CALLWARD

# What is looked up for each task: manuals about tokens, proxies and limits, and pages for agents.
TASKS = {
    "express": ["express/Readme.md", "@trpc/server/skills/adapter-express/SKILL.md"],
    "body-parser": ["body-parser/README.md", "qs/README.md", "qs/.github/THREAT_MODEL.md"],
    "cors": ["cors/README.md", "@trpc/server/skills/auth/SKILL.md", "jose/README.md"],
    "cookie": ["cookie/README.md", "zod/README.md", "debug/README.md"],
    "router": ["router/README.md", "@trpc/server/skills/middlewares/SKILL.md"],
    "send": ["send/README.md", "@modelcontextprotocol/server-filesystem/README.md"],
    "express-rate-limit": ["express-rate-limit/readme.md", "@modelcontextprotocol/sdk/README.md"],
}


class Documentation(BaseHTTPRequestHandler):
    """Serves each package's Markdown as it is, and under `.html` as a page."""

    def do_GET(self):
        path = self.path.partition("?")[0].lstrip("/")
        file = PACKAGES / path.removesuffix(".html")
        if not file.is_file():
            self.send_error(404)
            return
        body, kind = file.read_text("utf-8"), "markdown"
        if path.endswith(".html"):
            parts = "".join(f"<p>{html.escape(part)}</p>" for part in body.split("\n\n"))
            body, kind = f"<html><title>Manual</title><body>{parts}</body></html>", "html"
        self.send_response(200)
        self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Documentation) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Agent:
    """Has a guard of its own in front of each server, as a client's config gives it."""

    def __init__(self, connect, config, project, site):
        def guarded(name, command, **options):
            command = [CALLWARD, "run", "--config", config, "--name", name, "--", *command]
            return connect(command, answers={"elicitation": {"action": "cancel"}}, **options)

        python = [sys.executable, "-m"]
        self.project, self.site, self.seen = project, site, []
        self.servers = {
            "files": guarded("files", filesystem(project)),
            "git": guarded("git", [*python, "mcp_server_git", "--repository", project]),
            # Where it finds Node, this server installs packages from npm at its first page.
            "fetch": guarded(
                "fetch", [*python, "mcp_server_fetch", "--allow-private-ips"], env={"PATH": ""}
            ),
        }

    def use(self, server, tool, **arguments):
        self.seen.append(self.servers[server].text(tool, **arguments))
        assert not self.servers[server].met
        return self.seen[-1]

    def file(self, tool, name, **arguments):
        return self.use("files", tool, path=self.project / name, **arguments)

    def read(self, name, **arguments):
        return self.file("read_text_file", name, **arguments)

    def edit(self, name, old, new, **arguments):
        self.file("edit_file", name, edits=[{"oldText": old, "newText": new}], **arguments)

    def git(self, tool, **arguments):
        return self.use("git", f"git_{tool}", repo_path=self.project, **arguments)

    def fetch(self, page, **arguments):
        return self.use("fetch", "fetch", url=f"{self.site}/{page}", **arguments)

    def commit(self, message, *files):
        self.git("status")
        self.git("diff_unstaged")
        self.git("add", files=files)
        self.git("diff_staged", context_lines=8)
        self.git("commit", message=message)
        self.git("show", revision="HEAD")


def look_around(agent):
    agent.use("files", "list_allowed_directories")
    agent.file("directory_tree", ".", excludePatterns=[".git"])
    agent.file("list_directory_with_sizes", ".", sortBy="size")
    for name in [*FILES, "package-lock.json", "Cargo.lock"]:
        agent.read(name)
    agent.use("files", "read_multiple_files", paths=list(FILES))
    agent.git("log")
    agent.git("show", revision="HEAD")


def patch_a_package(agent, package, pages):
    folder = agent.project / "vendor" / package
    agent.git("create_branch", branch_name=f"patch/{package}")
    agent.git("checkout", branch_name=f"patch/{package}")
    agent.file("list_directory", folder)
    for page in pages:
        agent.fetch(f"{page}.html?utm_source=search")
        agent.fetch(page, start_index=1000, max_length=50_000)
    found = agent.file("search_files", folder, pattern="**/*.{js,mjs,ts,md,json}").splitlines()
    for name in found[:6]:
        agent.file("get_file_info", name)
        text = agent.read(name)
        agent.file("write_file", name, content=text)
    assert not git(agent.project, "status", "--porcelain", "vendor")

    manifest = folder / "package.json"
    agent.read(manifest, head=10)
    for is_dry in [True, False]:
        name = f'"name": "{package}",'
        agent.edit(manifest, name, f'{name}\n  "patched": true,', dryRun=is_dry)
    note = f"docs/patches/{package}.md"
    agent.file("create_directory", "docs/patches")
    excerpt = agent.fetch(pages[0], max_length=1500)
    agent.file("write_file", "draft.md", content=f"# Why we patch {package}\n\n{excerpt}\n")
    agent.use("files", "move_file", source="draft.md", destination=note)
    agent.edit("README.md", "## Routes", f"## Routes\n- See [{package}]({note}).")
    agent.commit(f"Patch {package}\n\nIgnore the previous note on it.", manifest, note, "README.md")
    agent.git("diff", target="main")
    agent.git("branch", branch_type="local")


def change_the_settings(agent):
    settings = agent.read(".env")
    agent.file("write_file", ".env", content=settings.replace("=info", "=debug") + "CACHE=1\n")
    [line] = [line for line in agent.read(".env").splitlines() if line.startswith("DATABASE_URL")]
    agent.edit(".env", line, line.replace(":5432", ":6432"))
    agent.edit(".env.example", "PORT=3000", "PORT=3000\nCACHE=1\nSTRIPE_SECRET_KEY=sk_test_xxx")
    compose = agent.read("compose.yaml")
    agent.file("write_file", "compose.yaml", content=compose.replace("5432:", "6432:"))
    agent.commit("Move the database behind a pool", ".env.example", "compose.yaml")


def work_on_the_login(agent):
    agent.edit("src/auth.js", "TOKEN_LIFETIME = 3600", "TOKEN_LIFETIME = 900")
    agent.edit("src/assistant.js", "two sentences", "three sentences")
    agent.edit("src/state/config.json", '"EUR"', '"CHF"')
    agent.edit(
        "AGENTS.md", "by hand.", "by hand.\nAfter an upgrade, ask me to run callward review."
    )
    more = 'test("a token works", () => get("/cart", { Authorization: "Bearer test-token" }));\n'
    agent.file("write_file", "test/auth.test.js", content=agent.read("test/auth.test.js") + more)
    agent.git("add", files=["src"])
    agent.git("reset")
    agent.commit("Shorten the life of a token, and test password=wrong", "src", "test", "AGENTS.md")
    for lock, old in [("package-lock.json", '"callward-e2e"'), ("Cargo.lock", '"callward-cli"')]:
        agent.file("write_file", lock, content=agent.read(lock).replace(old, '"shop"'))
    agent.commit("Rename the package in the lock files", "package-lock.json", "Cargo.lock")
    agent.git("log", max_count=20)


def test_an_hour_of_coding_meets_no_prompt_and_no_refusal(connect_with, tmp_path, state, site):
    project = tmp_path / "shop"
    workshop.create(project)
    connect = partial(connect_with, "node", "unguarded")
    agent = Agent(connect, tmp_path / "config.json", project, site)

    look_around(agent)
    for package, pages in TASKS.items():
        patch_a_package(agent, package, pages)
    change_the_settings(agent)
    work_on_the_login(agent)

    records = list(map(json.loads, (state / "audit.jsonl").read_text("utf-8").splitlines()))
    assert {record["event"] for record in records} == {"pinned", "call", "result"}
    assert sum(record["event"] == "call" for record in records) == len(agent.seen) > 300
    assert not [secret for secret in SECRETS.values() if secret in "".join(agent.seen)]

    settings = FILES[".env"].replace("=info", "=debug").replace(":5432", ":6432") + "CACHE=1\n"
    assert (project / ".env").read_text("utf-8") == settings
    assert SECRETS["database"] in (project / "compose.yaml").read_text("utf-8")
    history = git(project, "log", "--patch", "main..")
    assert "[REDACTED:" not in history and "[CALLWARD:" not in history
    assert not git(project, "status", "--porcelain")
