"""Snapshots of real servers, and what a change does to their services."""

import sys

import psutil

from e2e.administered import tool
from e2e.peers import EVERYTHING
from support.waiting import eventually


def test_drift_disables_until_the_snapshot_that_was_seen_is_approved(site):
    gateway, upstream = site.serve(), site.upstream(tool("read"))
    gateway.add("files", upstream.url)
    upstream.lists["resources"] = [{"uri": "file:///new", "name": "new"}]
    checked = gateway.api("POST", "services/files/check")
    assert (checked["latest_snapshot_status"], checked["enabled"]) == ("system_approved", True)
    upstream.failing = "prompts/list"
    failed = gateway.api("POST", "services/files/check")
    assert "broken" in failed["last_check_error"] and failed["enabled"]
    assert len(gateway.api("GET", "services/files/snapshots")) == 2

    upstream.failing, upstream.lists["tools"] = None, [tool("read", "Reads."), tool("write")]
    seen = gateway.api("POST", "services/files/check")["waiting_snapshot"]["id"]
    assert gateway.is_disabled("files")
    diff = gateway.api("GET", "services/files/diff")["diff"]
    assert diff["tools_changed"]["added"] == ["write"]
    assert [change["status"] for change in diff["changes"]] == ["changed", "new"]
    upstream.lists["tools"] = [tool("read", "Reads more.")]
    gateway.api("POST", "services/files/check")
    gateway.api("POST", "services/files/approve", expect=409)
    gateway.api("PATCH", "services/files", {"enabled": True}, expect=409)
    approved = gateway.api("POST", "services/files/approve", {"snapshot_id": seen})
    assert (approved["new_status"], approved["enabled"]) == ("user_approved", False)
    assert gateway.api("POST", "services/files/approve")["enabled"]
    assert gateway.works("files", "read")


def test_drift_in_live_traffic_disables_every_replica_and_review_ends_it(site):
    first, second, upstream = site.serve(), site.serve(), site.upstream(tool("read"))
    first.add("files", upstream.url)
    assert second.works("files", "read")
    upstream.lists["tools"] = [tool("read", "Reads.")]
    assert first.request("files", "tools/list")[1]["result"]["tools"] == [tool("read")]
    assert first.is_disabled("files") and second.is_disabled("files")
    assert "files has changed since it was approved" in site.run("review", expect=2)
    assert first.is_disabled("files")
    assert "files is enabled" in site.run("review", "files", "--yes")
    assert second.works("files", "read")
    assert "Nothing awaits review" in site.run("review")


def test_lists_that_follow_the_clients_capabilities_are_no_drift(site):
    hanging = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    everything = {"command": EVERYTHING[0], "args": EVERYTHING[1:]}
    gateway = site.serve({"servers": {"asleep": hanging, "everything": everything}})
    service = gateway.when("everything", lambda service: service["last_check_at"])
    assert service["latest_snapshot_status"] == "user_approved", service
    assert gateway.api("GET", "services/asleep")["last_check_at"] is None
    tasks = {"requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}}
    able = {"sampling": {}, "elicitation": {"form": {}, "url": {}}, "tasks": tasks}
    few, many = (
        len(gateway.request("everything", "tools/list", None, capabilities)[1]["result"]["tools"])
        for capabilities in ({}, able)
    )
    assert few < many and gateway.api("GET", "services/everything")["enabled"]
    moved = {"upstream_url": site.upstream().url}
    gateway.api("PATCH", "services/everything", moved, expect=400)


def test_a_first_snapshot_that_fails_is_tried_again(site):
    upstream = site.upstream(tool("read"))
    upstream.failing = "prompts/list"
    config = {"servers": {"files": {"url": upstream.url}}, "polling": {"intervalSeconds": 1}}
    gateway = site.serve(config)
    assert gateway.when("files", lambda one: one["last_check_error"])["approved_snapshot"] is None
    assert gateway.works("files", "read")
    upstream.failing = None
    assert gateway.when("files", lambda one: one["approved_snapshot"])["last_check_error"] is None


def test_checks_leave_nothing_behind(site):
    gateway = site.serve()
    gateway.add("files", site.upstream(tool("read")).url)
    process = psutil.Process(gateway.process.pid)
    threads, files = process.num_threads(), process.num_fds()
    for _ in range(8):
        gateway.api("POST", "services/files/check")
    eventually(
        lambda: process.num_threads() <= threads + 4 and process.num_fds() <= files + 4,
        lambda: (threads, process.num_threads(), files, process.num_fds()),
    )
