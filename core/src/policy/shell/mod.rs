//! Reads a command line as bash, PowerShell or cmd would, to tell a program that runs from a word
//! that is only mentioned. It runs nothing and does no I/O.
//!
//! Both branches of a condition count as run. A value that only running the line would give is
//! [`UNKNOWN`], and a line past the limits of depth and size is unreadable, never harmless.

mod bash;
mod cmd;
mod names;
mod nested;
mod operands;
mod powershell;
mod printed;
mod programs;
mod script;

pub(super) use nested::read;
pub(super) use operands::{Access, paths_in};
pub use printed::files_printed_by;
pub(super) use programs::grants_trust;
pub(super) use script::{Command, UNKNOWN, join};
