//! Remote servers among the config's `servers`.

use serde_json::json;

use crate::client::{Client, Home, modern};
use crate::server::Server;

#[test]
fn the_gateway_reaches_a_server_of_each_era_for_a_client_of_each() {
    for is_modern in [false, true] {
        let old = Server::start(|request, reply| match request.what() {
            "server/discover" => reply.body(400, "", "Not initialized"),
            _ => reply.answer_plainly(request),
        });
        let new = Server::start(|request, reply| match request.header("mcp-method") {
            "" => reply.body(400, "", "No method"),
            "server/discover" => {
                let offer =
                    json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } });
                reply.json(200, request.result(offer));
            }
            _ => reply.answer_plainly(request),
        });
        let home = Home::with(
            json!({ "servers": { "old": { "url": old.url }, "new": { "url": new.url } } }),
        );
        let client = Client::start(&mut home.command(&["run"]));
        let mut client = if is_modern { client } else { client.shake_hands() };
        for name in ["old__work", "new__work"] {
            let call = json!({ "name": name, "arguments": { "region": "north" } });
            let answer = client.ask("tools/call", if is_modern { modern(call) } else { call });
            assert_eq!(answer["result"]["content"], json!([]), "{answer}");
        }
        client.end();
        let mirrored = |server: &Server| {
            let call = server.wait_for("tools/call", 1);
            ["mcp-name", "mcp-param-region"].map(|name| call.header(name).to_owned())
        };
        assert_eq!([mirrored(&old), mirrored(&new)], [["", ""], ["work", "north"]]);
    }
}
