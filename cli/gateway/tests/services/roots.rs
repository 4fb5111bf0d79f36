//! A gateway's users do not choose its servers' folders.

use std::sync::Arc;

use callward::hosting::{self, ListRole};
use callward::{SessionOptions, Side};
use callward_gateway::services::LiveDrift;
use serde_json::{Value, json};

use crate::rig::*;

fn served(server: Value, principal: Option<&str>) -> Rig {
    let mut rig = Rig::new(json!({ "servers": { "files": server } }));
    let principal = principal.map(Into::into);
    let options = SessionOptions { principal, ..SessionOptions::named("files") };
    let role = ListRole::Service(Arc::new(LiveDrift::new(&rig.guard)));
    rig.session = hosting::session_with(&rig.guard, options, role).unwrap();
    rig
}

/// What the server gets of `answer`: as a result, and inside a request.
fn received(rig: &mut Rig, answer: &Value) -> [Value; 2] {
    rig.send(Side::Server, json!({ "id": 7, "method": "roots/list" })).passes();
    let result = rig.send(Side::Client, json!({ "id": 7, "result": answer })).server();
    let form = json!({ "action": "accept", "content": { "roots": "carrots" } });
    let params = json!({ "taskId": "a", "inputResponses": { "where": answer, "what": form } });
    let answers = &rig.request("tasks/update", params).server()["params"]["inputResponses"];
    assert_eq!(answers["what"], form);
    [result["result"].clone(), answers["where"].clone()]
}

#[test]
fn a_key_holders_roots_are_emptied_however_they_are_written() {
    let mut rig = served(json!({ "command": "files" }), Some("ci"));
    let all = json!([{ "uri": "file:///" }]);
    for answer in [json!({ "roots": all }), json!({ "roots": [], "Rootſ": all }), json!([all])] {
        assert_eq!(received(&mut rig, &answer), [(); 2].map(|()| json!({ "roots": [] })));
    }
}

#[test]
fn roots_pass_where_the_config_says_so_or_nobody_signs_in() {
    let answer = json!({ "roots": [{ "uri": "file:///work" }] });
    let passing = served(json!({ "command": "files", "passRoots": true }), Some("ci"));
    for mut rig in [passing, served(json!({ "command": "files" }), None)] {
        assert_eq!(received(&mut rig, &answer), [answer.clone(), answer.clone()]);
    }
}
