//! The stages that note where addresses and names came from, and ask for a person before a call goes
//! to one that only the free text of a result has named.

use std::time::SystemTime;

use foldhash::HashMap;

use super::call::Call;
use super::context::Context;
use super::payload::Payload;
use super::reason::{Cause, MOST_SHOWN, Reason, Settles};
use super::refusal::Refusal;
use crate::config::Target as Called;
use crate::policy::answers;
use crate::policy::origins::{self, Conduct, Contents, Echoes, Notes, Sighting, Source, Target};
use crate::store::{CounterOps, Token};
use crate::{Error, glob};

/// With more targets than this, reading the journals costs less than searching them for each.
const MOST_DEFERRED: usize = 24;

/// Notes text that the user typed, so that no address or name in it is asked about.
pub(crate) fn trust_text(context: &Context, text: &str, now: SystemTime) -> Result<(), Error> {
    if !context.config().flow.untrusted_destination {
        return Ok(());
    }
    let store = &context.shared().store;
    let lines = Notes::of_user(text).lines(context.journals(), &Source::default(), now);
    store.update_counters(&CounterOps { lines: &lines, ..CounterOps::default() }, now).map(drop)
}

/// Where the result of `call` comes from.
pub(super) fn source(context: &Context, call: &Call) -> Source {
    let documents = &call.origin.documents;
    let named = documents.first().map(|it| it.label()).or(call.origin.link.as_deref());
    // The journals are to hold no more of a call than its audit record does.
    let named = named.filter(|_| context.config().audit.include_arguments);
    let mut document = named.map(|name| context.shown(name, 200)).unwrap_or_default();
    if named.is_some() && documents.len() > 1 {
        document += &format!(" or one of {} more", documents.len() - 1);
    }
    let tool = call.tool().map_or_else(|| context.shown(call.method(), 64), |it| it.shown.clone());
    Source { server: context.server().into(), tool, document }
}

/// The stage for results.
pub(super) fn note(context: &Context, now: SystemTime, call: &mut Call, payload: &dyn Payload) {
    let config = context.config();
    let is_result =
        payload.kind().is_answer() && (call.target().is_some() || call.tool().is_some());
    let Some(body) = payload.body().filter(|_| is_result && config.flow.untrusted_destination)
    else {
        return;
    };
    let is_document = call.origin.link.is_some()
        || call.origin.names_path
        || call.target() == Some(Called::Resource);
    let mut notes = Notes::of_result(body, &call.origin.echoes, is_document);
    for passage in &call.notes.passages {
        notes.add_flagged(passage);
    }
    if notes.is_empty() {
        return;
    }
    if !config.redaction.enabled {
        notes.mask_sentences(|sentence| context.masker(None).text(sentence).into_owned());
    }
    call.counters.append(notes.lines(context.journals(), &source(context, call), now));
    context.shared().recent_texts.keep(context.journals(), notes.into_text());
}

/// The stage for calls.
pub(super) fn check(
    context: &Context,
    now: SystemTime,
    call: &mut Call,
    payload: &dyn Payload,
) -> Result<Option<Reason>, Refusal> {
    let flow = &context.config().flow;
    let Some(arguments) = call.arguments(payload).filter(|_| flow.untrusted_destination) else {
        return Ok(None);
    };
    note_arguments(call, payload);
    let conduct = match call.tool() {
        Some(tool) if tool.reaches_outside() && !tool.is_exempt_from_flow => tool.conduct,
        None if call.target() == Some(Called::Resource) => Conduct::default(),
        _ => return Ok(None),
    };
    let mut targets = origins::targets_of(arguments, conduct, context.journals());
    targets.retain(|target| {
        let is_listed =
            |pattern: &String| glob::matches(&pattern.to_lowercase(), &target.value.to_lowercase());
        !flow.trusted_destinations.iter().any(is_listed)
    });
    let lookups = || targets.iter().map(|target| target.lookup.clone()).collect();
    if targets.is_empty()
        || (targets.len() <= MOST_DEFERRED && !call.counters.may_be_suspect(lookups()))
    {
        return Ok(None);
    }
    look_closely(context, now, call, &targets).map_err(Refusal::state)
}

/// Keeps what the result will need to know of its call.
pub(crate) fn note_arguments(call: &mut Call, payload: &dyn Payload) {
    let Some(arguments) = call.arguments(payload) else { return };
    let link = arguments.text_of("url").map(|link| crate::printable::head(link, 2048));
    call.origin.link = link.map(Into::into);
    call.origin.names_path = arguments.members().any(|(name, _)| origins::is_path(name));
    call.origin.echoes = Echoes::of(arguments);
}

/// Reads the journals, and what a person has allowed.
fn look_closely(
    context: &Context,
    now: SystemTime,
    call: &mut Call,
    targets: &[Target],
) -> Result<Option<Reason>, Error> {
    let mut texts = HashMap::default();
    for journal in targets.iter().map(|target| target.lookup.journal) {
        if let std::collections::hash_map::Entry::Vacant(slot) = texts.entry(journal) {
            slot.insert(context.shared().store.journal(journal)?);
        }
    }
    let journals: HashMap<_, _> =
        texts.iter().map(|(key, text)| (key, Contents::new(text, now))).collect();
    let allowed = context.answers(now)?.allowed()?;
    let (mut suspects, mut lines) = (Vec::new(), Vec::new());
    for target in targets {
        let (lookup, journal) = (&target.lookup, &journals[&target.lookup.journal]);
        let seen = lookup.suspects.iter().find_map(|token| Some((*token, journal.find(*token)?)));
        let is_cleared = lookup.clearances.iter().any(|token| journal.find(*token).is_some());
        let (Some((token, sighting)), Some(trusted), false) =
            (seen, lookup.clearances.first(), is_cleared)
        else {
            continue;
        };
        let digest = answers::digest([&*Token::line(&[*trusted])]);
        if allowed.contains(&digest) {
            // The next call finds it without this closer look.
            lines.push((lookup.journal, Token::line(&[*trusted])));
        } else {
            suspects.push((target, token, sighting, digest));
        }
    }
    call.counters.append(lines);
    let Some((first, ..)) = suspects.first() else { return Ok(None) };

    let argument = context.shown(&first.argument, 64);
    let why = if first.is_command {
        format!(
            "its argument `{argument}` contains a command from a text that was flagged as a possible prompt injection"
        )
    } else {
        format!(
            "its argument `{argument}` contains an address or name that the model has seen only inside a text that it read, where anyone could have put it"
        )
    };
    let mut reason = Reason::new(Cause::Destination, "flow.untrustedDestination", why);
    suspects.dedup_by(|next, last| next.0.value == last.0.value && next.3 == last.3);
    for (target, token, sighting, _) in suspects.iter().take(MOST_SHOWN) {
        reason.evidence.push(evidence(context, target, *token, sighting));
    }
    if suspects.len() > MOST_SHOWN {
        reason.evidence.push(format!("The same is true of {} more", suspects.len() - MOST_SHOWN));
    }
    reason.settles =
        suspects.into_iter().map(|(.., digest)| Settles { digest, since: 0 }).collect();
    Ok(Some(reason))
}

fn evidence(context: &Context, target: &Target, token: Token, sighting: &Sighting) -> String {
    let in_memory = || context.shared().recent_texts.sentence_with(context.journals(), token);
    let sentence = sighting.sentence(&target.value).or_else(in_memory);
    let found =
        format!("`{}` appeared in {}", context.shown(&target.value, 120), sighting.source());
    match sentence {
        Some(sentence) => format!("{found}: \"{}\"", context.shown(&sentence, 400)),
        None => found,
    }
}
