//! Takes the guard out of one entry by undoing each step of wrapping, so that edits made since stay.
//! What wrapping leaves no trace of, such as whether `args` was empty or absent, comes from a backup.

use std::ops::Range;

use super::entry::{Entry, Reach};
use super::syntax::{Member, Node, Splices, Style, quoted};
use super::wrapping::{HEADER_VARIABLE, SET_ASIDE};

impl Entry<'_> {
    /// `before` is the entry as it was before it was wrapped, if a backup has it.
    pub fn unwrap(self, before: Option<Entry>, client: &str) -> Result<Splices, &'static str> {
        let mut splices = Splices::default();
        let Some(program) = self.guard_program() else { return Ok(splices) };
        let (table, command, list) = match self.reach() {
            Reach::Command(table, command) => (table, command, table.member("args")),
            Reach::Words(words) => (self.node, words, Some(words)),
            Reach::Url(_) | Reach::Neither => return Ok(splices),
        };
        let is_first = self.command_line().is_some_and(|(first, _)| first.span == program.span);
        let list = list
            .filter(|_| is_first)
            .ok_or("it starts the guard through a launcher, which `wrap` does not write")?;
        let words = list.value.elements();
        let after = |option: &str| {
            words
                .iter()
                .position(|word| word.text() == Some(option))
                .map(|at| at + 1)
                .filter(|at| *at < words.len())
        };
        let env = table.member(self.env_key());
        let variable = after("--url-env").and_then(|at| env?.value.member(words[at].text()?));
        let url = after("--url").map(|at| &words[at]).or(variable.map(|member| &member.value));
        match (after("--"), url) {
            (Some(at), _) if self.is_opencodes() => {
                splices.put(&(words[0].span.start..words[at].span.start), "");
            }
            (Some(at), _) => {
                splices.put(&command.value.span, self.raw(&words[at].span));
                let had_list = before.is_none_or(|before| matches!(before.reach(), Reach::Command(table, _) if table.get("args").is_some()));
                match words.get(at + 1) {
                    Some(next) => splices.put(&(words[0].span.start..next.span.start), ""),
                    None if !had_list => self.remove(table, &[list], &mut splices),
                    None if self.text[words[at].span.end..].trim_start().starts_with(',') => {
                        splices.put(&list.value.span, "[]")
                    }
                    None => splices.put(&(words[0].span.start..words[at].span.end), ""),
                }
            }
            (None, Some(url)) => {
                let before = before.filter(|before| matches!(before.reach(), Reach::Url(_)));
                splices.put(&command.span(), self.url_member(url, before, client));
                let had_table = before.is_some_and(|before| {
                    ["env", "headers", "http_headers"]
                        .iter()
                        .any(|key| before.node.get(key).is_some())
                });
                let mut added = if self.is_opencodes() { Vec::new() } else { vec![list] };
                if !names_variables(words) {
                    added.extend(table.member("env_vars"));
                }
                match env.zip(variable) {
                    Some((env, _))
                        if env.value.members().len() == 1
                            && !had_table
                            && env.value.style() != Some(Style::TomlLines) =>
                    {
                        added.push(env)
                    }
                    Some((env, variable)) => self.remove(&env.value, &[variable], &mut splices),
                    None => {}
                }
                self.remove(table, &added, &mut splices);
                self.restore_headers(words, before, &mut splices)?;
            }
            (None, None) if after("--url-env").is_some() => {
                return Err("its `env` no longer has the variable with its URL");
            }
            (None, None) => {
                return Err("it runs servers from a Callward config, which `wrap` does not write");
            }
        }
        Ok(splices)
    }

    fn url_member(self, url: &Node, before: Option<Entry>, client: &str) -> String {
        match before.map(|before| (before, before.reach())) {
            Some((before, Reach::Url(old))) => {
                [before.raw(&(old.key_span.start..old.value.span.start)), self.raw(&url.span)]
                    .concat()
            }
            _ => self.style().member(
                if client == "windsurf" { "serverUrl" } else { "url" },
                self.raw(&url.span),
            ),
        }
    }

    fn restore_headers(
        self,
        words: &[Node],
        before: Option<Entry>,
        splices: &mut Splices,
    ) -> Result<(), &'static str> {
        let style = self.style();
        let old = |key: &str| before.and_then(|before| Some((before, before.node.member(key)?)));
        let values = |option: &'static str| {
            words
                .windows(2)
                .filter(move |pair| pair[0].text() == Some(option))
                .filter_map(|pair| pair[1].text())
        };
        if values("--header").chain(values("-H")).next().is_some() {
            return Err("it has a `--header`, which `wrap` does not write");
        }
        if let Some(kind) = self.node.get("type") {
            let usual = quoted(if self.is_opencodes() { "remote" } else { "http" });
            splices.put(
                &kind.span,
                old("type").map_or(&*usual, |(before, old)| before.raw(&old.value.span)),
            );
        }
        let pairs = values("--header-env").filter_map(|pair| pair.split_once('='));
        let (moved, named): (Vec<_>, Vec<_>) =
            pairs.partition(|(_, variable)| variable.starts_with(HEADER_VARIABLE));
        let key = if style == Style::Json { "headers" } else { "http_headers" };
        if let Some(env) =
            self.node.member(self.env_key()).filter(|_| !moved.is_empty() || old(key).is_some())
        {
            let spelled = |name: &str, old: Option<(Entry, &Member)>| {
                old.map_or(style.key(name), |(before, old)| before.raw(&old.key_span).into())
            };
            splices.put(&env.key_span, spelled(key, old(key)));
            let is_url = |member: &Member| values("--url-env").any(|name| name == member.key);
            for variable in env.value.members().iter().filter(|member| !is_url(member)) {
                let (header, _) = moved
                    .iter()
                    .find(|(_, name)| *name == variable.key)
                    .ok_or("its `env` has gained a variable that is no header")?;
                splices.put(
                    &variable.key_span,
                    spelled(
                        header,
                        old(key)
                            .and_then(|(before, old)| Some((before, old.value.member(header)?))),
                    ),
                );
            }
        }
        let Some(variables) = self.node.member("env_vars").filter(|_| names_variables(words))
        else {
            return Ok(());
        };
        let inline: Vec<_> = named
            .iter()
            .map(|(header, variable)| style.member(header, &quoted(variable)))
            .collect();
        let (key, value) = match values("--bearer-env").next() {
            Some(variable) => ("bearer_token_env_var", quoted(variable)),
            None => ("env_http_headers", format!("{{ {} }}", inline.join(", "))),
        };
        let texts = |node: &Node| {
            node.members()
                .iter()
                .map(|member| &member.value)
                .chain([node])
                .filter_map(Node::text)
                .map(quoted)
                .collect::<Vec<_>>()
        };
        let is_unchanged = |(_, old): &(Entry, &Member)| {
            texts(&old.value).iter().all(|text| value.contains(text))
                && value.matches('=').count() == old.value.members().len()
        };
        splices.put(
            &variables.span(),
            old(key)
                .filter(is_unchanged)
                .map_or(style.member(key, &value), |(before, old)| before.raw(&old.span()).into()),
        );
        if key == "bearer_token_env_var" && style == Style::TomlLines {
            match self.set_aside(variables) {
                Some(at) => splices.put(&(at..at + SET_ASIDE.len()), ""),
                None if named.is_empty() => {}
                None => return Err("the line with its `env_http_headers` has gone"),
            }
        }
        Ok(())
    }

    /// Where the line that wrapping set aside is, among those under the same header as `member`.
    fn set_aside(self, member: &Member) -> Option<usize> {
        let (mut offset, mut found) = (0, None);
        for line in self.text.split_inclusive('\n') {
            if line.trim_start().starts_with('[') {
                if offset > member.key_span.start {
                    break;
                }
                found = None;
            }
            found = found.or(line.find(SET_ASIDE).map(|at| offset + at));
            offset += line.len();
        }
        found
    }

    /// Cuts members out of `table`, each with one separator.
    fn remove(self, table: &Node, unwanted: &[&Member], splices: &mut Splices) {
        let (members, mut any_kept) = (table.members(), false);
        for (index, member) in members.iter().enumerate() {
            let Range { start, end } = member.span();
            if !unwanted.iter().any(|other| other.key_span == member.key_span) {
                any_kept = true;
            } else if any_kept {
                // In TOML, the comments before a member's line are not its own.
                let previous = members[index - 1].value.span.end;
                let gap = self
                    .text
                    .get(previous..start)
                    .filter(|_| table.style() == Some(Style::TomlLines));
                let kept = gap.and_then(|gap| gap.rsplit_once('\n')).map_or("", |(kept, _)| kept);
                splices.put(&(previous + kept.trim_end_matches('\r').len()..end), "");
            } else if table.style() == Some(Style::TomlLines) {
                let line_start = self.text[..start].rfind('\n').map_or(0, |newline| newline + 1);
                let rest = self.text[end..].split_inclusive('\n').next().unwrap_or_default();
                splices.put(&(line_start..end + rest.len()), "");
            } else {
                splices.put(
                    &(start..members.get(index + 1).map_or(end, |next| next.key_span.start)),
                    "",
                );
            }
        }
    }
}

/// Whether the guard's words name variables of the user's, as Codex's entries do for their headers.
fn names_variables(words: &[Node]) -> bool {
    words.windows(2).any(|pair| match (pair[0].text(), pair[1].text()) {
        (Some("--header-env"), Some(header)) => !header.contains(HEADER_VARIABLE),
        (option, _) => option == Some("--bearer-env"),
    })
}
