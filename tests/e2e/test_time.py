"""The published time server, which speaks 2026-07-28 and writes its zone into its definitions."""

import json
import subprocess

from e2e.peers import NAME, time_server
from tasks.shell import CALLWARD


def zone_of(server):
    return json.loads(server.text("get_current_time", timezone="Asia/Tokyo"))["timezone"]


def test_a_tool_that_changed_between_two_runs_is_refused_until_reviewed(connect, tmp_path):
    first = connect(time_server("Europe/Paris"))
    approved = first.tools()
    assert first.revision == "2026-07-28" and zone_of(first) == "Asia/Tokyo"
    first.close()

    second = connect(time_server("America/Lima"))
    assert second.tools() == approved
    rule, advice = second.refusal("get_current_time", timezone="Asia/Tokyo")
    assert rule == "pin-changed" and f"callward review {NAME}" in advice

    review = [CALLWARD, "review", "--config", tmp_path / "config.json", NAME, "--yes"]
    shown = subprocess.check_output(review, text=True)
    assert "Europe/Paris" in shown and "America/Lima" in shown
    assert zone_of(second) == "Asia/Tokyo"
