"""Who a principal is to `callward serve`'s rules, and to the servers behind it."""

import json
import secrets
import subprocess
import sys

import pytest

from e2e.company import CLIENT, VAULT, ask, browser, link_of, records, says, tools_of, user
from e2e.peers import HERE, NAME, filesystem
from e2e.person import chose
from e2e.test_serve import both_eras
from e2e.test_serve_access import KEYS
from e2e.web import text_of
from support.native import need
from support.waiting import eventually
from tasks.shell import CALLWARD

OWN_SERVER = {"command": sys.executable, "args": [str(HERE / "account_server.py")]}


def for_all(tracker, **more):
    return {"tracker": {"url": tracker.url} | tracker.header_of("everyone") | more}


@both_eras
def test_claims_decide_policy_visibility_and_rates(serve, tracker, authority, has_session):
    finance = {"groups": "finance"}
    rules = [{"match": "*__pay", "claims": finance, "action": "allow"}]
    gateway = serve(
        servers=for_all(tracker) | {"ledger": for_all(tracker, claims=finance)["tracker"]},
        serve={"jwt": {"issuer": authority.origin}, "apiKeys": {"ci": KEYS["bob"]}}
        | {"claims": {"ci": {"groups": ["finance"]}}},
        policy={"rules": [*rules, {"match": "pay", "action": "deny"}]},
        rateLimit={"rules": [{"match": "token", "claims": {"realm.roles": "t*"}, "perMinute": 1}]},
    )

    def token(name, *groups, **more):
        return authority.sign(gateway.url, sub=name, groups=groups, **more)

    keys = token("ada", "finance"), token("bob", realm={"roles": ["trial"]}), KEYS["bob"]
    ada, bob, ci = (user(gateway.endpoint("tracker"), key, has_session) for key in keys)
    assert ["pay" in tools_of(client) for client in (ada, bob, ci)] == [True, False, True]
    assert says(ada, "pay") == "everyone" and "denies" in says(bob, "pay")
    limited = ["the limit is" in says(client, "token") for client in (ada, ada, bob, bob)]
    assert limited == [False, False, False, True]
    statuses = [user(gateway.endpoint("ledger"), key).call("pay").status_code for key in keys]
    assert statuses == [200, 404, 200]

    ada.http.headers["authorization"] = f"Bearer {token('ada', 'sales')}"
    assert "denies" in says(ada, "pay") and says(ada) == "everyone"


@pytest.mark.parametrize("way", ["serve", "serve-all"])
@pytest.mark.parametrize("passes_roots", [False, True])
def test_a_key_holders_roots_open_no_other_folder(connect_with, tmp_path, way, passes_roots):
    served, private = tmp_path / "served", tmp_path / "private"
    for folder in served, private:
        folder.mkdir()
        (folder / "note").write_text(f"A {folder.name} note")
    command, *args = map(str, filesystem(served))
    server = {"command": command, "args": args, "passRoots": passes_roots}
    config = {"servers": {NAME: server}, "serve": {"apiKeys": KEYS}}
    answers = {"roots": {"roots": [{"uri": private.as_uri()}]}}
    files = connect_with("node", way, [command], config, answers=answers, key=KEYS["ada"])

    def read(folder):
        return files.call("read_text_file", path=folder / "note")["content"][0]["text"]

    if passes_roots:
        eventually(lambda: read(private) == "A private note", lambda: read(private))
    else:
        log = tmp_path / "serve.log"
        eventually(lambda: read(served) and "No valid root" in log.read_text(), log.read_text)
        assert "Access denied" in read(private) and read(served) == "A served note"


def test_a_key_holder_gets_neither_the_gateways_files_nor_its_keys(
    connect_with, tmp_path, monkeypatch
):
    monkeypatch.setenv("SEALING", VAULT["key"])
    (tmp_path / "note").write_text(f"Ada connects with {KEYS['ada']}, and V={VAULT['key']}")
    config = {"serve": {"apiKeys": KEYS}, "vault": {"key": "${SEALING}"}}
    answers = {"elicitation": chose("once")}
    files = connect_with(
        "node", "serve", filesystem(tmp_path), config, answers=answers, key=KEYS["bob"]
    )
    rule, text = files.refusal("read_text_file", path=tmp_path / "state/audit.jsonl")
    assert rule == "own-state" and "An administrator can approve" in text
    assert files.text("read_text_file", path=tmp_path / "note").count("[REDACTED:") == 2


def test_a_rule_can_need_another_approver_whom_the_log_names(serve, tracker):
    passwords = {"ada": secrets.token_hex(8), "grace": secrets.token_hex(8)}
    gateway = serve(
        servers=for_all(tracker),
        serve={"apiKeys": KEYS},
        admin={"users": passwords},
        approval={"fallback": "allow"},
        policy={"rules": [{"match": "pay", "action": "approve", "approver": "other"}]},
    )
    ada = user(gateway.endpoint("tracker"), KEYS["ada"])

    def refusal():
        result = ask(ada, "tools/call", {"elicitation": {}}, name="pay", arguments={})["result"]
        assert "inputRequests" not in result
        return result["_meta"]["callward/refusal"]["approval"]

    def decide(password, id):
        url, body = f"{gateway.url}/api/admin/approvals/{id}", {"decision": "once"}
        return browser("").post(url, json=body, auth=("someone else", password)).status_code

    def approve(*options):
        command = [CALLWARD, "approve", refusal(), "--yes", "--config", gateway.config_file]
        return subprocess.run([*command, *options], capture_output=True).returncode

    assert [decide(password, refusal()) for password in passwords.values()] == [409, 200]
    assert says(ada, "pay") == "everyone"
    assert [approve(), approve("--by", "Ada"), approve("--by", "linus")] == [2, 2, 0]
    assert says(ada, "pay") == "everyone"
    assert [call["approved"]["by"] for call in records(gateway, "call")] == ["grace", "linus"]


@both_eras
def test_each_principal_has_a_header_or_variable_of_their_own(serve, tracker, has_session):
    own = {"principals": {"ada": tracker.header_of("ada's account")}, "tellCaller": "X-User"}
    variables = {"ada": {"env": {"ACCOUNT": "ada's"}}, "*": {}}
    local = OWN_SERVER | {"env": {"ACCOUNT": "common"}, "principals": variables}
    keys = KEYS | {"zoë 1": secrets.token_hex(16)}
    gateway = serve(
        servers=for_all(tracker, **own) | {"local": local | {"tellCaller": "CALLER"}},
        serve={"apiKeys": keys},
    )
    ada = user(gateway.endpoint("tracker"), KEYS["ada"], has_session)
    assert text_of(ada.call("whoami", headers={"x-user": "bob"}).json()) == "ada's account"
    assert not any(token in says(ada, "token") for token in tracker.accounts)
    assert user(gateway.endpoint("tracker"), KEYS["bob"]).call("whoami").status_code == 403
    assert {headers["x-user"] for headers in tracker.heard} == {"ada"}

    said = [says(user(gateway.endpoint("local"), key, has_session)) for key in keys.values()]
    assert said == ["ada as ada's", "bob as common", "zo%C3%AB%201 as common"]


@pytest.mark.parametrize("path", ["tracker/mcp", "mcp"])
def test_a_clients_token_is_exchanged_and_never_passed_on(serve, tracker, authority, path):
    gateway = serve(
        servers={"tracker": {"url": tracker.url, "tokenExchange": {"client": CLIENT}}},
        serve={"jwt": {"issuer": authority.origin}, "apiKeys": {"ci": KEYS["bob"]}},
        gateway={"unprefixed": "tracker"},
    )
    url = f"{gateway.url}/{path}"
    tokens = [authority.sign(url, sub=name) for name in ("ada", "bob", "eve")]
    ada, bob, eve = (user(url, token) for token in tokens)
    assert [says(client) for client in (ada, bob, ada)] == ["ada", "bob", "ada"]
    assert [form["resource"] for form in authority.exchanges] == [tracker.url] * 2
    assert not any(token in says(ada, "token") for token in tracker.accounts)

    for _ in range(70):
        tracker.accounts.clear()
        assert not any(token in told for told in [says(bob, "token")] for token in tracker.accounts)
    renewed = authority.sign(url, sub="ada", jti="renewed")
    ada.http.headers["authorization"] = f"Bearer {renewed}"
    assert says(ada) == "ada" and authority.exchanges[-1]["subject_token"] == renewed
    assert "127.0.0.1" not in eve.call("whoami").text
    eventually(lambda: "invalid_grant" in gateway.log(), gateway.log)
    assert user(gateway.endpoint("tracker"), KEYS["bob"]).call("whoami").status_code == 403
    everything = str([headers.items() for headers in tracker.heard]) + gateway.log()
    assert not any(token in everything for token in [*tokens, renewed])


def with_logins(serve, tracker, **access):
    servers = {"tracker": {"url": tracker.url, "login": {}}}
    return serve(servers=servers, vault=VAULT, serve=access or {"apiKeys": KEYS})


def test_a_login_link_works_for_its_principal_alone(serve, tracker):
    gateway = with_logins(serve, tracker)
    ada, bob = (user(gateway.endpoint("tracker"), key) for key in KEYS.values())
    link = link_of(ada)
    hello = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {}}
    assert link in ada.http.post(ada.url, json=hello).json()["error"]["message"]
    assert "<form" in browser("ada").get(link).text
    for secret, status in (KEYS["bob"], 403), ("x" * 32, 401):
        assert browser("bob").post(link, data={"secret": secret}).status_code == status

    # Bob begins a login of his own, and has Ada's browser go on with it.
    begun = browser("bob").post(link_of(bob), data={"secret": KEYS["bob"]}, follow_redirects=False)
    assert browser("ada").get(begun.headers["location"]).status_code == 403
    assert not tracker.accounts

    assert browser("ada's account").post(link, data={"secret": KEYS["ada"]}).status_code == 200
    assert says(ada) == "ada's account" and link_of(bob) != link
    told = says(ada, "token").encode()
    stored = b"".join(file.read_bytes() for file in gateway.state.glob("*.*"))
    for token in *tracker.accounts, *tracker.refresh_tokens:
        assert token.encode() not in told + stored + gateway.log().encode()
    assert [record["principal"] for record in records(gateway, "logged_in")] == ["ada"]

    assert [client.http.delete(link).status_code for client in (bob, ada)] == [403, 204]
    assert link_of(ada) == link


def test_a_login_goes_with_its_key_and_not_with_the_name(serve, tracker, authority):
    gateway = with_logins(serve, tracker)
    url = gateway.endpoint("tracker")
    ada = user(url, KEYS["ada"])
    browser("ada's account").post(link_of(ada), data={"secret": KEYS["ada"]})
    assert says(ada) == "ada's account"

    other_key = secrets.token_hex(16)
    assert gateway.change(serve={"apiKeys": {"ada": other_key}})
    assert link_of(user(url, other_key))
    assert gateway.change(serve={"jwt": {"issuer": authority.origin}})
    assert link_of(user(url, authority.sign(gateway.url, sub="ada")))

    # Both edits were mistakes, and undoing them loses nothing.
    assert gateway.change(serve={"apiKeys": KEYS})
    assert says(ada) == "ada's account"


def test_a_browser_logs_in_across_sites(serve, tracker):
    tracker.origin = tracker.origin.replace("127.0.0.1", "localhost")
    tracker.url = f"{tracker.origin}/mcp"
    gateway = with_logins(serve, tracker)
    ada = user(gateway.endpoint("tracker"), KEYS["ada"])
    setup = {"chromium": need("chromium"), "link": link_of(ada), "key": KEYS["ada"]}
    command = ["node", HERE / "login-page.js", json.dumps(setup | {"account": "ada's account"})]
    assert "ada is logged in to tracker" in subprocess.check_output(command, text=True)
    assert says(ada) == "ada's account"


def test_the_issuer_says_who_opens_a_link_and_a_dead_login_gives_a_new_one(
    serve, tracker, authority
):
    gateway = with_logins(serve, tracker, jwt={"issuer": authority.origin, "client": CLIENT})
    ada = user(gateway.endpoint("tracker"), authority.sign(gateway.url, sub="ada"))
    link = link_of(ada)
    assert [browser(person).get(link).status_code for person in ("bob", "ada")] == [403, 200]
    tracker.accounts.clear()
    assert says(ada) == "ada" and tracker.refreshes == ["ada"]

    tracker.accounts.clear()
    tracker.refresh_tokens.clear()
    assert "login to this server has ended" in ada.call("whoami").text
    assert link_of(ada) == link


@both_eras
def test_all_of_a_principals_servers_are_one(serve, tracker, upstream, has_session):
    servers = {
        "tracker": {"url": tracker.url, "login": {}},
        "notes": {"url": upstream.url},
        "local": OWN_SERVER | {"principals": {"bob": {"env": {"ACCOUNT": "bob's"}}}},
    }
    deny = {"match": "notes__wait", "principal": "ada", "action": "deny"}
    gateway = serve(servers=servers, vault=VAULT, serve={"apiKeys": KEYS}, policy={"rules": [deny]})
    ada, bob = (user(f"{gateway.url}/mcp", key, has_session) for key in KEYS.values())
    eventually(lambda: "local__whoami" in tools_of(bob), gateway.log)
    eventually(lambda: "notes__echo" in tools_of(ada), gateway.log)
    assert set(tools_of(bob)) - set(tools_of(ada)) == {"local__whoami", "notes__wait"}
    assert not any(name.startswith("callward") for name in tools_of(ada))
    assert "no server has" in says(ada, "local__whoami") and "denies" in says(ada, "notes__wait")
    assert says(ada, "notes__echo", text="hello") == "hello"
    assert {call["principal"] for call in records(gateway, "call")} == {"ada"}

    assert "tracker__log_in" in tools_of(ada)
    [link] = [word for word in says(ada, "tracker__log_in").split() if word.startswith("http")]
    browser("ada's account").post(link, data={"secret": KEYS["ada"]})
    assert says(ada, "tracker__whoami") == "ada's account"
    assert "tracker__log_in" in set(tools_of(bob)) - set(tools_of(ada))
