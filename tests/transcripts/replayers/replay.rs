//! Hosts the Rust library for the transcripts. `player/embedded.py` has the protocol.

use std::error::Error;
use std::io::{self, BufRead, Write};
use std::time::{Duration, SystemTime};

use callward::config::Hook;
use callward::{Answer, Body, Config, Guard, SessionOptions, Side, Step};

fn main() -> Result<(), Box<dyn Error>> {
    let (mut guard, mut session, mut host_approves) = (None, None, false);
    for line in io::stdin().lock().split(b'\n') {
        let (line, now) = (line?, SystemTime::now());
        let (verb, rest) = first_word(&line)?;
        let mut step = Step::default();
        match (verb, &guard, &mut session) {
            ("approver", ..) => host_approves = true,
            ("guard", ..) => {
                guard = Some(Guard::new(Config::parse("config", str::from_utf8(rest)?)?)?)
            }
            ("hook", Some(guard), _) => {
                guard.add_hook(Hook::parse("hook", str::from_utf8(rest)?)?)?;
            }
            ("tool", Some(guard), _) => {
                guard.add_tool(str::from_utf8(rest)?, Duration::from_secs(60))?;
            }
            ("session", Some(guard), _) => {
                let (server, principal) = first_word(rest)?;
                let principal = Some(str::from_utf8(principal)?.into());
                let options =
                    SessionOptions { principal, host_approves, ..SessionOptions::named(server) };
                session = Some(guard.session(options)?);
            }
            ("client", _, Some(session)) => step = session.inspect(Side::Client, rest, now),
            ("server", _, Some(session)) => step = session.inspect(Side::Server, rest, now),
            ("resume", _, Some(session)) => {
                let (ticket, answer) = first_word(rest)?;
                step = session.resume(ticket.parse()?, Answer::from_json(answer), now);
            }
            ("expire", _, Some(session)) => step = session.expire(now),
            ("close", _, Some(session)) => step = session.close(now),
            _ => return Err(format!("unexpected `{verb}`").into()),
        }
        report(step, rest)?;
    }
    Ok(())
}

fn first_word(line: &[u8]) -> Result<(&str, &[u8]), Box<dyn Error>> {
    let space = line.iter().position(|byte| *byte == b' ').ok_or("a space is missing")?;
    Ok((str::from_utf8(&line[..space])?, &line[space + 1..]))
}

fn report(step: Step, inspected: &[u8]) -> Result<(), Box<dyn Error>> {
    let mut out = io::stdout().lock();
    for outgoing in &step.send {
        let message = match &outgoing.body {
            Body::Original => inspected,
            Body::Text(text) => text.as_bytes(),
        };
        out.write_all(&[outgoing.to.as_str().as_bytes(), b" ", message, b"\n"].concat())?;
    }
    for ask in step.asks {
        let (role, index) = (ask.responder.as_str(), ask.responder.index());
        writeln!(out, "ask {} {role} {index} {}", ask.ticket, ask.question)?;
    }
    step.withdrawn.iter().try_for_each(|ticket| writeln!(out, "withdrawn {ticket}"))?;
    step.events.iter().try_for_each(|event| writeln!(out, "log {}", event.message))?;
    Ok(writeln!(out, "done {}", step.verdict.as_str())?)
}
