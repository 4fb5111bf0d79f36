//! The `callward` command. It moves bytes and talks to people; every decision is the core's.

mod admin;
mod agents;
mod clients;
mod commands;
mod demo;
mod diff;
mod drift;
mod gateway;
mod guardian;
mod help;
mod in_force;
mod listing;
mod log;
mod memory;
mod notify;
mod relay;
mod remote;
mod remote_hooks;
mod selection;
mod serve;
mod setup;
mod status;
mod telemetry;
mod terminal;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use setup::Setup;

/// Guards an AI agent's tool calls: masks secrets, flags prompt injection, and asks you before risky calls.
#[derive(Parser)]
#[command(name = "callward", version, arg_required_else_help = true)]
struct Arguments {
    #[command(flatten)]
    setup: Setup,
    /// [default: run]
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Run(commands::run::Run),
    Serve(commands::serve::Serve),
    /// Guard the MCP servers and built-in tools of your coding agents, editors and desktop clients
    Wrap(commands::wrap::Edit),
    /// Undo `wrap`: take Callward out of your clients' configs
    Unwrap(commands::wrap::Edit),
    Status(commands::status::Status),
    Hook(commands::hook::Hook),
    Login(commands::login::Login),
    Logout(commands::login::Logout),
    Pin(commands::pin::Pin),
    Review(commands::review::Review),
    Approve(commands::approve::Approve),
    Deny(commands::approve::Deny),
    Audit(commands::audit::Audit),
    Why(commands::why::Why),
    Allow(commands::allow::Allow),
    Learn(commands::learn::Learn),
    Scan(commands::scan::Scan),
    Restore(commands::restore::Restore),
    Rules(commands::rules::Rules),
    Init(commands::init::Init),
    Import(commands::import::Import),
    Check(commands::check::Check),
    State(commands::state::State),
    /// See what Callward does, on a built-in server that misbehaves
    Demo,
    /// Print the script that completes these commands in a shell
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    DemoServer(demo::Server),
}

fn main() -> ExitCode {
    memory::tune();
    let matches = help::with_examples(Arguments::command()).get_matches();
    let Arguments { setup, command } =
        Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());

    let outcome = match command.unwrap_or_else(|| Command::Run(Default::default())) {
        Command::Run(run) => run.run(&setup),
        Command::Serve(serve) => serve.run(&setup),
        Command::Wrap(edit) => edit.wrap(&setup),
        Command::Unwrap(edit) => edit.unwrap(&setup),
        Command::Status(status) => status.run(&setup),
        Command::Hook(hook) => hook.run(&setup),
        Command::Login(login) => login.run(&setup),
        Command::Logout(logout) => logout.run(&setup),
        Command::Pin(pin) => pin.run(&setup),
        Command::Review(review) => review.run(&setup),
        Command::Approve(approve) => approve.run(&setup),
        Command::Deny(deny) => deny.run(&setup),
        Command::Audit(audit) => audit.run(&setup),
        Command::Why(why) => why.run(&setup),
        Command::Allow(allow) => allow.run(&setup),
        Command::Learn(learn) => learn.run(&setup),
        Command::Scan(scan) => scan.run(&setup),
        Command::Restore(restore) => restore.run(&setup),
        Command::Rules(rules) => rules.run(&setup),
        Command::Init(init) => init.run(&setup),
        Command::Import(import) => import.run(&setup),
        Command::Check(check) => check.run(&setup),
        Command::State(state) => state.run(&setup),
        Command::Demo => demo::run(),
        Command::Completions { shell } => completions(shell),
        Command::DemoServer(server) => server.run(),
    };
    outcome.unwrap_or_else(|error| {
        let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        if kind != Some(std::io::ErrorKind::BrokenPipe) {
            terminal::complain(&format!("{error:#}"));
        }
        ExitCode::from(terminal::FAILED)
    })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "callward", &mut script);
    std::io::Write::write_all(&mut std::io::stdout(), &script)?;
    Ok(ExitCode::SUCCESS)
}
