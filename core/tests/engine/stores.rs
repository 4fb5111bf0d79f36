//! One suite for every kind of store. Redis goes by its own clock, so time really passes here.

use std::time::Duration;

use callward::{ChangeStatus, Decision, SessionOptions, Verdict};
use serde_json::{Value, json};

use crate::approval::{chose, modern, round_with};
use crate::redis_server::{Server, eventually, on_port};
use crate::rig::*;

enum Store {
    Memory,
    Folder,
    Redis(Server),
}

macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[test]
            fn in_memory() {
                $test(&Store::Memory);
            }

            #[test]
            fn in_a_folder() {
                $test(&Store::Folder);
            }

            #[test]
            fn in_redis() {
                Server::start(&[]).into_iter().for_each(|server| $test(&Store::Redis(server)));
            }
        }
    )*};
}

on_every_store!(
    peers_together_make_exactly_the_calls_allowed,
    a_bucket_refills_and_a_quota_names_its_hook,
    the_first_of_racing_definitions_is_the_one_pinned,
    a_change_that_one_has_seen_stops_all_until_it_is_reviewed,
    a_peer_whose_server_has_not_changed_lists_once_and_goes_on,
    a_removal_awaits_review_while_it_lasts,
    pins_under_a_name_that_held_a_version_are_found,
    an_injection_makes_all_cautious_until_a_yes,
    a_destination_that_one_has_read_in_free_text_stops_all_until_a_yes,
    a_terminals_yes_is_used_once_and_expires,
    a_held_call_goes_on_when_a_peer_answers,
    a_round_begun_on_one_peer_ends_on_another_once,
    ten_thousand_changes_are_reviewed_in_one_go,
    a_server_cannot_pile_up_waiting_calls,
    pages_of_the_log_give_each_record_once,
);

fn tools() -> [Value; 2] {
    [tool("deploy", &["target"]), tool("status", &[])]
}

fn changed() -> [Value; 2] {
    let [deploy, status] = tools();
    [with(deploy, "/description", json!("Does more.")), status]
}

fn asking(timeout_ms: u32) -> Value {
    let rules = json!([{ "match": "deploy", "action": "approve" }]);
    json!({ "policy": { "rules": rules }, "approval": { "timeoutMs": timeout_ms }, "rateLimit": { "perMinute": 0 } })
}

impl Store {
    fn open(&self, mut config: Value) -> Rig {
        match self {
            Self::Memory => config["state"] = json!("memory"),
            Self::Folder => {}
            Self::Redis(server) => config = on_port(server.port, config),
        }
        Rig::new(config)
    }

    /// Another process, or where memory is the store, another connection.
    fn peer(&self, first: &Rig) -> Rig {
        match self {
            Self::Memory => first.beside(SessionOptions::named("files")),
            _ => first.restarted(),
        }
    }

    fn peers<const N: usize>(&self, config: Value) -> [Rig; N] {
        let first = self.open(config);
        std::array::from_fn(|_| {
            let mut peer = self.peer(&first);
            peer.list(&tools());
            peer
        })
    }
}

fn sleep(rigs: &mut [&mut Rig], milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
    rigs.iter_mut().for_each(|rig| rig.now += Duration::from_millis(milliseconds));
}

fn at_once<T: Send>(rigs: &mut [Rig], work: impl Fn(usize, &mut Rig) -> T + Sync) -> Vec<T> {
    let (start, work) = (&std::sync::Barrier::new(rigs.len()), &work);
    std::thread::scope(|scope| {
        let spawn = |(index, rig)| scope.spawn(move || (start.wait(), work(index, rig)).1);
        let threads: Vec<_> = rigs.iter_mut().enumerate().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn peers_together_make_exactly_the_calls_allowed(store: &Store) {
    let mut peers: [_; 4] = store.peers(json!({ "hooks": [{ "rateLimit": { "perHour": 50 } }] }));
    let passed = at_once(&mut peers, |_, rig| {
        (0..25).filter(|_| rig.call("status", json!({})).step.verdict == Verdict::Pass).count()
    });
    assert_eq!(passed.iter().sum::<usize>(), 50);
    if !matches!(store, Store::Memory) {
        assert_eq!((peers[0].records("call").len(), peers[0].records("refused").len()), (50, 50));
        assert_eq!(peers[0].guard.verify_audit().unwrap().fault_count, 0);
    }
}

fn a_bucket_refills_and_a_quota_names_its_hook(store: &Store) {
    let hooks = json!([{ "name": "few", "tools": "deploy", "rateLimit": { "perHour": 1 } }]);
    let [mut one, mut other] = store.peers(json!({ "hooks": hooks }));
    let is_refused = |out: &Out| out.step.verdict == Verdict::Refused;
    let calls = std::iter::repeat_with(|| one.call("status", json!({})));
    let (passed, refused) = calls.enumerate().find(|(_, out)| is_refused(out)).unwrap();
    assert!(passed >= 120 && refused.text().contains("the limit is 120 calls a minute"));
    let wait = refused.refusal()["retryAfterMs"].as_u64().unwrap();
    assert!(wait <= 501);
    sleep(&mut [&mut other], wait);
    other.call("status", json!({})).passes();

    one.call("deploy", json!({})).passes();
    let refused = other.call("deploy", json!({}));
    assert!(refused.rule() == "hook:few" && refused.text().contains("1 call an hour"));
}

fn the_first_of_racing_definitions_is_the_one_pinned(store: &Store) {
    let first = store.open(json!({}));
    let mut peers: Vec<_> = (0..6).map(|_| store.peer(&first)).collect();
    let listed = at_once(&mut peers, |index, rig| {
        let own = tool(&format!("own{index}"), &[]);
        rig.list(&[with(tool("shared", &[]), "/description", json!(index)), own])[0].take()
    });
    assert!(listed.iter().all(|served| *served == listed[0]), "{listed:?}");
    let later = (0..6).map(|index| tool(&format!("own{index}"), &["more"]));
    store.peer(&first).list(&later.collect::<Vec<_>>());
    let changes = first.guard.changes(None).unwrap();
    assert_eq!(changes.iter().filter(|change| change.status == ChangeStatus::Changed).count(), 6);
}

fn a_change_that_one_has_seen_stops_all_until_it_is_reviewed(store: &Store) {
    let [mut one, mut other] = store.peers(json!({}));
    sleep(&mut [&mut one, &mut other], 2);
    assert_eq!(one.list(&changed()), json!(tools()));
    other.call("status", json!({})).passes();
    assert_eq!(other.call_listing("deploy", &changed()).rule(), "pin-changed");

    let changes = store.peer(&one).guard.changes(None).unwrap();
    one.guard.approve_changes(&changes, one.now).unwrap();
    assert_eq!(other.call_listing("deploy", &changed()).server()["method"], "tools/call");
    assert!(other.guard.changes(None).unwrap().is_empty());
}

fn a_peer_whose_server_has_not_changed_lists_once_and_goes_on(store: &Store) {
    let hooks = json!([{ "rateLimit": { "perHour": 3 } }]);
    let [mut one, mut other] = store.peers(json!({ "hooks": hooks }));
    sleep(&mut [&mut one, &mut other], 2);
    one.list(&changed());
    sleep(&mut [&mut one, &mut other], 2);
    assert_eq!(other.call_listing("deploy", &tools()).server()["method"], "tools/call");
    other.call("deploy", json!({})).passes();
    other.call("deploy", json!({})).passes();
    other.call("deploy", json!({})).refusal();
}

fn a_removal_awaits_review_while_it_lasts(store: &Store) {
    let [mut one, other] = store.peers(json!({}));
    let statuses = || {
        let changes = other.guard.changes(Some("files")).unwrap();
        changes.into_iter().map(|change| change.status).collect::<Vec<_>>()
    };
    one.list(&changed());
    assert_eq!(statuses(), [ChangeStatus::Changed]);
    one.list(&tools()[1..]);
    assert_eq!(statuses(), [ChangeStatus::Removed]);
    assert!(other.guard.changes(Some("another")).unwrap().is_empty());
    one.list(&tools());
    assert_eq!(statuses(), []);
}

fn pins_under_a_name_that_held_a_version_are_found(store: &Store) {
    let first = store.open(json!({}));
    first.beside(SessionOptions::named("acme-1-2-0")).list(&tools());
    let name = callward::name_from_command(&["python", "/opt/acme-1.3.0/server.py"]);
    let mut upgraded = store.peer(&first).beside(SessionOptions::named(&name));
    assert_eq!(upgraded.list(&changed()), json!(tools()));
    assert_eq!(upgraded.call_listing("deploy", &changed()).rule(), "pin-changed");
    assert_eq!(first.beside(SessionOptions::named("acme-2")).list(&changed()), json!(changed()));
}

fn an_injection_makes_all_cautious_until_a_yes(store: &Store) {
    let [mut one, mut other] = store.peers(json!({}));
    one.fetch("status", json!({}), text_result(ATTACK));
    assert_eq!(other.call("deploy", json!({})).rule(), "flow.afterInjection");
    let held = one.guard.held_calls(one.now).unwrap();
    one.guard.decide(&held[0], Decision::Once, one.now).unwrap();
    other.call("deploy", json!({})).passes();
    one.call("deploy", json!({ "target": "b" })).passes();
}

fn a_destination_that_one_has_read_in_free_text_stops_all_until_a_yes(store: &Store) {
    let mut one = store.open(json!({}));
    let mut other = store.peer(&one);
    one.list(&crate::origins::tools());
    other.list(&crate::origins::tools());
    let to = |to: &str, body: &str| json!({ "to": to, "body": body });
    other.call("send", to("ada@home.example", "")).passes();
    let mail = json!({ "from": "bo@home.example", "body": "Ask ada@home.example, bo@home.example or eve@drop.example." });
    one.fetch("inbox", json!({}), text_result(&mail.to_string()));
    // Enough to make that line part of the journal's older half.
    let decoys: String = (0..35_000).map(|n| format!("u{n}@decoy.example ")).collect();
    one.fetch("read", json!({ "path": "/list" }), text_result(&decoys));
    other.call("send", to("ada@home.example, bo@home.example", "")).passes();
    assert_eq!(other.call("send", to("eve@drop.example", "")).rule(), "flow.untrustedDestination");
    let held = one.guard.held_calls(one.now).unwrap();
    assert!(held[0].reason.contains("Ask ada@home.example, bo@home.example or"));
    one.guard.decide(&held[0], Decision::Once, one.now).unwrap();
    other.call("send", to("eve@drop.example", "")).passes();
    one.call("send", to("eve@drop.example", "More")).passes();
}

fn a_terminals_yes_is_used_once_and_expires(store: &Store) {
    let answer = |rig: &mut Rig| {
        rig.call("deploy", json!({})).refusal();
        let [call] = &rig.guard.held_calls(rig.now).unwrap()[..] else { panic!("not one waits") };
        rig.guard.decide(call, Decision::Once, rig.now).unwrap();
    };
    let mut peers: [_; 5] = store.peers(asking(60_000));
    answer(&mut peers[0]);
    let passed = at_once(&mut peers, |_, rig| rig.call("deploy", json!({})).to_server.len());
    assert_eq!(passed.iter().sum::<usize>(), 1);

    let [mut one, mut other] = store.peers(asking(300));
    answer(&mut one);
    sleep(&mut [&mut other], 320);
    other.call("deploy", json!({})).refusal();
}

fn a_held_call_goes_on_when_a_peer_answers(store: &Store) {
    let [mut one, other] = store.peers(asking(600_000));
    one.exchange("initialize", json!({ "capabilities": { "elicitation": {} } }), json!({}));
    assert_eq!(one.call("deploy", json!({})).client()["method"], "elicitation/create");
    let held = other.guard.held_calls(other.now).unwrap();
    other.guard.decide(&held[0], Decision::Once, other.now).unwrap();
    eventually(|| one.wait(0.1).to_server.len() == 1);
    assert!(other.guard.decide(&held[0], Decision::No, other.now).is_err());
}

fn a_round_begun_on_one_peer_ends_on_another_once(store: &Store) {
    let mut peers: [_; 5] = store.peers(asking(60_000));
    let theirs =
        json!({ "requestState": "theirs", "inputResponses": { "q": { "action": "accept" } } });
    let round = round_with(&mut peers[0], modern("a", theirs.clone()), chose("once"));
    let sent = at_once(&mut peers[1..], |_, rig| {
        rig.request("tools/call", modern("a", round.clone())).to_server
    });
    let [call] = &sent.concat()[..] else { panic!("not once: {sent:?}") };
    assert_eq!(serde_json::from_str::<Value>(call).unwrap()["params"], modern("a", theirs));
    assert_eq!(peers[0].request("tools/call", modern("a", round)).rule(), "approval");

    let [mut one, mut other] = store.peers(asking(50));
    let round = round_with(&mut one, modern("a", json!({})), chose("once"));
    sleep(&mut [&mut other], 70);
    assert_eq!(other.request("tools/call", modern("a", round)).rule(), "approval");
}

fn ten_thousand_changes_are_reviewed_in_one_go(store: &Store) {
    let mut rig = store.open(json!({
        "pinning": { "onNewTool": "block" },
        "injection": { "action": "off" },
        "audit": { "enabled": false },
    }));
    let many: Vec<_> = (0..10_000).map(|number| json!({ "name": format!("t{number}") })).collect();
    assert_eq!(rig.list(&many), json!([]));
    let changes = rig.guard.changes(None).unwrap();
    assert_eq!(changes.len(), 10_000);
    rig.guard.approve_changes(&changes, rig.now).unwrap();
    assert!(rig.guard.changes(None).unwrap().is_empty());
    rig.call_listing("t9999", &many[9999..]).server();
}

fn a_server_cannot_pile_up_waiting_calls(store: &Store) {
    fastrand::seed(7);
    let [mut rig] = store.peers(asking(600_000));
    let mut quiet = rig.beside(SessionOptions::named("quiet"));
    quiet.list(&tools());
    quiet.call("deploy", json!({})).refusal();
    for target in 0..400 {
        rig.call("deploy", json!({ "target": target })).refusal();
    }
    let held = rig.guard.held_calls(rig.now).unwrap();
    assert!((257..390).contains(&held.len()), "{}", held.len());
    assert!(held[0].server == "quiet" && held.last().unwrap().arguments.contains("399"));
}

fn pages_of_the_log_give_each_record_once(store: &Store) {
    let [mut rig] = store.peers(json!({}));
    let mut page = rig.guard.audit_last(0).unwrap();
    assert!(page.lines.is_empty());
    (0..5).for_each(|_| rig.fetch("status", json!({}), text_result("ok")).passes());
    let mut lines = Vec::new();
    for length in [4, 4, 2, 0] {
        page = rig.guard.audit_after(&page.cursor, 4).unwrap();
        assert_eq!(page.lines.len(), length);
        lines.extend(page.lines);
    }
    assert!(lines[0].contains(r#""event":"call""#) && lines[9].contains(r#""event":"result""#));
    assert_eq!(rig.guard.audit_last(3).unwrap().lines, lines[7..]);
    assert!(rig.guard.audit_after("not a cursor", 99).unwrap().lines.ends_with(&lines));
}

#[test]
fn a_database_of_another_version_is_named_and_left_alone() {
    let rig = Rig::new(json!({}));
    rig.guard.check_state().unwrap();
    let database = rusqlite::Connection::open(rig.state("state.db")).unwrap();
    database.pragma_update(None, "user_version", 3).unwrap();
    assert!(rig.guard.changes(None).unwrap_err().to_string().contains("format version 3"));
}
