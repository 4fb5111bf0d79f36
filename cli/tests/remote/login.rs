//! OAuth, against an authorization server that checks PKCE and takes each refresh token once.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::client::{Client, Home, assert_error, secret};
use crate::server::{Reply, Request, Server};

#[derive(Default)]
struct Grant {
    /// The query of the authorization page.
    asked: HashMap<String, String>,
    access: String,
    refresh: String,
    refreshes: usize,
    is_down: bool,
    /// What differs from the usual in the authorization server's metadata.
    metadata: serde_json::Map<String, Value>,
}

struct World {
    home: Home,
    server: Server,
    authority: Server,
    grant: Arc<Mutex<Grant>>,
}

fn origin(request: &Request) -> String {
    format!("http://{}", request.header("host"))
}

fn authority(grant: &mut Grant, request: &Request, reply: Reply) {
    let (origin, form) =
        (origin(request), oauth2::url::form_urlencoded::parse(request.text.as_bytes()));
    let form: HashMap<_, _> = form.into_owned().collect();
    match &*request.path {
        _ if grant.is_down => reply.body(503, "", ""),
        "/.well-known/oauth-authorization-server" => {
 let mut metadata = json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "revocation_endpoint": format!("{origin}/revoke"),
            "code_challenge_methods_supported": ["S256"],
        });
 metadata.as_object_mut().unwrap().extend(grant.metadata.clone());
 reply.json(200, metadata);
}
        "/register" => reply.json(201, json!({
            "client_id": "one", "client_secret": "two", "redirect_uris": request.json["redirect_uris"],
        })),
        "/revoke" if form["token"] == grant.refresh => reply.body(200, "", ""),
        "/token" => {
            let is_valid = match &*form["grant_type"] {
                "refresh_token" => {
                    grant.refreshes += 1;
                    std::thread::sleep(Duration::from_millis(100));
                    form["refresh_token"] == grant.refresh
                }
                _ => URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])) == grant.asked["code_challenge"],
            };
            let is_client = request.header("authorization") == "Basic b25lOnR3bw==";
            if !is_valid || !is_client || form["resource"] != grant.asked["resource"] {
                return reply.json(400, json!({ "error": "invalid_grant" }));
            }
            (grant.access, grant.refresh) = (secret(), secret());
            reply.json(200, json!({
                "token_type": "Bearer", "expires_in": 3600,
                "access_token": grant.access, "refresh_token": grant.refresh,
            }));
        }
        _ => reply.body(404, "", ""),
    }
}

impl World {
    fn new() -> Self {
        let grant = Arc::<Mutex<Grant>>::default();
        let shared = grant.clone();
        let authority =
            Server::start(move |request, reply| authority(&mut shared.lock(), request, reply));
        let (shared, issuer) = (grant.clone(), authority.origin.clone());
        let server = Server::start(move |request, reply| {
            let (origin, token) = (origin(request), shared.lock().access.clone());
            let challenge = |rest: &str| format!("www-authenticate: Bearer {rest}\r\n");
            if request.path.starts_with("/.well-known/oauth-protected-resource") {
                reply.json(200, json!({ "resource": origin, "authorization_servers": [issuer] }));
            } else if request.header("authorization") != format!("Bearer {token}") {
                let metadata = format!("{origin}/.well-known/oauth-protected-resource");
                let challenge =
                    challenge(&format!(r#"resource_metadata="{metadata}", scope="read""#));
                reply.body(401, &challenge, "");
            } else if request.what() == "write" {
                reply.body(
                    403,
                    &challenge(r#"error="insufficient_scope", scope="write $(x)""#),
                    "",
                );
            } else {
                reply.json(200, request.result(json!({ "said": format!("you are {token}") })));
            }
        });
        let home = Home::with(json!({ "servers": { "far": { "url": server.url } } }));
        Self { home, server, authority, grant }
    }

    /// Plays the person and the browser, who come back with `answer`.
    fn log_in_with(&self, arguments: &[&str], answer: &str) -> Output {
        let mut command = self.home.command(&["login", "--no-browser"]);
        let mut login =
            command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(login.stdout.take().unwrap()).lines().map(Result::unwrap);
        if let Some(page) = lines.find(|line| line.contains("/authorize?")) {
            let asked: HashMap<_, _> =
                Url::parse(&page).unwrap().query_pairs().into_owned().collect();
            self.grant.lock().asked = asked.clone();
            let back = Url::parse(&asked["redirect_uri"]).unwrap();
            let _unused = TcpStream::connect(back.authority()).unwrap();
            for (state, status) in [("forged", "404"), (&asked["state"], "200")] {
                let mut stream = TcpStream::connect(back.authority()).unwrap();
                write!(stream, "GET {}?{answer}&state={state} HTTP/1.1\r\n\r\n", back.path())
                    .unwrap();
                assert!(std::io::read_to_string(stream).unwrap().contains(status));
            }
        }
        login.wait_with_output().unwrap()
    }

    fn log_in(&self, arguments: &[&str]) {
        let output = self.log_in_with(arguments, "code=c");
        assert!(output.status.success(), "{output:?}");
    }

    fn connect(&self) -> Client {
        Client::start(&mut self.home.command(&["run", "--name", "far"]))
    }

    fn file(&self) -> Option<PathBuf> {
        let files = std::fs::read_dir(self.home.0.path().join("state/logins")).ok()?;
        files.map(|file| file.unwrap().path()).find(|path| path.extension().unwrap() == "json")
    }

    fn edit_file(&self, edit: impl FnOnce(&mut Value)) {
        let mut login =
            serde_json::from_slice(&std::fs::read(self.file().unwrap()).unwrap()).unwrap();
        edit(&mut login);
        std::fs::write(self.file().unwrap(), login.to_string()).unwrap();
    }
}

#[track_caller]
fn assert_let_in(answer: Value) {
    let said = answer["result"]["said"].as_str().unwrap_or_default();
    assert!(said.starts_with("you are [REDACTED:"), "{answer}");
}

fn ping(client: &mut Client) -> Value {
    client.ask("ping", json!({}))
}

#[test]
fn a_login_and_a_logout_reach_a_running_guard() {
    let world = World::new();
    let mut client = world.home.connect(&world.server.url);
    assert_error(
        &ping(&mut client),
        &format!("`callward login --url {} --config", world.server.url),
    );
    world.log_in(&["--url", &world.server.url]);
    assert_eq!(world.grant.lock().asked["scope"], "read");
    assert_let_in(ping(&mut client));
    #[cfg(unix)]
    for path in world.file().unwrap().ancestors().take(3) {
        let mode = std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap());
        assert_eq!(mode & 0o077, 0, "{path:?}");
    }
    let output = world.home.command(&["logout", "far"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("is revoked"), "{output:?}");
    assert_eq!(world.file(), None);
    assert_error(&ping(&mut client), "callward login");
    client.end();
}

#[test]
fn tokens_go_only_to_the_url_of_their_login() {
    let world = World::new();
    world.log_in(&["far"]);
    let key = secret();
    let answer = ping(&mut world.home.connect(&format!("{}/{key}", world.server.url)));
    assert_error(&answer, "callward login --url");
    assert!(!answer.to_string().contains(&key));
    assert!(world.server.all().iter().all(|request| request.header("authorization").is_empty()));
}

#[test]
fn processes_that_share_a_login_refresh_it_once() {
    let world = World::new();
    world.log_in(&["far"]);
    let mut clients = [world.connect(), world.connect(), world.connect()];
    let ends: [&dyn Fn(); 2] = [&|| world.grant.lock().access = secret(), &|| {
        world.edit_file(|login| login["credentials"]["token_received_at"] = 1.into())
    }];
    for (round, end_token) in ends.into_iter().enumerate() {
        end_token();
        for client in &mut clients {
            (1..3).for_each(|id| client.send(json!({ "id": id, "method": "ping" })));
        }
        for client in &mut clients {
            (1..3).for_each(|id| assert_let_in(client.answer(id)));
        }
        assert_eq!(world.grant.lock().refreshes, round + 1);
    }
}

#[test]
fn a_login_outlives_an_outage_but_not_its_revocation() {
    let world = World::new();
    world.log_in(&["far"]);
    let mut client = world.connect();
    world.grant.lock().access = secret();
    world.grant.lock().is_down = true;
    assert_error(&ping(&mut client), "could not be refreshed");
    world.grant.lock().is_down = false;
    assert_let_in(ping(&mut client));
    world.grant.lock().access = secret();
    world.grant.lock().refresh = secret();
    assert_error(&ping(&mut client), "`callward login far --config");
    assert_eq!(world.file(), None);
    client.end();
}

#[test]
fn a_missing_scope_is_named_and_added_to_the_others() {
    let world = World::new();
    world.log_in(&["far", "--client-id", "one", "--client-secret", "two"]);
    assert!(world.authority.all().iter().all(|request| request.path != "/register"));
    assert_error(&world.connect().ask("write", json!({})), " --scope=write`");
    world.log_in(&["far", "--scope=write"]);
    assert_eq!(world.grant.lock().asked["scope"], "write read");
}

#[test]
fn a_refused_or_mixed_up_login_keeps_nothing() {
    let world = World::new();
    for (answer, wanted) in
        [("error=access_denied", "access_denied"), ("code=c&iss=x:other", "issuer")]
    {
        let output = world.log_in_with(&["far"], answer);
        assert!(String::from_utf8_lossy(&output.stderr).contains(wanted), "{output:?}");
        assert!(!output.status.success() && world.file().is_none());
    }
}

#[test]
fn a_file_of_another_version_is_left_alone() {
    let world = World::new();
    world.log_in(&["far"]);
    world.edit_file(|login| login["version"] = 2.into());
    assert_error(&ping(&mut world.connect()), "format version 2");
    assert!(world.file().is_some());
}

#[test]
fn a_login_follows_what_the_authorization_server_says_of_itself() {
    let world = World::new();
    let set = |key: &str, value| world.grant.lock().metadata.insert(key.into(), value);
    let fails_for = |arguments: &[&str], cause| {
        String::from_utf8_lossy(&world.log_in_with(arguments, "code=c").stderr).contains(cause)
    };
    set("scopes_supported", json!(["write", "offline_access"]));
    set("authorization_endpoint", json!("https://pages.example/authorize"));
    world.log_in(&["far", "--scope=write"]);
    assert_eq!(world.grant.lock().asked["scope"], "write offline_access");

    set("authorization_response_iss_parameter_supported", json!(true));
    set("client_id_metadata_document_supported", json!(true));
    let document = "https://client.example/callward.json";
    assert!(fails_for(&["far", "--client-metadata-url", document], "issuer"));
    assert_eq!(world.grant.lock().asked["client_id"], document);
    set("code_challenge_methods_supported", Value::Null);
    assert!(fails_for(&["far"], "PKCE"));
}
