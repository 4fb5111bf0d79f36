//! Talks to the person. Colours are dropped when the output is not a terminal.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};
use callward::hosting::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The exit status of a command that could not do its job, as against one that found something.
pub const FAILED: u8 = 2;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// Prints a line, and returns from the caller if the reader has gone.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        writeln!(anstream::stdout(), $($argument)*)?
    }};
}
pub(crate) use say;

pub fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(std::io::stderr(), "callward: {}", lines.join("\n"));
}

/// Shows on a terminal, until it is dropped, that work is going on. Nothing else may be printed
/// meanwhile, except inside its `suspend`.
pub fn progress(doing: &str) -> ProgressBar {
    if !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    if let Ok(style) = style {
        spinner.set_style(style);
    }
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner.with_message(printable(doing).into_owned())
}

/// Fails unless a person can be asked.
pub fn require_person(otherwise: &str) -> Result<()> {
    if !std::io::stdin().is_terminal() {
        bail!("there is no terminal to ask in; {otherwise}");
    }
    Ok(())
}

/// Asks a question, and returns the letter of the choice, or a space. The end of input reads as `q`.
pub fn ask(question: &str) -> Result<char> {
    write!(anstream::stdout(), "{BOLD}{question}{BOLD:#} ")?;
    std::io::stdout().flush()?;
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        return Ok('q');
    }
    // A sentence such as "try later" must not pass for the choice that has its first letter.
    let answer = answer.trim().to_ascii_lowercase();
    let is_choice = answer.len() == 1 || ["yes", "no", "quit", "tool", "one"].contains(&&*answer);
    Ok(answer.chars().next().filter(|_| is_choice).unwrap_or(' '))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
