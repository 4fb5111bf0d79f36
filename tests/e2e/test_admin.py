"""The admin API: its services, and who gets in."""

import hashlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from e2e.administered import PASSWORD, basic, fetch, tool
from support.waiting import eventually


def test_a_service_is_added_shown_edited_and_deleted(site):
    gateway, upstream = site.serve(), site.upstream(tool("write"), tool("read"))
    added = gateway.add("files", upstream.url, check_frequency_minutes=5)
    lists = {"tools": [tool("read"), tool("write")], "prompts": [], "resources": []}
    canonical = json.dumps(lists | {"resource_templates": []}, sort_keys=True, separators=",:")
    assert added["latest_approved_hash"] == hashlib.sha256(canonical.encode()).hexdigest()
    assert (added["upstream_url"], added["latest_snapshot_status"]) == (
        upstream.url,
        "user_approved",
    )
    assert gateway.api("GET", "services") == [added]
    latest = gateway.api("GET", "services/files/snapshots/latest")
    assert (latest["snapshot_json"], latest["service_id"]) == (canonical, added["id"])
    assert gateway.api("GET", f"services/files/snapshots/{latest['id']}") == latest
    assert gateway.api("GET", "services/files/diff")["diff"] is None
    client = gateway.api("GET", "services/files/client-config")
    assert client["config"] == {"files": {"url": f"{gateway.url}/files/mcp"}}
    assert json.loads("{" + client["config_string"] + "}") == client["config"]
    assert gateway.works("files", "read")

    gateway.api("PATCH", "services/files", {"enabled": False})
    assert gateway.is_disabled("files")
    moved = site.upstream(tool("list"))
    gateway.api("PATCH", "services/files", {"upstream_url": moved.url, "enabled": True})
    assert gateway.is_disabled("files")
    gateway.api("POST", "services/files/approve")
    assert gateway.works("files", "list")
    assert gateway.api("DELETE", "services/files") == {"status": "deleted", "name": "files"}
    assert gateway.request("files", "ping")[0] == 404
    gateway.api("GET", "services/files/snapshots", expect=404)


def test_what_cannot_be_a_service_is_refused(site):
    gateway, upstream, broken = site.serve(), site.upstream(tool("read")), site.upstream()
    broken.failing = "tools/list"
    gateway.add("files", upstream.url)
    fine = {"name": "other", "upstream_url": upstream.url}
    for change, status in [
        ({"name": "files"}, 400),
        ({"name": "a/b"}, 400),
        ({"upstream_url": "file:///bin/true"}, 400),
        ({"upstream_url": broken.url}, 400),
        ({"check_frequency_minutes": 1}, 400),
        ({"check_frequency_minutes": -1}, 422),
        ({"command": "true"}, 422),
    ]:
        assert gateway.api("POST", "services", fine | change, expect=status)["detail"]
    gateway.api("PATCH", "services/files", {"command": "true"}, expect=422)
    gateway.api("PATCH", "services/files", {"upstream_url": broken.url}, expect=400)
    assert [one["upstream_url"] for one in gateway.api("GET", "services")] == [upstream.url]


def test_a_url_gets_no_variables_and_gives_away_no_credentials(site):
    site.env["OURS"] = "of-the-environment"
    gateway, upstream = site.serve(), site.upstream(tool("read"))
    url = (
        upstream.url.replace("//", "//user:first-secret@") + "/Second0Secret0Key0?key=third-secret"
    )
    shown = gateway.add("files", url + "&v=${OURS}")["upstream_url"]
    assert shown == upstream.url.replace("//", "//***@") + "/***?key=***&v=***"
    assert gateway.api("PATCH", "services/files", {"upstream_url": shown})["enabled"]
    assert gateway.works("files", "read")
    assert all("third-secret" in path and "environment" not in path for path in upstream.paths)
    upstream.failing = "tools/list"
    failure = gateway.api("POST", "services/files/check")["last_check_error"]
    assert "broken at" in failure
    assert "ecret" not in failure + gateway.log() + site.run("audit", "--json")


def test_wrong_passwords_are_slowed_even_in_parallel(site):
    gateway = site.serve()
    url = f"{gateway.url}/api/admin/services"
    status, _, headers = fetch("GET", url)
    assert (status, headers["www-authenticate"]) == (401, 'Basic realm="Callward"')
    assert fetch("GET", url, None, {"authorization": "Bearer 00"})[0] == 401
    started = time.monotonic()
    with ThreadPoolExecutor(3) as pool:
        statuses = pool.map(lambda guess: fetch("GET", url, None, basic(guess))[0], ["", "a", "b"])
    assert list(statuses) == [401] * 3 and time.monotonic() - started > 1.7
    assert gateway.api("GET", "audit?search=sign_in_failed")["matching"] == 3


def test_other_sites_are_refused_and_the_page_is_confined(site):
    gateway = site.serve({"serve": {"allowedOrigins": ["https://chat.example"]}})
    for header, value, expected in [
        ("origin", "https://chat.example", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "same-site", 403),
        ("origin", gateway.url, 200),
    ]:
        url = f"{gateway.url}/api/admin/services"
        status, _, headers = fetch("GET", url, None, basic(PASSWORD) | {header: value})
        assert (status, headers["access-control-allow-origin"]) == (expected, None)
    status, page, headers = fetch("GET", f"{gateway.url}/ADMIN")
    assert (status, "//" in page) == (200, False)
    assert re.match("default-src 'none'; script-src 'self';", headers["content-security-policy"])


def test_the_password_is_generated_once_and_never_logged(site):
    del site.env["CALLWARD_ADMIN_PASSWORD"]
    passwords = []
    for config in {}, {}, {"state": "memory"}:
        gateway = site.serve(config)
        file = Path(re.search(r"password is in ([^,\n]+)", gateway.log())[1])
        passwords.append(file.read_text().strip())
        assert file.stat().st_mode & 0o077 == 0 and passwords[-1] not in gateway.log()
        gateway.api("GET", "services", password=passwords[-1])
        gateway.close()
    assert passwords[0] == passwords[1] != passwords[2] and not file.exists()
    site.env["CHOSEN"] = "p\u00e4ss:word"
    gateway = site.serve({"admin": {"password": "${CHOSEN}"}})
    gateway.api("GET", "services", password=site.env["CHOSEN"])


def test_the_page_and_the_api_can_be_turned_off(site):
    servers = {"files": {"url": site.upstream(tool("read")).url}}
    gateway = site.serve({"admin": {"disableUi": True}, "servers": servers})
    gateway.api("GET", "services", expect=404)
    assert fetch("GET", f"{gateway.url}/ADMIN/")[0] == 404
    assert gateway.works("files", "read")


def test_a_held_call_is_answered_and_the_log_follows(site):
    rules = [{"match": "write", "action": "approve"}, {"match": "erase", "action": "deny"}]
    gateway = site.serve({"policy": {"rules": rules}})
    gateway.add("files", site.upstream(tool("read"), tool("write"), tool("erase")).url)
    assert gateway.api("GET", "audit")["calls"]["total"] == 0
    with ThreadPoolExecutor() as pool:
        first = pool.submit(gateway.works, "files", "write")
        eventually(lambda: gateway.api("GET", "approvals"), gateway.log)
        [call] = gateway.api("GET", "approvals")
        gateway.api("POST", f"approvals/{call['id']}", {"decision": "once"})
        assert first.result() or gateway.works("files", "write")
    assert gateway.works("files", "read") and not gateway.works("files", "erase")
    audit = gateway.api("GET", "audit?kind=refusals&search=ERASE&server=files")
    assert [record["tool"] for record in audit["records"]] == ["erase"]
    assert audit["refusals"]["top"] == [["policy.rules[1]", 1]]
    calls = gateway.api("GET", "audit")["calls"]
    assert calls["total"] == sum(calls["bars"]) == 2


def test_the_log_shows_every_call_and_writes_out_what_is_invisible(site):
    gateway = site.serve({"servers": {"files": {"url": site.upstream(tool("read")).url}}})
    arguments = {"cut": "x\ud800", "turned": "a\u202eb", "deep": json.loads("[" * 200 + "]" * 200)}
    assert gateway.works("files", "read", **arguments)
    [call] = gateway.api("GET", "audit?kind=calls")["records"]
    assert call["arguments"] == arguments | {"cut": "x\ufffd", "turned": r"a\u{202e}b"}


def test_a_laptops_changes_are_reviewed_without_any_service(site):
    upstream = site.upstream(tool("read"))
    site.run("pin", "--name", "files", "--url", upstream.url)
    upstream.lists["tools"] = [tool("read", "Does its\u200b job.")]
    site.run("pin", "--name", "files", "--url", upstream.url, expect=1)
    gateway = site.serve()
    [change] = gateway.api("GET", "changes")
    assert [r"its\u{200b}", True] in change["differences"][0]["after"]
    seen = {key: change[key] for key in ["server", "kind", "name", "sha256"]}
    gateway.api("POST", "changes/approve", seen | {"sha256": "0" * 64}, expect=409)
    gateway.api("POST", "changes/approve", seen)
    site.run("pin", "--check", "--name", "files", "--url", upstream.url)
