//! Reads the values of a condition. One that could never match is an error that says how to write it.

use regex::Regex;

use super::host;
use crate::config::Globs;
use crate::config::patterns::{check_glob, variable_in};

/// The glob as it matches what [`host::of`] gives.
pub(super) fn host_glob(written: &str) -> Result<String, String> {
    check_glob(written)?;
    if written.starts_with('.') {
        return Err(format!("write `*{written}` for the names below a domain"));
    }
    let is_ipv6 = written.matches(':').count() > 1;
    let normal = if written.contains('*') {
        let is_plain =
            |c: char| c.is_ascii_alphanumeric() || "-._*".contains(c) || (is_ipv6 && c == ':');
        let glob = written.trim_end_matches('.').to_ascii_lowercase();
        Some(glob).filter(|glob| glob.chars().all(is_plain) && !glob.starts_with(".*"))
    } else if is_ipv6 {
        host::of(&format!("x://[{}]", written.trim_matches(['[', ']'])))
    } else {
        host::of(&format!("x://{written}")).filter(|_| !written.contains([':', '/', '@', '?', '#']))
    };
    normal.ok_or_else(|| {
        "`host` takes names such as `*.example.com`, in ASCII, with no scheme, port or path; give several as a list".into()
    })
}

pub(super) fn text_globs(written: &Globs) -> Result<Globs, String> {
    let mut globs = written.clone();
    for glob in &written.0 {
        check_glob(glob)?;
        if glob.starts_with("~/")
            || (glob.starts_with(['$', '%'])
                && glob.contains(['/', '\\'])
                && variable_in(glob).is_some())
        {
            return Err(format!(
                "`glob` compares text, so `{glob}` misses the same path written out; use `under`"
            ));
        }
        // Elsewhere `**/` stands for no folder too.
        if glob.contains("**/") {
            globs.0.push(glob.replace("**/", ""));
        }
    }
    Ok(globs)
}

pub(super) fn compile(expression: &str) -> Result<Regex, String> {
    if let Some((inner, flags)) =
        expression.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'))
        && (inner.starts_with('^')
            || inner.ends_with('$')
            || ["i", "gi", "ig", "im", "is"].contains(&flags))
    {
        let case = if flags.contains('i') { "(?i)" } else { "" };
        return Err(format!("an expression has no slashes around it; write `{case}{inner}`"));
    }
    Regex::new(expression).map_err(|error| error.to_string())
}

/// The keys that lead to an argument.
pub(super) fn steps_of(name: &str) -> Result<Vec<String>, String> {
    let is_index = |step: &str| {
        let inside = step.strip_suffix(']').and_then(|step| step.rsplit_once('['));
        inside.is_some_and(|(_, index)| index.chars().all(|c| c.is_ascii_digit() || c == '*'))
    };
    let is_foreign = |step: &str| {
        step.is_empty() || step == "$" || step.contains(['*', '|', ',']) || is_index(step)
    };
    if name.starts_with('/') || name.split('.').any(is_foreign) {
        let problem = "an argument is named exactly, and dots lead into objects and through lists, \
            as in `files.path`; write a rule for each name";
        return Err(problem.into());
    }
    Ok(name.split('.').map(Into::into).collect())
}
