//! Private keys in armour: whole or cut at either end, indented, numbered, escaped or concatenated.

use std::ops::Range;

use super::value;
use crate::secret::bytes::{self, ahead, at, behind, from, is_any, is_base64, skip, skip_back};
use crate::secret::coded::Coded;
use crate::secret::looks;
use crate::secret::pass::Pass;

/// A line of a key is longer than this, except for the last.
const SHORTEST_LINE: usize = 20;
/// Room for `Proc-Type`, `DEK-Info` or `Comment` headers before the first line.
const FIRST_GAP: usize = 256;
/// Room for indentation, quotes, a line number or a log's prefix between lines.
const GAP: usize = 96;

/// `cue` is the place of the word `key`.
pub(crate) fn private_key(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    if at(text, cue) != b'K' && at(text, cue + 4) != b'V' || cue < pass.done.armour {
        return;
    }
    let words_before = behind(text, cue, 48);
    if words_before.ends_with(b"PuTTY-User-") {
        return putty_key(pass, cue);
    }
    if ![&b"PRIVATE "[..], b"SECRET ", b"OpenVPN Static "]
        .iter()
        .any(|word| words_before.ends_with(word))
    {
        return;
    }
    let Some(armour) = armour(text, cue) else { return };
    pass.done.armour = armour.end;
    let words = &text[armour.clone()];
    if bytes::contains(words, "begin ") {
        key_after(pass, armour);
    } else if bytes::contains(words, "end ") {
        key_before(pass, armour);
    }
}

fn key_after(pass: &mut Pass, header: Range<usize>) {
    let text = pass.text;
    let mut lines = Vec::new();
    let mut end = header.end;
    let footer = loop {
        let gap = if lines.is_empty() { FIRST_GAP } else { GAP };
        let line = next_line(text, end, gap);
        let dashes = memchr::memmem::find(
            ahead(text, end, line.as_ref().map_or(gap, |line| line.start - end)),
            b"----",
        );
        match (dashes, line) {
            (Some(dashes), _) => {
                break armour(text, skip(text, end + dashes, 8, |byte| byte == b'-'))
                    .filter(|footer| bytes::contains(&text[footer.clone()], "end "));
            }
            (None, Some(line)) => {
                end = line.end;
                lines.push(line);
            }
            (None, None) => break None,
        }
    };
    pass.done.armour = footer.as_ref().map_or(end, |footer| footer.end);
    if footer.is_none() {
        pass.seen.open_private_key = true;
        // Without a footer, only lines that follow each other closely belong to the key.
        let is_close = |pair: &[Range<usize>]| {
            !text[pair[0].end..pair[1].start]
                .windows(3)
                .any(|w| w.iter().all(u8::is_ascii_alphabetic))
        };
        lines.truncate(1 + lines.windows(2).take_while(|pair| is_close(pair)).count());
        end = lines.last().map_or(end, |last| last_line_end(text, last.end));
    }
    if let (Some(last), Some(footer)) = (lines.last(), &footer) {
        // The last line may be short, and stands just before the footer and its quotes.
        let gap = footer.start.saturating_sub(last.end);
        let end = skip_back(text, footer.start, gap, |byte| !is_base64(byte) && byte != b'=');
        let end = end - if behind(text, end, 2) == b"\\n" { 2 } else { 0 };
        let start = skip_back(text, end, SHORTEST_LINE, |byte| is_base64(byte) || byte == b'=');
        if start > last.end && end >= start + 4 {
            lines.push(start..end);
        }
    }
    if !lines.is_empty() {
        report_key(pass, header.start..footer.map_or(end, |footer| footer.end), &lines);
    }
}

/// The end of a key whose start was cut off.
fn key_before(pass: &mut Pass, footer: Range<usize>) {
    let text = pass.text;
    let floor = pass
        .hits
        .iter()
        .rev()
        .take(8)
        .filter(|hit| hit.rule == Coded::PrivateKey as usize)
        .map(|hit| hit.span.end)
        .max()
        .unwrap_or(0);
    let (mut lines, mut end) = (Vec::new(), footer.start);
    loop {
        let line_end =
            skip_back(text, end, 16.min(end - floor.min(end)), |byte| byte.is_ascii_whitespace());
        let line_end = line_end - if behind(text, line_end, 2) == b"\\n" { 2 } else { 0 };
        let start = skip_back(text, line_end, 128, |byte| is_base64(byte) || byte == b'=');
        let start = (start + bytes::escape_tail(text, start)).min(line_end);
        let is_last = end == footer.start && start < line_end;
        if !is_last && !is_key_line(&text[start..line_end]) {
            break;
        }
        lines.push(start..line_end);
        end = start;
    }
    if lines.iter().any(|line| is_key_line(&text[line.clone()])) {
        pass.report(Coded::PrivateKey, end..footer.end);
    }
}

fn putty_key(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    let Some(found) = memchr::memmem::find(ahead(text, cue, 4096), b"Private-Lines:") else {
        pass.done.armour = cue + 2048;
        return;
    };
    let lines: Vec<_> = std::iter::successors(next_line(text, cue + found, GAP), |line| {
        next_line(text, line.end, 8)
    })
    .collect();
    pass.done.armour = lines.last().map_or(cue + found, |last| last.end);
    if let (Some(first), Some(last)) = (lines.first(), lines.last()) {
        report_key(pass, first.start..last_line_end(text, last.end), &lines);
    }
}

/// One finding, unless that would join members of a JSON document or leave a quote open.
fn report_key(pass: &mut Pass, whole: Range<usize>, lines: &[Range<usize>]) {
    let block = &pass.text[whole.clone()];
    let mut quotes = memchr::memchr_iter(b'"', block);
    if quotes.clone().count().is_multiple_of(2)
        && !quotes.any(|quote| value::may_follow_json_string(block, quote + 1))
    {
        return pass.report(Coded::PrivateKey, whole);
    }
    for line in lines {
        pass.report(Coded::PrivateKey, line.clone());
    }
}

/// The whole `-----BEGIN … KEY-----` line around `index`.
fn armour(text: &[u8], index: usize) -> Option<Range<usize>> {
    let is_title = |byte: u8| byte.is_ascii_alphanumeric() || byte == b' ';
    let title = skip_back(text, index, 48, is_title)..skip(text, index, 64, is_title);
    let whole = skip_back(text, title.start, 5, |byte| byte == b'-')
        ..skip(text, title.end, 5, |byte| byte == b'-');
    (title.start - whole.start >= 3 && whole.end - title.end >= 3).then_some(whole)
}

fn is_key_line(line: &[u8]) -> bool {
    line.len() >= SHORTEST_LINE
        && !looks::is_wordy(line)
        && !bytes::contains(ahead(line, 0, 32), "xxxxxx")
}

/// The next long run of base64 that starts within `gap` of `index`.
fn next_line(text: &[u8], index: usize, gap: usize) -> Option<Range<usize>> {
    let mut start = index;
    while start < text.len().min(index + gap) {
        start = skip(text, start, gap, |byte| !is_base64(byte));
        start += bytes::escape_tail(text, start);
        let mut end = bytes::skip_far(text, start, is_base64);
        while from(text, end).starts_with(b"\\/") {
            end = bytes::skip_far(text, end + 2, is_base64);
        }
        end = skip(text, end, 2, |byte| byte == b'=');
        if is_key_line(&text[start..end]) {
            return Some(start..end);
        }
        start = end;
    }
    None
}

/// Takes in the short line that ends a key, or what is left of one that was cut.
fn last_line_end(text: &[u8], index: usize) -> usize {
    let start = value::skip_blanks(text, value::skip_line_break(text, index));
    let end = skip(text, start, SHORTEST_LINE, |byte| is_base64(byte) || byte == b'=');
    if start > index
        && end > start
        && !is_any(at(text, end), b"-: ")
        && !looks::is_wordy(&text[start..end])
    {
        end
    } else {
        index
    }
}
