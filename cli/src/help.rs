//! The examples at the end of each command's help.

use std::fmt::Write;

use crate::terminal::{BOLD, DIM};

/// What each does, and its arguments. The first argument says under which command it is shown.
const EXAMPLES: &[(&str, &str)] = &[
    ("Guard one server", "run -- npx -y @modelcontextprotocol/server-filesystem ~/work"),
    ("Guard a remote one", "run --url https://example.com/mcp --bearer-env TOKEN"),
    ("Offer all of a config's servers as one", "run --config callward.json"),
    ("Open the admin page for this machine", "serve"),
    ("Serve a team", "serve --config team.json --listen 0.0.0.0:8443"),
    ("See what would change in every client's config", "wrap --dry-run"),
    ("Guard one project's servers", "wrap .mcp.json --yes"),
    ("Leave coding agents' own tools unguarded", "wrap --servers-only"),
    ("Am I protected?", "status"),
    ("Check the call that is on standard input", "hook --client claude-code"),
    ("Put every client's config back", "unwrap"),
    ("Log in to one of the config's servers", "login tracker"),
    ("On a machine without a browser", "login --url https://example.com/mcp --no-browser"),
    ("Forget that login", "logout tracker"),
    ("Record what the config's servers offer now", "pin --config callward.json"),
    ("Fail a build if any definition differs", "pin --check --config callward.json"),
    ("Go through everything that awaits review", "review"),
    ("Approve the new version of one tool", "review files write_file --yes"),
    ("Watch for calls that need you", "approve"),
    ("Allow the call that a refusal named", "approve 3fa9c2d1"),
    ("Say no to it", "deny 3fa9c2d1"),
    ("What was refused today", "audit --since 1d --outcome refused"),
    ("Follow one server", "audit --follow --server files"),
    ("Check that nothing was edited", "audit verify"),
    ("Explain the event that a refusal named", "why 5be07c41aa-12"),
    ("Stop a false alarm, for that text alone", "allow 5be07c41aa-12"),
    ("A policy for what the last week needed", "learn --since 7d"),
    ("Look through a folder", "scan ./docs"),
    ("Print a file with its secrets masked", "scan --redact .env"),
    ("Start a client's servers and check what they list", "scan --config .mcp.json"),
    ("Repair the files that an agent wrote placeholders into", "restore"),
    ("List the rules", "rules"),
    ("Test a file of your own rules", "rules test company.json"),
    ("Write your own config", "init"),
    ("Validate a config", "check --config callward.json"),
    ("Ask what the policy does with a call", "check --call files__write_file"),
    ("Take over from MCP Guardian", "import --config config.yml"),
    ("Move this machine's state to Redis", "state move --to redis://localhost"),
    ("See each guard at work", "demo"),
    ("Print the script; `eval` its output in your start-up file", "completions bash"),
];
const FIRST_STEPS: &[(&str, &str)] = &[
    ("See each guard at work", "demo"),
    ("Guard your coding agents, editors and desktop clients", "wrap"),
    ("Check that all is guarded", "status"),
    ("See what has happened since", "audit"),
];

pub fn with_examples(command: clap::Command) -> clap::Command {
    command.after_help(text(FIRST_STEPS.iter())).mut_subcommands(|command| {
        let is_its = |(_, line): &&(&str, &str)| line.split(' ').next() == Some(command.get_name());
        let text = text(EXAMPLES.iter().filter(is_its));
        command.after_help(text)
    })
}

fn text<'e>(examples: impl Iterator<Item = &'e (&'e str, &'e str)>) -> String {
    examples.fold(format!("{BOLD}Examples:{BOLD:#}"), |mut text, (what, arguments)| {
        let _ = write!(text, "\n  {DIM}# {what}{DIM:#}\n  callward {arguments}");
        text
    })
}
