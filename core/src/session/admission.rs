//! Checks a client's request against pins, policy and rate limits: on arrival, and again whenever
//! a hook has changed it.

use std::sync::Arc;

use super::catalog::Tool;
use super::dues::MINUTE;
use super::ledger::Passage;
use super::refusal::Refusal;
use super::report::Turn;
use super::{Session, headers};
use crate::config::{Action, Target};
use crate::mask::Targets;
use crate::pins::Standing;
use crate::policy::Ruling;
use crate::store::Bucket;

/// Where a request goes once its tool is known.
#[derive(Clone, Copy)]
pub(super) struct Admission {
    /// The first hook that has not seen it.
    pub next_hook: usize,
    /// Whether we have just listed the server's tools for it.
    pub is_listed: bool,
}

impl Session {
    pub(super) fn admit(&mut self, turn: &mut Turn, mut passage: Passage, admission: Admission) {
        let checked = match Target::of_method(&passage.exchange.method) {
            None => Ok(()),
            Some(kind) => match self.check_shape(&passage, kind) {
                Ok(()) if kind == Target::Tool => {
                    match self.find_tool(&passage, admission.is_listed) {
                        Some(tool) => self.check_call(&mut passage, tool, admission.is_listed),
                        None => return self.list_first(turn, passage, admission.next_hook),
                    }
                }
                shape => shape.and_then(|()| self.check_fetch(&mut passage, kind)),
            },
        };
        match checked {
            Ok(()) => self.run_hooks(turn, passage, admission.next_hook),
            Err(refusal) => self.refuse(turn, passage, refusal),
        }
    }

    fn check_shape(&self, passage: &Passage, kind: Target) -> Result<(), Refusal> {
        let name = passage.message.field(if kind == Target::Resource { "uri" } else { "name" });
        if name.and_then(|name| name.as_str()).is_none() {
            return Err(Refusal::bad_params(&format!("it names no {}", kind.as_str())));
        }
        if passage.message.field("arguments").is_some_and(|all| !all.is_object() && !all.is_null())
        {
            return Err(Refusal::bad_params("its arguments are not an object"));
        }
        Ok(())
    }

    /// The tool that is called, or nothing if the server has to be asked about it first.
    fn find_tool(&mut self, passage: &Passage, is_listed: bool) -> Option<Arc<Tool>> {
        let (name, exchange) = (passage.name(), &passage.exchange);
        match !is_listed && exchange.tool_name() == Some(name) {
            true => exchange.origin.tool.clone(),
            false => self.catalog.tool(
                &self.context,
                &exchange.chain,
                name,
                is_listed || self.context.is_monitoring(),
            ),
        }
    }

    fn check_call(
        &self,
        passage: &mut Passage,
        tool: Arc<Tool>,
        is_listed: bool,
    ) -> Result<(), Refusal> {
        let Passage { message, exchange } = passage;
        let was_this_tool =
            exchange.origin.tool.replace(tool.clone()).map(|old| old.name == tool.name);
        // A call that comes back from our own round of approval has been counted.
        let is_counted = was_this_tool.unwrap_or(exchange.round.is_some());
        if let Some((mirrored, schema)) = exchange.mirrored.take().zip(tool.field("inputSchema")) {
            headers::check_arguments(schema, message.field("arguments"), &mirrored)?;
        }
        if let Some(arguments) = message.field("arguments") {
            let documents = || Targets::new(&tool.declared, arguments).documents;
            let notices =
                self.context.masker(Some(&tool.name)).remove_notices(arguments, documents);
            message.edit(notices).map_err(Refusal::malformed)?;
        }
        let declared = tool.definition().map(|_| &tool.declared);
        let ruling =
            self.context.shared.policy.ruling(&tool.rules, message.field("arguments"), declared);
        self.follow(passage, ruling)?;
        // A hook may yet answer for a tool that the server lacks, or rename it.
        if tool.standing != Standing::Unlisted {
            Refusal::untrusted(tool.standing, &self.context).map_or(Ok(()), Err)?;
        }
        let dues = &mut passage.exchange.dues;
        dues.doubt = tool.doubt.filter(|_| !is_listed && was_this_tool != Some(true));
        let bucket = tool.bucket.filter(|_| !is_counted);
        dues.takes.extend(bucket.map(|(key, tokens)| Bucket { key, tokens, period: MINUTE }));
        Ok(())
    }

    fn check_fetch(&self, passage: &mut Passage, kind: Target) -> Result<(), Refusal> {
        let rules = self.context.shortlist(kind, passage.name(), None);
        let ruling = self.context.shared.policy.ruling(&rules, passage.arguments(), None);
        self.follow(passage, ruling)?;
        let standing = self.catalog.withheld.get(&(kind, passage.name().into()));
        standing
            .and_then(|standing| Refusal::untrusted(*standing, &self.context))
            .map_or(Ok(()), Err)
    }

    fn follow(&self, passage: &mut Passage, ruling: Ruling) -> Result<(), Refusal> {
        passage.exchange.ruling = Some(ruling);
        match ruling.action {
            Action::Deny => Err(Refusal::denied(&self.context.shared.config, ruling)),
            _ => Ok(()),
        }
    }
}
