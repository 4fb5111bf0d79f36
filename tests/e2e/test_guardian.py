"""MCP Guardian's config and database."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from e2e.administered import PASSWORD, tool

TABLES = """
    CREATE TABLE mcp_services (id INTEGER PRIMARY KEY, name VARCHAR(255), upstream_url TEXT,
        enabled BOOLEAN, check_frequency_minutes INTEGER, created_at DATETIME, updated_at DATETIME);
    CREATE TABLE mcp_snapshots (id INTEGER PRIMARY KEY, service_id INTEGER, snapshot_json TEXT,
        snapshot_hash VARCHAR(64), approved_status VARCHAR(15), created_at DATETIME);
"""
TIME = "2025-10-20 09:30:00.123456"


def write_database(path, services):
    """Each service is a name, a URL, its minutes, and snapshots as a status and tools."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        for number, (name, url, minutes, snapshots) in enumerate(services):
            row = number, name, url, minutes, TIME, TIME
            database.execute("INSERT INTO mcp_services VALUES (?, ?, ?, 1, ?, ?, ?)", row)
            for status, tools in snapshots:
                lists = {"prompts": [], "resource_templates": [], "resources": [], "tools": tools}
                text = json.dumps(lists, sort_keys=True, separators=",:")
                row = number, text, hashlib.sha256(text.encode()).hexdigest(), status, TIME
                database.execute("INSERT INTO mcp_snapshots VALUES (NULL, ?, ?, ?, ?, ?)", row)


def write_config(site, text):
    site.config = site.folder / "config.yml"
    site.config.write_bytes(text.encode())


def listed(name, url):
    return f"services:\n  - name: {name}\n    upstream_url: '{url}'\n"


def test_its_config_is_served_and_never_overwrites_what_is_stored(site):
    first, second = site.upstream(tool("read")), site.upstream(tool("write"))
    head = (
        "\ufeff# Ours\r\nbase_url: https://mcp.example/\r\nadmin:\n  password: 012345\npolling:\n"
    )
    off = f"  - {{name: off, upstream_url: '{first.url}', enabled: no}}\n"
    write_config(site, head + listed("files", first.url) + off)
    gateway = site.serve()
    client = gateway.api("GET", "services/files/client-config", password="012345")
    assert client["config"]["files"]["url"] == "https://mcp.example/files/mcp"
    assert gateway.works("files", "read") and gateway.is_disabled("off")
    assert "1 tool" in site.run("pin")
    gateway.close()
    write_config(site, listed("files", second.url))
    assert site.serve().api("GET", "services/files")["upstream_url"] == first.url


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"admin:\n  password: {PASSWORD}\n  disable_iu: true\n", "disable_iu"),
        ("polcy: {}\n", "did you mean `policy`"),
        (listed("a__b", "http://127.0.0.1/mcp"), "no `__`"),
        ("database:\n  url: postgresql+asyncpg://db/guardian\n", "only an SQLite database"),
    ],
)
def test_a_fault_in_its_config_is_named(site, text, complaint):
    write_config(site, text)
    said = site.run("serve", "--listen", "127.0.0.1:0", expect=2)
    assert complaint in said and PASSWORD not in said


def test_serving_its_config_takes_over_its_trust_first(site):
    drifted, steady = site.upstream(tool("read", "Reads.")), site.upstream(tool("read"))
    history = [("USER_APPROVED", [tool("read")]), *[("SYSTEM_APPROVED", [tool("read")])] * 3]
    services = [("drifted", drifted.url, 5, history), ("steady", steady.url, 5, history)]
    write_database(site.folder / "mcp_guardian.db", services)
    write_config(site, listed("drifted", drifted.url))
    gateway = site.serve()
    # Both are due for their scheduled checks.
    assert not gateway.when("drifted", lambda service: service["last_check_at"])["enabled"]
    service = gateway.when("steady", lambda service: service["last_check_at"])
    assert (service["enabled"], service["created_at"]) == (True, "2025-10-20T09:30:00.123Z")
    assert gateway.is_disabled("drifted") and gateway.works("steady", "read")
    gateway.api("DELETE", "services/steady")
    gateway.close()
    assert [service["name"] for service in site.serve().api("GET", "services")] == ["drifted"]


def test_import_skips_empty_snapshots_converts_the_config_and_can_be_repeated(site):
    upstream, approved = site.upstream(tool("read", "Reads.")), ("USER_APPROVED", [tool("read")])
    database = site.folder / "old.db"
    services = [
        ("blank", upstream.url, 0, [approved, ("USER_APPROVED", [])]),
        ("waiting", upstream.url, 0, [approved, ("UNAPPROVED", upstream.lists["tools"])]),
        ("_odd", upstream.url, 0, [approved]),
    ]
    write_database(database, services)
    before = database.read_bytes()
    write_config(
        site, f"database:\n  url: sqlite+aiosqlite:///{database}\npolling:\n  interval_seconds: '9'"
    )
    converted = site.folder / "callward.json"
    said = site.run("import", "--output", converted, expect=1)
    assert "waiting: imported, disabled until" in said and "_odd: not imported" in said
    assert json.loads(converted.read_text()) == {"polling": {"intervalSeconds": 9}}
    site.config = converted
    assert "blank: imported earlier" in site.run("import", database, expect=1)
    assert database.read_bytes() == before

    gateway = site.serve()
    assert len(gateway.api("GET", "services/blank/snapshots")) == 1
    assert gateway.request("blank", "tools/list")[1]["result"]["tools"] == [tool("read")]
    assert gateway.is_disabled("blank") and gateway.is_disabled("waiting")
    gateway.api("POST", "services/waiting/approve")
    assert gateway.works("waiting", "read")
