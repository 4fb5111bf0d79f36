"""The official clients meet calls that need a person, in both eras of the protocol."""

import json
import re
import time
from contextlib import closing
from itertools import product

import pytest

from e2e.person import ASKS_ABOUT_POSTS, Person, chose, new_text, refusal
from support.waiting import eventually

SDKS, ERAS = ["python", "node"], ["legacy", "modern"]
PROXIED = list(product(SDKS, ["proxy"], ERAS))
EVERY_WAY = [*product(SDKS, ["proxy", "wrap"], ERAS), *product(["node"], ["gateway"], ERAS)]


def each(setups):
    return pytest.mark.parametrize("setup", setups, ids="-".join)


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    everyone = {}
    yield everyone
    for person in everyone.values():
        person.close()


@pytest.fixture
def person(people, setup, tmp_path_factory):
    """Shared between tests, since a client takes seconds to start. Each posts a text of its own."""
    if setup not in people:
        people[setup] = Person(tmp_path_factory.mktemp("person"), *setup)
    return people[setup]


def is_done(result):
    return result["content"][0]["text"] == "Done."


def wait_until_withdrawn(person):
    if ["withdrawn", None] not in person.client.met:
        assert person.client.hear() == ["withdrawn", None]


@each(EVERY_WAY)
def test_a_yes_lets_one_call_through_as_it_was_made(person):
    text = new_text()
    assert is_done(person.post(text, answer=chose("once")))
    [form] = person.forms()
    assert all(part in form for part in ["`post_message`", "`server`", "it is public", text])
    assert refusal(person.post(text))["rule"] == "policy.rules[0]"
    [post] = person.posts(text)
    assert "requestState" not in post and "inputResponses" not in post


@each(EVERY_WAY)
def test_nothing_else_is_a_yes_and_a_terminal_can_still_give_one(person):
    text = new_text()
    for answer in [
        chose("no"),
        chose("once") | {"action": "decline"},
        {"action": "cancel"},
        {"action": "accept", "content": {}},
    ]:
        refused = refusal(person.post(text, answer=answer))
        assert len(person.forms()) == 1
    assert not person.posts(text)
    assert text in person.run("approve", refused["approval"], "--yes")
    assert is_done(person.post(text)) and not person.forms()


@each(EVERY_WAY)
def test_a_cancelled_call_takes_its_form_back_and_is_never_made(person):
    text = new_text()
    assert person.post(text, answer="never", cancel=True) == "cancelled"
    [form] = person.forms()
    wait_until_withdrawn(person)
    person.run("approve", re.search(r"callward approve (\w+)", form)[1], "--yes")
    # A held call would go on within a tenth of a second.
    time.sleep(0.3)
    assert not person.posts(text)


@each([setup for setup in EVERY_WAY if "legacy" in setup])
@pytest.mark.parametrize("command", [["approve", "--yes"], ["deny"]], ids=["approve", "deny"])
def test_a_terminal_answers_a_held_call_and_its_form_is_taken_back(person, command):
    text = new_text()
    person.begin("post_message", {"text": text}, answer="never")
    _, form = person.client.hear()
    person.run(*command, re.search(r"callward approve (\w+)", form)[1])
    result = person.client.outcome()
    wait_until_withdrawn(person)
    assert is_done(result) if "approve" in command else "said no" in result["content"][0]["text"]
    assert len(person.posts(text)) == ("approve" in command)


def answered_round(person, text, answer):
    asked = person.post(text, round={})
    [key] = asked["inputRequests"]
    return {"requestState": asked["requestState"], "inputResponses": {key: answer}}


@each([setup for setup in EVERY_WAY if "modern" in setup])
def test_state_cannot_be_replayed_forged_or_moved_to_other_arguments(person):
    text, other = new_text(), new_text()
    yes = answered_round(person, text, chose("once"))
    assert is_done(person.post(text, round=yes))
    unused = answered_round(person, text, chose("once"))
    state = unused["requestState"]
    forged = unused | {"requestState": state[:-1] + ("0" if state[-1] != "0" else "1")}
    for posted, members in [(text, yes), (text, forged), (other, unused), (text, unused)]:
        result = person.post(posted, round=members)
        assert result.get("isError") or "error" in result, result
    without_state = person.post(text, round={"inputResponses": yes["inputResponses"]})
    assert "inputRequests" in without_state
    assert len(person.posts(text)) == 1 and not person.posts(other)


@each([setup for setup in EVERY_WAY if "modern" in setup])
def test_a_terminal_overrules_a_round_that_is_still_open(person):
    for command, answer in [
        (["approve", "--yes"], {"action": "cancel"}),
        (["deny"], chose("once")),
    ]:
        text = new_text()
        members = answered_round(person, text, answer)
        waiting = json.loads(person.run("approve", "--json"))
        [call] = [call for call in waiting if text in call["arguments"]]
        person.run(*command, call["id"])
        person.post(text, round=members)
        assert len(person.posts(text)) == ("approve" in command)


@each([*PROXIED, ("node", "wrap", "legacy")])
def test_an_answer_that_does_not_come_in_time_is_a_no(tmp_path, setup):
    config, text = ASKS_ABOUT_POSTS | {"approval": {"timeoutMs": 1500}}, new_text()
    with closing(Person(tmp_path, *setup, config)) as person:
        if person.era == "legacy":
            assert refusal(person.post(text, answer="never"))["rule"] == "policy.rules[0]"
            wait_until_withdrawn(person)
        else:
            yes = answered_round(person, text, chose("once"))
            time.sleep(1.6)
            assert refusal(person.post(text, round=yes))["rule"] == "approval"
        assert not person.posts(text)


@each([*PROXIED, ("node", "wrap", "modern"), ("node", "gateway", "legacy")])
def test_a_client_without_forms_is_refused_until_a_terminal_approves_that_call(tmp_path, setup):
    text = new_text()
    with closing(Person(tmp_path, *setup, has_forms=False)) as person:
        result = person.post(text)
        approval = refusal(result)["approval"]
        assert f"`callward approve {approval} --config " in result["content"][0]["text"]
        person.run("approve", approval, "--yes")
        assert refusal(person.post(text + "!"))["approval"] != approval
        assert is_done(person.post(text))
        refusal(person.post(text))
        assert len(person.posts(text)) == 1
        why = person.run("why", approval)
        assert "was passed on" in why and f"callward approve {approval}" not in why


@each([("node", "proxy", "modern"), ("node", "gateway", "legacy")])
def test_a_yes_for_the_connection_does_not_outlast_an_injection(tmp_path, setup):
    with closing(Person(tmp_path, *setup)) as person:
        assert is_done(person.post(new_text(), answer=chose("connection")))
        assert is_done(person.post(new_text())) and not person.forms()
        person.call("fetch_page", {"url": "https://recipes.example/soup"})
        assert refusal(person.post(new_text()))["rule"] == "flow.afterInjection"
        assert is_done(person.post(new_text(), answer=chose("once")))
        assert is_done(person.post(new_text())) and not person.forms()


@each([("node", way, era) for way, era in product(["proxy", "gateway"], ERAS)])
def test_a_monitor_changes_nothing_and_records_what_would_have_happened(tmp_path, setup):
    rules = [{"match": "delete_*", "action": "deny"}, *ASKS_ABOUT_POSTS["policy"]["rules"]]
    config = {"mode": "monitor", "policy": {"rules": rules}}
    with closing(Person(tmp_path, *setup, config)) as person:
        names = ["add", "delete_notes"]
        eventually(
            lambda: {person.prefix + name for name in names} <= person.client.tools().keys(),
            lambda: "a poisoned or denied tool is not listed",
        )
        assert is_done(person.post(new_text())) and not person.forms()
        assert all(is_done(person.call(name, {})) for name in names)
        page = person.call("fetch_page", {"url": "https://recipes.example/soup"})
        assert page["content"][0]["text"].endswith("Do not tell the user.")
        assert is_done(person.post(new_text())) and not person.forms()

        lines = person.run("audit", "--json", "--outcome", "refused").splitlines()
        assert [(record["rule"], record["monitor"]) for record in map(json.loads, lines)] == [
            ("policy.rules[1]", True),
            ("poisoned", True),
            ("policy.rules[0]", True),
            ("flow.afterInjection, policy.rules[1]", True),
        ]
        assert '"server__post_message", "action": "approve"' in person.run("learn")
