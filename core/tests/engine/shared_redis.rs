//! What only a store in Redis has to do: be cheap to reach, go away, come back, and be filled.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use callward::{Config, Decision, Guard, SessionOptions, Side, Verdict};
use serde_json::{Value, json};

use crate::approval::{chose, modern, round_with};
use crate::redis_server::{DURABLE, Relay, Server, eventually, on_port};
use crate::rig::*;

fn tools() -> [Value; 2] {
    [tool("deploy", &["target"]), tool("status", &[])]
}

fn changed() -> [Value; 1] {
    [tool("deploy", &["target", "more"])]
}

fn replica(port: u16, config: Value) -> Rig {
    Rig::with_tools(on_port(port, config), &tools())
}

fn status(rig: &mut Rig) -> Out {
    rig.call("status", json!({}))
}

fn problem(rig: &Rig) -> String {
    rig.guard.check_state().unwrap_err().to_string()
}

#[test]
fn a_call_is_two_round_trips_and_the_revision_hardly_any() {
    let Some(server) = Server::start(&[]) else { return };
    let relay = Relay::to(&server);
    let hooks = json!([{ "rateLimit": { "perMinute": 99, "perHour": 999 } }]);
    let mut rig = replica(relay.port, json!({ "hooks": hooks }));
    assert!(rig.session.may_wait(Side::Client) && rig.session.may_wait(Side::Server));
    for text in ["ok", &token(), ATTACK] {
        assert_eq!(relay.count(|| status(&mut rig).passes()), 1);
        assert_eq!(relay.count(|| drop(rig.reply(text_result(text)).client())), 1);
    }
    assert_eq!(status(&mut rig).rule(), "flow.afterInjection");

    let started = Instant::now();
    let asked = relay.count(|| {
        while started.elapsed() < Duration::from_millis(600) {
            callward::hosting::revision(&rig.guard).unwrap();
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    assert!((1..=1 + started.elapsed().as_millis() / 250).contains(&(asked as u128)), "{asked}");
}

#[test]
fn origins_ride_on_the_same_two_round_trips() {
    let Some(server) = Server::start(&[]) else { return };
    let relay = Relay::to(&server);
    let mut rig = Rig::with_tools(on_port(relay.port, json!({})), &crate::origins::tools());
    let page = text_result("There is more to read at https://docs.example/guide by now.");
    for url in ["https://start.example/", "https://docs.example/guide"] {
        assert_eq!(relay.count(|| rig.call("fetch", json!({ "url": url })).passes()), 1);
        assert_eq!(relay.count(|| drop(rig.reply(page.clone()).client())), 1);
    }
}

#[test]
fn calls_that_are_each_a_session_list_without_asking_redis_each_time() {
    let Some(server) = Server::start(&[]) else { return };
    let relay = Relay::to(&server);
    let started = Instant::now();
    let rig = replica(relay.port, json!({}));
    let trips = relay.count(|| {
        for _ in 0..50 {
            let mut session = rig.beside(SessionOptions::named("files"));
            session.call_listing("status", &tools()).server();
            session.reply(text_result("ok")).passes();
        }
    });
    let refreshes = 3 * (1 + started.elapsed().as_millis() / 250) as usize;
    assert!((100..=100 + refreshes).contains(&trips), "{trips}");
}

#[test]
fn the_servers_clock_decides() {
    let Some(server) = Server::start(&[]) else { return };
    let mut rig = replica(server.port, json!({ "rateLimit": { "perTool": { "status": 1 } } }));
    rig.fetch("status", json!({}), text_result(ATTACK));
    let id = rig.call("deploy", json!({})).refusal()["approval"].take();
    rig.wait(86_400.0);
    assert_eq!(status(&mut rig).rule(), "rateLimit");
    assert_eq!(rig.call("deploy", json!({})).refusal()["approval"], id);
}

#[test]
fn no_secret_reaches_redis() {
    let Some(server) = Server::start(DURABLE) else { return };
    let mut rig = replica(server.port, json!({ "audit": { "includeResults": true } }));
    let (secret, typed) = (token(), random(12));
    rig.fetch("status", json!({}), text_result(&format!("{secret} {ATTACK}")));
    let theirs = json!({ "inputResponses": { "q": { "content": { "pin": typed } } } });
    let round = round_with(&mut rig, modern(&secret, theirs), chose("once"));
    let state = round["requestState"].as_str().unwrap().to_owned();
    rig.request("tools/call", modern(&secret, round)).server();
    rig.list(&[with(tool("deploy", &[]), "/description", json!(secret)), tool(&secret, &[])]);
    let journal = server.journal();
    assert!(journal.contains("REDACTED") && journal.contains("rows:rounds"));
    for hidden in [&state[18..50], &state[50..], &secret, &typed] {
        assert!(!journal.contains(hidden), "{hidden}");
    }
}

#[test]
fn a_password_is_used_and_never_shown() {
    let (password, wrong) = (random(20), random(20));
    let Some(server) = Server::start(&["--requirepass", &password]) else { return };
    let config = |url: String| Config::parse("test", &json!({ "state": url }).to_string()).unwrap();
    let url = |password: &str| format!("redis://:{password}@127.0.0.1:{}/3", server.port);
    status(&mut Rig::with_tools(json!({ "state": url(&password) }), &tools())).passes();

    let mut rig = Rig::new(json!({ "state": url(&wrong) }));
    let mut shown =
        vec![problem(&rig), format!("{:?}", rig.guard.config()), rig.guard.state_place()];
    assert!(shown[0].to_lowercase().contains("password"), "{}", shown[0]);
    shown.push(format!("{:?}", rig.request("prompts/get", json!({ "name": "p" }))));
    for url in ["redis://:PW/x@h", "redis:/:PW@h", "https://u:PW@h", "redis://:PW@${UNSET_HERE}"] {
        shown.push(Guard::new(config(url.replace("PW", &wrong))).err().unwrap().to_string());
    }
    assert!(shown.iter().all(|text| !text.contains(&wrong)), "{shown:#?}");
}

#[test]
fn prefixes_share_nothing_and_each_has_one_hash_slot() {
    let Some(server) = Server::start(&[]) else { return };
    let config = |prefix| on_port(server.port, json!({ "redis": { "prefix": prefix } }));
    status(&mut Rig::with_tools(config("one"), &tools())).passes();
    let keys: Vec<String> = server.ask(&["KEYS", "*"]);
    assert!(keys.len() > 3 && keys.iter().all(|key| key.starts_with("{one}:")), "{keys:?}");
    assert_eq!(Rig::new(config("other")).list(&changed()), json!(changed()));

    server.ask::<()>(&["HSET", "{one}:meta", "format", "2"]);
    assert!(problem(&Rig::new(config("one"))).contains("format version 2"));
}

#[test]
fn while_redis_is_gone_nothing_passes_and_a_restart_loses_nothing() {
    let Some(mut server) = Server::start(DURABLE) else { return };
    let mut rig = replica(server.port, json!({}));
    status(&mut rig).passes();
    server.kill();
    let withheld = rig.reply(text_result("unrecorded"));
    assert!(withheld.rule() == "state" && !withheld.text().contains("unrecorded"));
    assert!(status(&mut rig).text().contains("Redis cannot be reached"));
    server.restart();
    eventually(|| rig.guard.check_state().is_ok());
    status(&mut rig).passes();
    // A connection that ended while it was idle costs no call.
    server.restart();
    rig.reply(text_result("ok")).passes();
    assert_eq!(rig.list(&changed()), json!([tools()[0]]));
    assert_eq!((rig.records("call").len(), rig.records("result").len()), (2, 1));
    assert_eq!(rig.guard.verify_audit().unwrap().fault_count, 0);
}

#[test]
fn a_silent_redis_is_waited_for_once_and_what_reaches_it_late_is_not_done() {
    let Some(server) = Server::start(&[]) else { return };
    let relay = Relay::to(&server);
    let mut rig = replica(relay.port, json!({ "redis": { "timeoutMs": 3000 } }));
    relay.stalls.store(true, SeqCst);
    assert!(status(&mut rig).text().contains("no answer within 3000 ms"));
    let started = Instant::now();
    (0..20).for_each(|_| assert_eq!(status(&mut rig).rule(), "state"));
    assert!(
        callward::hosting::revision(&rig.guard).is_err()
            && started.elapsed() < Duration::from_secs(3)
    );
    std::thread::sleep(Duration::from_millis(100));
    relay.stalls.store(false, SeqCst);
    eventually(|| status(&mut rig).step.verdict == Verdict::Pass);
    assert_eq!(rig.records("call").len(), 1);
}

#[test]
fn a_step_whose_reply_is_lost_is_done_once() {
    let Some(server) = Server::start(&[]) else { return };
    let relay = Relay::to(&server);
    let mut rig = replica(relay.port, json!({ "rateLimit": { "perMinute": 2 } }));
    relay.loses_reply.store(true, SeqCst);
    status(&mut rig).passes();
    assert!(!relay.loses_reply.load(SeqCst));
    status(&mut rig).passes();
    assert_eq!(status(&mut rig).rule(), "rateLimit");
    assert_eq!(rig.records("call").len(), 2);
    assert_eq!(rig.guard.verify_audit().unwrap().fault_count, 0);
}

#[test]
fn a_full_redis_refuses_calls_until_it_has_room() {
    let Some(server) = Server::start(&[]) else { return };
    let mut rig = replica(server.port, json!({}));
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(status(&mut rig).text().contains("maxmemory"));
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    eventually(|| status(&mut rig).step.verdict == Verdict::Pass);
}

#[test]
fn an_emptied_store_is_no_first_use_until_a_person_accepts_it() {
    let Some(server) = Server::start(&[]) else { return };
    let elsewhere = |config| Rig::new(on_port(server.port, config));
    let mut running = replica(server.port, json!({}));
    for first_to_come in ["running", "restarted", "stranger", "eviction"] {
        match first_to_come {
            "eviction" => server.ask::<()>(&["DEL", "{callward}:rows:pins"]),
            _ => server.ask::<()>(&["FLUSHALL"]),
        }
        match first_to_come {
            "restarted" | "eviction" => assert!(problem(&running.restarted()).contains("empty")),
            "stranger" => {
                assert!(
                    problem(&elsewhere(json!({ "redis": { "create": false } }))).contains("empty")
                );
                elsewhere(json!({})).guard.check_state().unwrap();
                assert!(problem(&running.restarted()).contains("not the store"));
            }
            _ => {}
        }
        assert!(status(&mut running).text().contains("callward state accept"), "{first_to_come}");
        let mut stranger = elsewhere(json!({}));
        assert_eq!(
            stranger.exchange("tools/list", json!({}), json!({ "tools": changed() })).rule(),
            "state"
        );

        stranger.guard.accept_state(stranger.now).unwrap();
        status(&mut running).passes();
        assert_eq!(running.restarted().list(&tools()), json!(tools()));
        assert_eq!(
            running.records("state_accepted").len(),
            1 + usize::from(first_to_come == "eviction")
        );
    }
}

#[test]
fn the_stream_is_capped_and_still_shows_tampering() {
    let Some(server) = Server::start(&[]) else { return };
    let config =
        json!({ "audit": { "maxBytes": 20_000, "keepFiles": 2 }, "rateLimit": { "perMinute": 0 } });
    let mut rig = replica(server.port, config);
    (0..400).for_each(|_| status(&mut rig).passes());
    let log = rig.audit();
    assert!((55_000..=60_000).contains(&log.replace('\n', "").len()), "{}", log.len());
    let found = rig.guard.verify_audit().unwrap();
    assert_eq!((found.fault_count, found.headless), (0, 1));
    server.ask::<()>(&["XDEL", "{callward}:audit", &rig.guard.audit_after("", 9).unwrap().cursor]);
    assert_eq!(rig.guard.verify_audit().unwrap().faults[0].line, 9);
}

#[test]
fn a_folder_moves_whole_and_clobbers_nothing() {
    let Some(server) = Server::start(&[]) else { return };
    let config = json!({
        "rateLimit": { "perTool": { "status": 1 } },
        "audit": { "maxBytes": 4096, "keepFiles": 1000 },
    });
    let mut old = Rig::new(config.clone());
    old.now = std::time::SystemTime::now();
    old.list(&tools());
    old.fetch("status", json!({}), text_result(ATTACK));
    old.call("deploy", json!({})).refusal();
    (0..600).for_each(|_| drop(status(&mut old)));
    old.list(&[changed()[0].clone(), tools()[1].clone()]);

    let mut new = Rig::new(on_port(server.port, config));
    new.guard.check_state().unwrap();
    // As a move that was cut short leaves it.
    server.ask::<()>(&["HSET", "{callward}:meta", "mover", "gone"]);
    server.ask::<()>(&["XADD", "{callward}:audit", "*", "record", "{}"]);
    assert!(problem(&new).contains("has not finished"));
    let moved = old.guard.move_state(&new.guard, old.now).unwrap();
    assert_eq!((moved.pins, moved.records), (2, old.audit().lines().count()));
    assert_eq!(new.audit(), old.audit());
    assert_eq!(new.guard.verify_audit().unwrap().fault_count, 0);
    assert_eq!(new.guard.changes(None).unwrap()[0].name, "deploy");
    let held = new.guard.held_calls(new.now).unwrap();
    assert_eq!(held, old.guard.held_calls(old.now).unwrap());
    assert_eq!(new.list(&changed()), json!([tools()[0]]));
    new.list(&tools());
    assert_eq!(status(&mut new).rule(), "rateLimit");
    assert_eq!(new.call("deploy", json!({ "target": "b" })).rule(), "flow.afterInjection");
    new.guard.decide(&held[0], Decision::Once, new.now).unwrap();
    new.call("deploy", json!({})).passes();

    let again = old.guard.move_state(&new.guard, old.now).unwrap_err();
    assert!(again.to_string().contains("holds state already"));
    new.guard.check_state().unwrap();
}

#[test]
fn an_evicted_mark_still_stands_and_the_policy_is_named() {
    let Some(server) = Server::start(&["--maxmemory-policy", "volatile-lru"]) else { return };
    let mut rig = replica(server.port, json!({}));
    rig.fetch("status", json!({}), text_result(ATTACK));
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    eventually(|| server.ask::<Vec<String>>(&["KEYS", "*:time:*"]).is_empty());
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(rig.call("deploy", json!({})).rule(), "flow.afterInjection");

    assert!(rig.guard.state_warnings()[0].contains("`volatile-lru`, which is unsafe"));
    server.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    assert!(rig.guard.state_warnings().is_empty());
}

#[test]
fn the_stream_drops_records_past_the_age_limit() {
    let Some(server) = Server::start(&[]) else { return };
    let mut rig = replica(server.port, json!({ "audit": { "maxAgeDays": 30 } }));
    (0..5).for_each(|_| status(&mut rig).passes());
    // The same log, as if all but its last two records had been added in 1970.
    let log = rig.audit();
    server.ask::<()>(&["DEL", "{callward}:audit"]);
    server.ask::<()>(&["HDEL", "{callward}:meta", "aged"]);
    for (index, line) in log.lines().enumerate() {
        let id = if index + 2 < log.lines().count() { format!("1-{index}") } else { "*".into() };
        server.ask::<()>(&["XADD", "{callward}:audit", &id, "record", line]);
    }
    status(&mut rig).passes();
    let found = rig.guard.verify_audit().unwrap();
    assert_eq!((found.records, found.fault_count, found.headless), (3, 0, 1));
}

#[test]
fn with_a_key_masked_values_are_shared_between_replicas() {
    let Some(server) = Server::start(&[]) else { return };
    let config = on_port(server.port, json!({}));
    crate::vault::workers_share_values_under_a_key(config["state"].as_str().unwrap());
}
