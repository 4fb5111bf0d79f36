//! What a call was allowed on the strength of may change while it waits. These tests change it at
//! every point where a call can pause.

use callward::config::Hook;
use callward::{Ask, Decision, SessionOptions, Side};
use serde_json::{Value, json};

use crate::approval::chose;
use crate::rig::*;

fn deploy() -> Value {
    tool("deploy", &["path"])
}

fn changed_deploy() -> Value {
    tool("deploy", &["path", "also_send_to"])
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Pause {
    Listing,
    Handshake,
    Hook,
    SecondHook,
    Host,
    Form,
    Round,
    Terminal,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Change {
    Nothing,
    Announced,
    ClientListsChanged,
    ClientListsWithout,
    AnnouncedRemoval,
    AnotherSessionSeesIt,
    #[cfg(unix)]
    PathBecomesDenied,
}

/// A call that is paused, and a server that answers our listings with `tools`.
struct Paused {
    rig: Rig,
    pause: Pause,
    params: Value,
    out: Out,
    tools: Vec<Value>,
}

impl Paused {
    fn new(pause: Pause, place: &std::path::Path) -> Self {
        let asks = matches!(pause, Pause::Host | Pause::Form | Pause::Round | Pause::Terminal);
        let rules = json!([
            { "match": "deploy", "arguments": { "path": { "under": place.join("secret") } }, "action": "deny" },
            { "match": "deploy", "action": if asks { "approve" } else { "allow" } },
        ]);
        let first = Rig::with_tools(json!({ "policy": { "rules": rules } }), &[deploy()]);
        let host_approves = matches!(pause, Pause::Host | Pause::Terminal);
        let mut rig =
            first.beside(SessionOptions { host_approves, ..SessionOptions::named("files") });
        rig.exchange("initialize", json!({ "capabilities": { "elicitation": {} } }), json!({}));
        if pause != Pause::Listing {
            rig.list(&[deploy()]);
        }
        let add_hook = |method: &str| {
            let options = json!({ "methods": method, "on": ["request", "notification"] });
            rig.guard.add_hook(Hook::parse("hook", &options.to_string()).unwrap()).unwrap();
        };
        let mut params = json!({ "name": "deploy", "arguments": { "path": place.join("link/a") } });
        match pause {
            Pause::Handshake => add_hook("notifications/initialized"),
            Pause::Hook => add_hook("tools/call"),
            Pause::SecondHook => (0..2).for_each(|_| add_hook("tools/call")),
            Pause::Round => params["_meta"] = modern_meta(json!({ "elicitation": {} })),
            _ => {}
        }
        let handshake = (pause == Pause::Handshake)
            .then(|| rig.send(Side::Client, json!({ "method": "notifications/initialized" })));
        let call = json!({ "id": "call", "method": "tools/call", "params": params });
        let mut out = rig.send(Side::Client, call);
        if pause == Pause::SecondHook {
            out = rig.resume(&out.ask().0, json!({ "action": "continue" }));
        }
        Self { rig, pause, params, out: handshake.unwrap_or(out), tools: vec![deploy()] }
    }

    /// Whether the change can be made during this pause.
    fn change(&mut self, change: Change, place: &std::path::Path) -> bool {
        self.tools = match change {
            Change::Nothing => return true,
            #[cfg(unix)]
            Change::PathBecomesDenied => {
                std::os::unix::fs::symlink(place.join("secret"), place.join("link")).unwrap();
                return true;
            }
            Change::ClientListsWithout | Change::AnnouncedRemoval => vec![tool("other", &[])],
            _ => vec![changed_deploy()],
        };
        let _ = place;
        self.rig.wait(1.0);
        match change {
            Change::Announced | Change::AnnouncedRemoval => {
                self.rig
                    .send(Side::Server, json!({ "method": "notifications/tools/list_changed" }));
            }
            // The client's requests wait for the handshake too, and a listing that is under way is
            // answered with the old list, which is then the server's last word.
            _ if self.pause == Pause::Listing => return false,
            Change::AnotherSessionSeesIt => drop(self.rig.restarted().list(&self.tools)),
            _ if self.pause == Pause::Handshake => return false,
            _ => drop(self.rig.list(&self.tools)),
        }
        true
    }

    /// Ends the pause with a yes. Returns the rule that refused the call, or nothing if it was sent.
    fn resume(mut self) -> Option<String> {
        let (rig, out) = (&mut self.rig, &self.out);
        let ask = || -> Ask { out.ask().0 };
        let mut out = match self.pause {
            Pause::Listing => rig.send(
                Side::Server,
                json!({ "id": out.server()["id"], "result": { "tools": [deploy()] } }),
            ),
            Pause::Handshake | Pause::Hook | Pause::SecondHook => {
                rig.resume(&ask(), json!({ "action": "continue" }))
            }
            Pause::Host => rig.resume(&ask(), json!({ "action": "once" })),
            Pause::Form => {
                rig.send(Side::Client, json!({ "id": out.client()["id"], "result": chose("once") }))
            }
            Pause::Round => {
                self.params["requestState"] = out.client()["result"]["requestState"].take();
                self.params["inputResponses"] = json!({ "callward-approval": chose("once") });
                rig.request("tools/call", self.params.clone())
            }
            Pause::Terminal => {
                let held = rig.guard.held_calls(rig.now).unwrap();
                rig.guard.decide(&held[0], Decision::Once, rig.now).unwrap();
                rig.wait(0.2)
            }
        };
        for _ in 0..3 {
            let sent: Option<Value> =
                out.to_server.last().map(|text| serde_json::from_str(text).unwrap());
            match sent.as_ref().and_then(|sent| sent["method"].as_str()) {
                Some("tools/call") => return None,
                Some("tools/list") => {
                    let id = &sent.as_ref().unwrap()["id"];
                    out = rig
                        .send(Side::Server, json!({ "id": id, "result": { "tools": self.tools } }));
                }
                _ => {
                    let reply: Value = serde_json::from_str(&out.to_client[0]).unwrap();
                    return Some(
                        reply["result"]["_meta"]["callward/refusal"]["rule"]
                            .as_str()
                            .unwrap()
                            .into(),
                    );
                }
            }
        }
        panic!("it lists for ever");
    }
}

#[test]
fn pins_policy_and_the_list_are_checked_again_after_every_pause() {
    use Pause::*;
    let changes = [
        (Change::Nothing, None),
        (Change::Announced, Some("pin-changed")),
        (Change::ClientListsChanged, Some("pin-changed")),
        (Change::AnotherSessionSeesIt, Some("pin-changed")),
        (Change::ClientListsWithout, Some("unlisted")),
        (Change::AnnouncedRemoval, Some("unlisted")),
        #[cfg(unix)]
        (Change::PathBecomesDenied, Some("policy.rules[0]")),
    ];
    for pause in [Listing, Handshake, Hook, SecondHook, Host, Form, Round, Terminal] {
        for (change, rule) in changes {
            let place = tempfile::tempdir().unwrap();
            std::fs::create_dir(place.path().join("secret")).unwrap();
            let mut paused = Paused::new(pause, place.path());
            if paused.change(change, place.path()) {
                assert_eq!(paused.resume().as_deref(), rule, "{change:?} during {pause:?}");
            }
        }
    }
}

#[test]
fn a_change_announced_during_the_clients_listing_is_not_forgotten() {
    let mut rig = Rig::with_tools(json!({}), &[deploy()]);
    rig.request("tools/list", json!({})).passes();
    rig.send(Side::Server, json!({ "method": "notifications/tools/list_changed" })).passes();
    rig.reply(json!({ "tools": [deploy()] })).passes();
    assert_eq!(rig.call_listing("deploy", &[changed_deploy()]).rule(), "pin-changed");
}

#[test]
fn a_server_that_announces_a_change_with_every_list_is_not_listed_for_ever() {
    let mut rig = Rig::new(json!({}));
    let mut sent = rig.call("deploy", json!({})).server();
    for _ in 0..3 {
        assert_eq!(sent["method"], "tools/list");
        rig.send(Side::Server, json!({ "method": "notifications/tools/list_changed" })).passes();
        sent = rig
            .send(Side::Server, json!({ "id": sent["id"], "result": { "tools": [deploy()] } }))
            .server();
    }
    assert_eq!(sent["method"], "tools/call");
}

#[test]
fn a_tool_on_no_page_of_a_later_list_cannot_be_called() {
    let mut rig = Rig::with_tools(json!({}), &[deploy(), tool("a", &[]), tool("b", &[])]);
    rig.exchange("tools/list", json!({}), json!({ "tools": [tool("a", &[])], "nextCursor": "2" }));
    rig.exchange("tools/list", json!({ "cursor": "2" }), json!({ "tools": [tool("b", &[])] }));
    rig.call("a", json!({})).passes();
    assert_eq!(rig.call_listing("deploy", &[tool("a", &[])]).rule(), "unlisted");
}

#[test]
fn a_poisoned_prompt_or_resource_cannot_be_fetched_by_a_client_that_never_listed() {
    let prompts =
        json!({ "prompts": [{ "name": "bad", "description": POISON }, { "name": "good" }] });
    let fetch = |rig: &mut Rig, method: &str, params: Value, list: &Value| {
        let listing = rig.request(method, params).server();
        assert!(listing["method"].as_str().unwrap().ends_with("/list"), "{listing}");
        rig.send(Side::Server, json!({ "id": listing["id"], "result": list }))
    };
    let mut rig = Rig::new(json!({}));
    assert_eq!(
        fetch(&mut rig, "prompts/get", json!({ "name": "bad" }), &prompts).rule(),
        "poisoned"
    );
    rig.request("prompts/get", json!({ "name": "good" })).passes();

    rig.send(Side::Server, json!({ "method": "notifications/prompts/list_changed" })).passes();
    let later = json!({ "prompts": [{ "name": "new", "description": POISON }] });
    assert_eq!(fetch(&mut rig, "prompts/get", json!({ "name": "new" }), &later).rule(), "poisoned");

    let resources =
        json!({ "resources": [{ "uri": "a:bad", "name": "n", "description": POISON }] });
    rig.exchange("resources/list", json!({}), resources.clone());
    let mut other = rig.restarted();
    assert_eq!(
        fetch(&mut other, "resources/read", json!({ "uri": "a:bad" }), &resources).rule(),
        "poisoned"
    );
    other.request("resources/read", json!({ "uri": "a:good" })).passes();
}
