//! Keeps line numbers. A value of several lines is its placeholder and then one mark on each further
//! line, and the marks go again when the value is put back.

const MARK: &str = "[masked line]";

/// What follows the placeholder of `value`.
pub(super) fn marks(value: &str) -> String {
    let mut marks = String::new();
    for (at, _) in value.match_indices('\n') {
        let ending = if value[..at].ends_with('\r') { "\r\n" } else { "\n" };
        marks.extend([ending, margin(&value[at + 1..]), MARK]);
    }
    marks
}

/// The indentation of `line`, with the number that a listing puts before it.
fn margin(line: &str) -> &str {
    let numbered = line.trim_start_matches(' ').trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = numbered.strip_prefix(['\t', '→']).unwrap_or(line);
    &line[..line.len() - rest.trim_start_matches([' ', '\t']).len()]
}

/// How much of `after`, which follows a placeholder, is its marks.
pub(super) fn length_of_marks(after: &str) -> usize {
    let mut rest = after;
    while let Some(line) = rest.strip_prefix("\r\n").or(rest.strip_prefix('\n'))
        && let Some(next) = line[margin(line).len()..].strip_prefix(MARK)
    {
        rest = next;
    }
    after.len() - rest.len()
}

pub(super) fn has_mark(text: &str) -> bool {
    text.contains(MARK)
}
