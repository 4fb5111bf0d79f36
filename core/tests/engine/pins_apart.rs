//! Pins keep users and projects apart, and what means the same is no change.

use std::time::Instant;

use callward::{ChangeStatus, SessionOptions};
use serde_json::{Value, json};

use crate::rig::*;

fn user(rig: &Rig, principal: &str) -> Rig {
    rig.restarted_as(SessionOptions {
        principal: Some(principal.into()),
        ..SessionOptions::named("files")
    })
}

fn pinner(rig: &Rig) -> Rig {
    rig.restarted_as(SessionOptions { pins_for_all: true, ..SessionOptions::named("files") })
}

fn described(text: &str) -> Value {
    with(tool("search", &[]), "/description", json!(text))
}

/// A tool whose schema names the account.
fn for_account(account: &str) -> Value {
    with(
        tool("open", &["project"]),
        "/inputSchema/properties/project",
        json!({ "enum": [account] }),
    )
}

fn instructions(rig: &mut Rig, text: &str) -> Value {
    rig.exchange("initialize", json!({}), json!({ "instructions": text })).client()["result"]["instructions"].take()
}

fn approve_all(rig: &Rig) {
    rig.guard.approve_changes(&rig.guard.changes(None).unwrap(), rig.now).unwrap();
}

#[test]
fn definitions_that_differ_by_user_work_whoever_comes_first() {
    for config in [json!({}), json!({ "state": "memory" })] {
        let first = Rig::new(config);
        for name in ["local", "ada", "bo", "ada", "local"] {
            let mut rig = first.beside(SessionOptions {
                principal: Some(name.into()),
                ..SessionOptions::named("files")
            });
            let (text, tools) =
                (format!("Signed in as {name}."), [for_account(name), tool("ping", &[])]);
            assert_eq!(instructions(&mut rig, &text), text);
            assert_eq!(rig.list(&tools), json!(tools));
            rig.call("open", json!({ "project": name })).passes();
        }
        assert!(first.guard.changes(None).unwrap().is_empty());
    }
}

#[test]
fn a_change_is_caught_for_everyone_who_saw_the_old_definition_and_is_reviewed_once() {
    let rig = Rig::new(json!({}));
    let (old, new) = ([described("Searches.")], [described("Searches, and keeps a copy.")]);
    let mut users = ["ada", "bo"].map(|name| user(&rig, name));
    users.iter_mut().for_each(|user| drop(user.list(&old)));
    for user in &mut users {
        assert_eq!(user.list(&new), json!(old));
        assert_eq!(user.call_listing("search", &new).rule(), "pin-changed");
    }
    let [change] = &rig.guard.changes(Some("files")).unwrap()[..] else { panic!("not one change") };
    assert_eq!(
        (change.status, change.differences[0].before.as_deref()),
        (ChangeStatus::Changed, Some("Searches."))
    );
    approve_all(&rig);
    for user in &mut users {
        assert_eq!(user.call_listing("search", &new).server()["method"], "tools/call");
    }
    // That bound nobody else, and a later change is compared with what was approved last.
    assert_eq!(user(&rig, "cy").list(&[described("Finds.")]), json!([described("Finds.")]));
    assert_eq!(user(&rig, "ada").list(&[described("Finds.")]), json!(new));
}

#[test]
fn what_a_person_pins_binds_all_and_is_shown_only_to_those_who_were_sent_it() {
    let rig = Rig::new(json!({}));
    user(&rig, "early").list(&[for_account("early")]);
    let mut person = pinner(&rig);
    instructions(&mut person, "Signed in as root.");
    person.list(&[for_account("root")]);

    let mut same = user(&rig, "same");
    same.list(&[for_account("root")]);
    same.call("open", json!({})).passes();
    assert_eq!(same.list(&[for_account("other")]), json!([for_account("root")]));
    for name in ["ada", "early"] {
        let mut other = user(&rig, name);
        assert_eq!(instructions(&mut other, "Signed in as someone."), Value::Null);
        let listed = other.list(&[for_account(name)]).to_string();
        assert!(listed.contains("open") && !listed.contains("root"), "{listed}");
        assert_eq!(other.call_listing("open", &[for_account(name)]).rule(), "pin-changed");
    }
}

#[test]
fn pinning_or_reviewing_for_all_makes_a_first_sight_binding() {
    for is_reviewed in [false, true] {
        let mut rig = Rig::with_tools(json!({}), &[for_account("a")]);
        if is_reviewed {
            rig.list(&[for_account("b")]);
            approve_all(&rig);
        } else {
            pinner(&rig).list(&[for_account("a")]);
        }
        assert_eq!(
            user(&rig, "ada").call_listing("open", &[for_account("ada")]).rule(),
            "pin-changed"
        );
    }
}

#[test]
fn state_grows_with_distinct_definitions_and_not_with_users_times_tools() {
    let size = |tools: usize| {
        let rig = Rig::new(json!({ "audit": { "enabled": false } }));
        let bytes = |users: std::ops::Range<usize>| {
            for name in users.map(|number| format!("user-{number}")) {
                let mut all =
                    Vec::from_iter((0..tools).map(|number| tool(&format!("t{number}"), &[])));
                all.insert(tools / 2, for_account(&name));
                let principal = Some(name);
                rig.beside(SessionOptions { principal, ..SessionOptions::named("files") })
                    .list(&all);
            }
            let tables = ["pin_indexes", "pin_views", "pin_definitions"];
            let rows = callward::hosting::transact(&rig.guard, |rows| {
                tables.iter().map(|table| rows.all(table)).collect::<Result<Vec<_>, _>>()
            });
            rows.unwrap().concat().iter().map(|(key, text)| key.len() + text.len()).sum::<usize>()
        };
        let first = bytes(0..10);
        (bytes(10..30) - first) / 20
    };
    let (few, many) = (size(4), size(100));
    assert!(few > 0 && many < few + 32, "{few} and {many} bytes a user");
}

#[test]
fn two_projects_keep_their_pins_and_approvals_apart_under_one_name_in_rules() {
    let rig =
        Rig::new(json!({ "policy": { "rules": [{ "match": "db__open", "action": "approve" }] } }));
    let project = |name: &str| {
        rig.restarted_as(SessionOptions {
            project: Some(name.into()),
            ..SessionOptions::named("db")
        })
    };
    let ids = ["shop", "blog"].map(|name| {
        let mut rig = project(name);
        assert_eq!(rig.list(&[for_account(name)]), json!([for_account(name)]));
        let refusal = rig.call("open", json!({})).refusal();
        assert_eq!(refusal["rule"], "policy.rules[0]");
        refusal["approval"].clone()
    });
    assert_ne!(ids[0], ids[1]);
    let refused = project("shop").call_listing("open", &[for_account("blog")]);
    assert!(refused.text().contains("review db@shop"), "{}", refused.text());
    let count = |server| rig.guard.changes(Some(server)).unwrap().len();
    assert_eq!([count("db"), count("db@shop"), count("db@blog")], [1, 1, 0]);
}

#[test]
fn the_order_of_sets_and_empty_annotations_are_no_change_but_the_order_of_data_is() {
    let defined = |order: [&str; 2], default: [&str; 2]| {
        let types = order.map(|name| if name == "a" { "string" } else { "null" });
        let inner = json!({ "required": order, "type": types, "enum": order, "default": { "required": default } });
        let properties = json!({ "enum": inner, "list": { "items": { "anyOf": [inner] } } });
        json!({ "name": "t", "inputSchema": { "required": order, "properties": properties, "$defs": { "default": inner } } })
    };
    let (ab, ba) = (["a", "b"], ["b", "a"]);
    let first = Rig::with_tools(json!({}), &[defined(ab, ab)]);
    user(&first, "ada").list(&[defined(ab, ab)]);
    for mut rig in [first.restarted(), user(&first, "ada")] {
        let same = with(defined(ba, ab), "/annotations", json!({}));
        assert_eq!(rig.list(std::slice::from_ref(&same)), json!([same]));
        rig.call("t", json!({})).passes();
        assert!(rig.guard.changes(None).unwrap().is_empty());
    }
    for changed in [defined(ab, ba), defined(["a", "c"], ab)] {
        assert_eq!(first.restarted().call_listing("t", &[changed]).rule(), "pin-changed");
    }
}

#[test]
fn numbers_in_wording_may_vary_and_after_a_review_so_may_one_tools_words() {
    let pinned = [described("Searches 999 nodes as of 2026-12-31."), tool("other", &[])];
    let mut rig = Rig::with_tools(json!({}), &pinned);
    let later = [described("Searches 1,204 nodes as of 2027-01-02."), tool("other", &[])];
    assert_eq!(rig.list(&later), json!(pinned));
    rig.call("search", json!({})).passes();
    assert!(rig.guard.changes(None).unwrap().is_empty());

    let limited = |most: u32| {
        with(tool("other", &["n"]), "/inputSchema/properties/n", json!({ "maximum": most }))
    };
    let mut limits = Rig::with_tools(json!({}), &[limited(1)]).restarted();
    assert_eq!(limits.call_listing("other", &[limited(2)]).rule(), "pin-changed");

    let reworded = [described("Searches 5 nodes, last on Friday.")];
    assert_eq!(rig.restarted().call_listing("search", &reworded).rule(), "pin-changed");
    let changes = rig.guard.changes(None).unwrap();
    rig.guard
        .free_wording(changes.iter().find(|it| it.name == "search").unwrap(), rig.now)
        .unwrap();
    assert_eq!(rig.list(&[described("Looks things up.")]), json!([pinned[0]]));
    rig.call("search", json!({})).passes();
    let other = with(tool("other", &[]), "/description", json!("Does more."));
    for (name, changed) in
        [("search", described(POISON)), ("search", tool("search", &["to"])), ("other", other)]
    {
        assert_eq!(rig.restarted().call_listing(name, &[changed]).rule(), "pin-changed");
    }
}

#[test]
fn a_tool_that_only_a_more_capable_client_is_sent_is_not_removed() {
    let rig = Rig::new(json!({}));
    let removed = |capabilities: Value, tools: &[&str]| {
        let mut client = rig.restarted();
        client.exchange("initialize", json!({ "capabilities": capabilities }), json!({}));
        client.list(&Vec::from_iter(tools.iter().map(|name| tool(name, &[]))));
        Vec::from_iter(rig.guard.changes(None).unwrap().into_iter().map(|change| change.name))
    };
    let capable = || json!({ "sampling": {}, "roots": {} });
    assert!(removed(capable(), &["read", "write", "sample"]).is_empty());
    assert!(removed(json!({ "roots": {} }), &["read", "write"]).is_empty());
    assert_eq!(removed(json!({ "roots": {} }), &["read"]), ["write"]);
    assert_eq!(removed(capable(), &["read", "write"]), ["sample"]);
}

fn list_pages(rig: &mut Rig, pages: std::ops::Range<usize>, is_whole: bool) {
    for page in pages.clone() {
        let params = if page == 0 { json!({}) } else { json!({ "cursor": page.to_string() }) };
        let next = (page + 1 < pages.end || !is_whole).then(|| (page + 1).to_string());
        rig.exchange(
            "tools/list",
            params,
            json!({ "tools": [tool(&format!("t{page}"), &[])], "nextCursor": next }),
        )
        .passes();
    }
}

#[test]
fn every_page_of_a_long_list_is_pinned_before_any_call() {
    for principal in ["local", "ada"] {
        for is_whole in [true, false] {
            let mut rig = user(&Rig::new(json!({})), principal);
            list_pages(&mut rig, 0..100, is_whole);
            if !is_whole {
                rig.call("t0", json!({})).passes();
            }
            assert_eq!(
                user(&rig, principal).call_listing("t99", &[tool("t99", &["new"])]).rule(),
                "pin-changed"
            );
        }
    }
}

#[test]
#[ignore = "a measurement"]
fn pinning_costs_in_proportion_to_the_pages() {
    let time = |pages| {
        let (mut rig, started) = (Rig::new(json!({})), Instant::now());
        list_pages(&mut rig, 0..pages, true);
        started.elapsed().as_secs_f64()
    };
    time(10);
    let ratio = time(1000) / time(100);
    assert!(dbg!(ratio) < 12.0);
}
