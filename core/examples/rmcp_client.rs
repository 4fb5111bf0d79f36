//! Starts a server, guards the connection to it, and calls one tool.
//!
//! ```sh
//! cargo run --example rmcp_client --features rmcp -- read_text_file '{"path": "/tmp/.env"}' \
//!     npx -y @modelcontextprotocol/server-filesystem /tmp
//! ```

use std::process::Stdio;

use callward::{Config, Guard, Refused, SessionOptions, Wrap, name_from_command};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let given: Vec<String> = std::env::args().skip(1).collect();
    let [tool, arguments, program, rest @ ..] = &given[..] else {
        return Err("usage: rmcp_client TOOL ARGUMENTS COMMAND…".into());
    };
    let mut command = tokio::process::Command::new(program);
    command.args(rest).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.kill_on_drop(true).spawn()?;
    let transport = server.stdout.take().zip(server.stdin.take()).ok_or("it has no pipes")?;

    let guard = Guard::new(Config::discover(None)?)?;
    let options = SessionOptions::named(name_from_command(&given[2..]));
    let client = ().serve(guard.wrap(transport, options)?).await?;

    let call =
        CallToolRequestParams::new(tool.clone()).with_arguments(serde_json::from_str(arguments)?);
    let result = client.call_tool(call).await?;
    if let Some(refused) = Refused::from_result(&result) {
        println!("refused by {}", refused.rule);
    }
    for text in result.content.iter().filter_map(|block| block.as_text()) {
        println!("{}", text.text);
    }
    client.cancel().await?;
    Ok(())
}
