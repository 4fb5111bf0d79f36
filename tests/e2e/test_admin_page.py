"""The admin page in Chromium. With SCREENSHOTS set to a folder, it leaves pictures there."""

import json
import subprocess

from e2e.administered import PASSWORD, tool
from e2e.peers import HERE
from support.native import need


def test_a_person_adds_a_service_reads_its_drift_and_approves_it(site):
    chromium = need("chromium")
    others = {name: {"url": site.upstream(tool("search")).url} for name in ["tickets", "wiki"]}
    rules = [{"match": "delete_*", "action": "approve", "reason": "It cannot be undone."}]
    gateway = site.serve({"servers": others, "policy": {"rules": rules}})
    setup = {"gateway": gateway.url, "upstream": site.upstream().url, "password": PASSWORD}
    setup["chromium"] = chromium
    subprocess.run(["node", HERE / "admin-page.js", json.dumps(setup)], check=True)
