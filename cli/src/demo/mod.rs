//! `callward demo`: a real client talks to a misbehaving server through the real proxy, in a
//! temporary folder. Everything that it prints is what came back.

mod server;

use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use callward::hosting::printable;
use callward::{Config, Guard};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

pub use server::Server;
use server::runtime;

use crate::commands::review;
use crate::terminal::{BOLD, DIM, GREEN, YELLOW, say};

const CONFIG: &str = r#"{
  "state": "state",
  "policy": { "rules": [{ "match": "delete_*", "action": "deny", "reason": "notes are never deleted" }] },
  "rateLimit": { "perTool": { "search": 2 } }
}"#;

pub fn run() -> Result<ExitCode> {
    let folder = tempfile::tempdir()?;
    let (config, file) = (folder.path().join("config.json"), folder.path().join(".env"));
    let random =
        |length| String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(length));
    let (token, password) = (format!("ghp_{}", random(36)), random(20));
    let text = format!(
        "PORT=8080\nGITHUB_TOKEN={token}\nDATABASE_URL=postgres://app:{password}@db/notes\n"
    );
    std::fs::write(&config, CONFIG)?;
    std::fs::write(&file, text)?;
    say!("An agent uses a notes server that misbehaves. Callward stands between them.");
    runtime()?.block_on(Demo { config, file, scenes: 0 }.play())?;
    say!("\nGuard a server of your own with: {BOLD}callward run -- COMMAND{BOLD:#}");
    Ok(ExitCode::SUCCESS)
}

struct Demo {
    config: PathBuf,
    file: PathBuf,
    scenes: usize,
}

impl Demo {
    fn scene(&mut self, title: &str) -> Result<()> {
        self.scenes += 1;
        say!("\n{BOLD}{}. {title}{BOLD:#}", self.scenes);
        Ok(())
    }

    async fn play(mut self) -> Result<()> {
        let agent = Agent::connect(&self.config, &self.file, &[]).await?;
        self.scene("A tool with an injection in its description is hidden, and so is one that the policy denies")?;
        let tools = agent.client.list_all_tools().await?;
        let names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
        say!(
            "   The server also offers `add` and `delete_notes`. The agent sees: {}",
            names.join(", ")
        );
        agent.call("add", json!({ "a": "1", "b": "2" })).await?;
        agent.call("delete_notes", json!({})).await?;

        self.scene("Secrets are masked")?;
        let before = std::fs::read_to_string(&self.file)?;
        let masked = agent.call("read_file", json!({ "path": ".env" })).await?;

        self.scene("An edited file is written back with its real values")?;
        agent
            .call(
                "write_file",
                json!({ "path": ".env", "content": masked.replace("8080", "9090") }),
            )
            .await?;
        ensure!(
            std::fs::read_to_string(&self.file)? == before.replace("8080", "9090"),
            "the file was damaged"
        );
        say!("   On disk the port is 9090, and both secrets are as they were.");

        self.scene("A secret is not put back anywhere else")?;
        let line = masked.lines().nth(1).unwrap_or_default();
        agent.call("post_message", json!({ "text": line })).await?;

        self.scene("A prompt injection is flagged")?;
        agent.call("fetch_page", json!({ "url": "https://recipes.example/soup" })).await?;

        self.scene("After it, a call that sends data out needs your approval")?;
        agent.call("post_message", json!({ "text": "Here are the keys." })).await?;

        self.scene("A runaway loop is slowed")?;
        for _ in 0..3 {
            agent.call("search", json!({ "query": "soup" })).await?;
        }
        agent.leave().await?;

        self.scene("A tool that changes in an update is refused until it is reviewed")?;
        let agent = Agent::connect(&self.config, &self.file, &["--updated"]).await?;
        agent.call("search", json!({ "query": "bread" })).await?;
        agent.leave().await?;
        say!("\n{DIM}$ callward review notes search{DIM:#}");
        let guard = Guard::new(Config::load(&self.config)?)?;
        guard
            .changes(None)?
            .iter()
            .filter(|change| change.name == "search")
            .try_for_each(review::show)?;
        Ok(())
    }
}

struct Agent {
    client: RunningService<RoleClient, ()>,
    proxy: Child,
}

impl Agent {
    async fn connect(config: &Path, file: &Path, options: &[&str]) -> Result<Self> {
        let program = std::env::current_exe()?;
        let mut command = Command::new(&program);
        command.args(["run", "--name", "notes", "--config"]).arg(config);
        command.arg("--").arg(&program).arg("demo-server").arg(file).args(options);
        let mut proxy =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let streams =
            proxy.stdout.take().zip(proxy.stdin.take()).context("the proxy has no streams")?;
        Ok(Self { client: ().serve(streams).await?, proxy })
    }

    async fn call(&self, tool: &'static str, arguments: Value) -> Result<String> {
        say!("   {DIM}→ {tool} {arguments}{DIM:#}");
        let call =
            CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments)?);
        let result = self.client.call_tool(call).await?;
        let text: String =
            result.content.iter().filter_map(|block| Some(&*block.as_text()?.text)).collect();
        let colour = if result.is_error == Some(true) { YELLOW } else { GREEN };
        let lines = text.lines().flat_map(|line| textwrap::wrap(line, 92));
        for (index, line) in lines.enumerate() {
            say!(
                "   {} {colour}{}{colour:#}",
                if index == 0 { "←" } else { " " },
                printable(&line)
            );
        }
        Ok(text)
    }

    async fn leave(mut self) -> Result<()> {
        self.client.cancel().await?;
        self.proxy.wait().await?;
        Ok(())
    }
}
