//! A real `redis-server` on a loopback port, and a relay in front of it that counts and misbehaves.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use redis::FromRedisValue;
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Server {
    pub port: u16,
    folder: TempDir,
    options: Vec<String>,
    child: Option<Child>,
}

fn program() -> String {
    std::env::var("REDIS_SERVER").unwrap_or("redis-server".into())
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(20), "it did not come about");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Server {
    /// Nothing where there is no Redis to test with. Windows has none.
    pub fn start(options: &[&str]) -> Option<Self> {
        if Command::new(program()).arg("--version").output().is_err() {
            assert!(cfg!(windows) || std::env::var_os("CI").is_none(), "CI needs redis-server");
            // Past the test harness, which hides what a passing test prints.
            let _ = writeln!(std::io::stderr(), "skipped: redis-server is not installed");
            return None;
        }
        let options = options.iter().map(|option| option.to_string()).collect();
        let mut server =
            Self { port: 0, folder: tempfile::tempdir().unwrap(), options, child: None };
        // Another test may take the port first.
        eventually(|| {
            server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            server.launch()
        });
        Some(server)
    }

    fn launch(&mut self) -> bool {
        let log = self.folder.path().join("log");
        let _ = std::fs::remove_file(&log);
        let mut command = Command::new(program());
        command.args(["--bind", "127.0.0.1", "--save", "", "--logfile", "log", "--port"]);
        command.arg(self.port.to_string()).args(&self.options).current_dir(self.folder.path());
        let child = self.child.insert(command.stdout(Stdio::null()).spawn().unwrap());
        let is_ready = || std::fs::read_to_string(&log).is_ok_and(|log| log.contains("to accept"));
        eventually(|| is_ready() || child.try_wait().unwrap().is_some());
        is_ready()
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            child.wait().unwrap();
        }
    }

    pub fn restart(&mut self) {
        self.kill();
        eventually(|| self.launch());
    }

    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let client = redis::Client::open(("127.0.0.1", self.port)).unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut client.get_connection().unwrap()).unwrap()
    }

    /// All that it was ever sent to keep, when started with [`DURABLE`].
    pub fn journal(&self) -> String {
        let files = std::fs::read_dir(self.folder.path().join("appendonlydir")).unwrap();
        let bytes = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap());
        String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into()
    }
}

pub const DURABLE: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `config`, with its state behind this port and a timeout that a busy machine keeps.
pub fn on_port(port: u16, mut config: Value) -> Value {
    config["state"] = json!(format!("redis://127.0.0.1:{port}"));
    if config["redis"]["timeoutMs"].is_null() {
        config["redis"]["timeoutMs"] = json!(20_000);
    }
    config
}

#[derive(Default)]
pub struct Relay {
    pub port: u16,
    /// How often a client has spoken, after connecting or after a reply.
    pub round_trips: AtomicUsize,
    /// Ends the connection in place of the next reply.
    pub loses_reply: AtomicBool,
    /// Holds back what clients send.
    pub stalls: AtomicBool,
}

impl Relay {
    pub fn to(server: &Server) -> Arc<Self> {
        let (listener, to) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
        let relay =
            Arc::new(Self { port: listener.local_addr().unwrap().port(), ..Self::default() });
        let shared = relay.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", to)) else { continue };
                let is_waiting = Arc::new(AtomicBool::new(false));
                for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)]
                {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (relay, is_waiting) = (shared.clone(), is_waiting.clone());
                    std::thread::spawn(move || relay.pump(from, to, is_request, &is_waiting));
                }
            }
        });
        relay
    }

    fn pump(
        &self,
        mut from: TcpStream,
        mut to: TcpStream,
        is_request: bool,
        is_waiting: &AtomicBool,
    ) {
        to.set_nodelay(true).unwrap();
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !is_waiting.swap(is_request, SeqCst) && is_request {
                self.round_trips.fetch_add(1, SeqCst);
            }
            eventually(|| !(is_request && self.stalls.load(SeqCst)));
            let is_lost = !is_request && self.loses_reply.swap(false, SeqCst);
            if is_lost || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    }

    pub fn count(&self, work: impl FnOnce()) -> usize {
        let before = self.round_trips.load(SeqCst);
        work();
        self.round_trips.load(SeqCst) - before
    }
}
