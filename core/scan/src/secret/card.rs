//! Payment card numbers, by issuer, length and the Luhn check.

use super::bytes::{self, at, before, behind, has_any, is_any, skip, skip_back};
use super::coded::Coded;
use super::context::name::{self, announces_card};
use super::context::table;
use super::document::Syntax;
use super::pass::Pass;

/// A JSON number is a card's only under a name that says so.
pub(crate) fn named_card(pass: &mut Pass) {
    if pass.text.len() >= 12 && announces_card(pass.key) && !is_mere_number(pass.key) {
        card(pass, 0);
    }
}

#[inline(never)]
pub(crate) fn card(pass: &mut Pass, start: usize) {
    let text = pass.text;
    // Part of a decimal, an identifier, a longer row of numbers or a negative number.
    let previous = before(text, start, 1);
    if is_any(previous, b"_+#/]")
        || is_any(previous, b".-") && before(text, start, 2).is_ascii_alphanumeric()
    {
        return;
    }
    if previous == b'-'
        && is_any(
            before(text, skip_back(text, start - 1, 64, |byte| byte.is_ascii_whitespace()), 1),
            b":[,",
        )
    {
        return;
    }
    let first = skip(text, start, 20, |byte| byte.is_ascii_digit());
    let separator = at(text, first);
    let is_grouped = first - start == 4 && is_any(separator, b" -");
    let (mut digits, mut count, mut end) = ([0; 20], 0, start);
    while count < digits.len() {
        match at(text, end) {
            digit @ b'0'..=b'9' => (digits[count], count) = (digit - b'0', count + 1),
            byte if is_grouped
                && byte == separator
                && matches!(count, 4 | 8 | 10 | 12)
                && at(text, end + 1).is_ascii_digit() => {}
            _ => break,
        }
        end += 1;
    }
    let (digits, next) = (&digits[..count], at(text, end));
    let goes_on = next.is_ascii_alphanumeric()
        || next == b'_'
        || is_any(next, b".-") && at(text, end + 1).is_ascii_alphanumeric();
    if !(12..=19).contains(&count) || goes_on || !passes_luhn(digits) {
        return;
    }
    let is_in_row = is_grouped
        && (previous == b' ' && skip_back(text, start - 1, 4, |b| b.is_ascii_digit()) + 5 == start
            || next == b' ' && skip(text, end + 1, 4, |b| b.is_ascii_digit()) == end + 5);
    if !is_issued(digits) && !is_rarely_issued(digits) {
        return;
    }
    // In a table, what stands before a number is another cell, and its name is above it.
    let is_card = match table::column_name(pass, &(start..end)) {
        Some(column) if announces_card(column) => true,
        Some(column) if !is_grouped && name::is_identifier(column) => false,
        _ if announces_card(pass.text_before(start, 48)) => true,
        _ => {
            let is_in_code = pass.document.syntax == Syntax::Code && !bytes::is_quote(previous);
            let is_mere_number = !is_grouped
                && (is_in_code || previous == b'-' || is_mere_number(pass.text_before(start, 48)));
            is_issued(digits) && !is_in_row && !is_mere_number
        }
    };
    if is_card {
        pass.report(Coded::Card, start..end);
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    let contribution = |(place, &digit): (usize, &u8)| {
        u32::from(if place % 2 == 0 { digit } else { digit * 2 % 10 + digit / 5 })
    };
    digits.iter().rev().enumerate().map(contribution).sum::<u32>() % 10 == 0
}

fn issuer(digits: &[u8]) -> u32 {
    digits.iter().take(4).fold(0, |number, &digit| number * 10 + u32::from(digit))
}

/// Visa, Mastercard, Mir, American Express, Diners Club, JCB, Discover and UnionPay.
fn is_issued(digits: &[u8]) -> bool {
    matches!(
        (issuer(digits), digits.len()),
        (4000..=4999 | 5100..=5599 | 2200..=2204 | 2221..=2720 | 3528..=3589 | 6011 | 6200..=6299 | 6440..=6599, 16)
            | (3400..=3499 | 3700..=3799, 15)
            | (3000..=3059 | 3600..=3699 | 3800..=3899, 14)
    )
}

/// Maestro, old JCB and the odd lengths, which too many other numbers share to count unannounced.
fn is_rarely_issued(digits: &[u8]) -> bool {
    matches!((issuer(digits), digits.len()), (4000..=4999, 13 | 19) | (3500..=3599, 15..=19) | (1800 | 2131, 15) | (5000..=5099 | 5600..=6999 | 600..=699, _))
}

/// Whether an unbroken number is an identifier, or a number in code or JSON.
fn is_mere_number(text: &[u8]) -> bool {
    let start = text.len();
    let end = skip_back(text, start, 8, |byte| is_any(byte, b" \"'\\:="));
    let gap = &text[end..start];
    let is_bare = !gap.last().is_some_and(|&byte| bytes::is_quote(byte))
        && (has_any(gap, b"\"=")
            || is_any(before(text, end, 1), b"([{")
            || before(text, end, 1) == b',' && !gap.is_empty());
    // An element of a list on a line of its own.
    let previous = before(text, text.trim_ascii_end().len(), 1);
    is_bare
        || text.ends_with(b"  ") && is_any(previous, b"([{,")
        || bytes::ends_with(behind(text, end, 2), "id")
            && !bytes::ends_with(behind(text, end, 4), "paid")
}
