//! How much of each client is guarded, going by its files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;

use crate::clients::{
    Agent, ClientFile, HookFile, Program, Wrapper, hook_files, hooks_in, known_files, project_of,
};

#[derive(Default, Serialize)]
pub struct Client {
    pub name: &'static str,
    pub guarded: Vec<String>,
    pub unguarded: Vec<String>,
    /// Absent for a client that has no hooks. Else `on`, `missing`, `incomplete`, `disabled` or
    /// `untrusted`.
    pub hooks: Option<&'static str>,
}

#[derive(Default)]
struct Survey {
    clients: IndexMap<&'static str, Client>,
    /// Every program that an entry or a hook names.
    programs: BTreeSet<PathBuf>,
    problems: Vec<String>,
}

pub fn find(expects_hooks: bool, problems: &mut Vec<String>) -> Vec<Client> {
    let mut survey = Survey::default();
    for path in known_files() {
        if let Err(error) = survey.add_servers(&path) {
            survey.problems.push(format!("{error:#}"));
        }
    }
    for file in hook_files().into_iter().filter(|_| expects_hooks) {
        if let Err(error) = survey.add_hooks(&file) {
            survey.problems.push(format!("{error:#}"));
        }
    }
    survey.check_programs();
    problems.append(&mut survey.problems);
    survey.clients.into_values().collect()
}

impl Survey {
    fn client(&mut self, name: &'static str) -> &mut Client {
        self.clients.entry(name).or_insert_with(|| Client { name, ..Client::default() })
    }

    fn add_servers(&mut self, path: &Path) -> Result<()> {
        let (file, project) = (ClientFile::read(path)?, project_of(path));
        let (client, project_folder) = (file.client(), project.as_deref());
        let wrapper = Wrapper { program: Path::new(""), options: &[], client, project_folder };
        let mut wrappable = Vec::new();
        for entry in file.entries().into_iter().filter(|entry| !file.is_disabled(*entry)) {
            if let Some(program) = entry.guard_program() {
                self.programs.extend(program.text().map(PathBuf::from));
                self.client(client).guarded.push(entry.name.into());
                continue;
            }
            self.client(client).unguarded.push(entry.name.into());
            match wrapper.wrap(entry) {
                Ok(_) => wrappable.push(entry.name),
                Err(why) => self
                    .problems
                    .push(format!("{client}: {} cannot be guarded: {why}.", entry.name)),
            }
        }
        // An earlier version may have wrapped more, and the client's settings may have changed since.
        let bare = file.unguarded()?;
        for (entry, before) in file.entries().into_iter().zip(bare.entries()) {
            if let Some(why) = entry.guard_program().and_then(|_| wrapper.wrap(before).err()) {
                let remedy = "Run `callward unwrap` and `callward wrap`";
                self.problems.push(format!(
                    "{client}: {} should not be wrapped: {why}. {remedy}.",
                    entry.name
                ));
            }
        }
        if !wrappable.is_empty() {
            let (names, path) = (wrappable.join(", "), path.display());
            self.problems.push(format!("Not guarded in {path}: {names}. Run `callward wrap`."));
        }
        Ok(())
    }

    fn add_hooks(&mut self, file: &HookFile) -> Result<()> {
        let (agent, path) = (file.agent, &file.path);
        let text = if path.exists() { std::fs::read_to_string(path) } else { Ok(String::new()) };
        let named = || path.display().to_string();
        let installed = hooks_in(file, &text.with_context(named)?).with_context(named)?;
        let (state, remedy) = match &installed {
            None => ("missing", "Run `callward wrap`."),
            Some(hooks) if !hooks.is_complete => ("incomplete", "Run `callward wrap`."),
            Some(hooks) if hooks.is_disabled || is_off_in_project(agent) => {
                ("disabled", "Its settings, or this project's, turn all hooks off.")
            }
            Some(_) if agent == Agent::Codex && !has_trusted_hooks(path) => {
                ("untrusted", "Type /hooks in Codex, and trust them.")
            }
            Some(_) => ("on", ""),
        };
        self.programs.extend(installed.and_then(|hooks| hooks.program));
        // Claude Code has several files, and the first fault counts.
        let hooks = &mut self.client(agent.client()).hooks;
        if hooks.is_some_and(|earlier| earlier != "on") {
            return Ok(());
        }
        let state = if hooks.is_some() && state == "missing" { "incomplete" } else { state };
        *hooks = Some(state);
        if state != "on" {
            let name = agent.client();
            self.problems
                .push(format!("{name}: the hooks for its own tools are {state}. {remedy}"));
        }
        Ok(())
    }

    /// Only the copy that `wrap` made is compared with this program. Others have their own updates.
    fn check_programs(&mut self) {
        let stale_copy = Program::find().ok().filter(Program::needs_copy).map(|it| it.path);
        for program in self.programs.iter().filter(|program| program.is_absolute()) {
            let state = if !program.is_file() {
                "is missing"
            } else if Some(program) == stale_copy.as_ref() {
                "is not this version"
            } else {
                continue;
            };
            let program = program.display();
            self.problems
                .push(format!("Clients run {program}, which {state}. Run `callward wrap`."));
        }
    }
}

fn is_off_in_project(agent: Agent) -> bool {
    let files: &[&str] = match agent {
        Agent::ClaudeCode => &[".claude/settings.json", ".claude/settings.local.json"],
        Agent::Gemini => &[".gemini/settings.json"],
        Agent::Copilot => &[".github/copilot/settings.json"],
        _ => &[],
    };
    let mut texts = files.iter().filter_map(|file| std::fs::read_to_string(file).ok());
    texts.any(|text| crate::clients::turns_hooks_off(&text))
}

/// Codex keeps its trust under a key that starts with the file and the event.
fn has_trusted_hooks(hook_file: &Path) -> bool {
    let config = std::fs::read_to_string(hook_file.with_file_name("config.toml"));
    config.is_ok_and(|text| text.contains("hooks.json:pre_tool_use:"))
}
