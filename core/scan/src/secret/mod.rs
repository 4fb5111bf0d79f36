//! Finds credentials and personal data.
//!
//! One vectorised pass (`prefilter`) marks where to look. At those places `tokens` tries the
//! patterns of known formats, and `context` reads values by the syntax around them. `views` and
//! `encoded` take off what lies over a text, such as line numbers or base64, for another pass.
//! `run` calls them all, and `hits` turns what they report into findings.

mod bytes;
mod card;
mod coded;
mod context;
mod cue;
mod document;
mod encoded;
mod formats;
mod hits;
mod index;
mod known;
mod looks;
mod pack;
mod pass;
mod personal;
mod prefilter;
mod rule_set;
mod run;
mod sample;
mod scanner;
mod shape;
mod tokens;
mod user;
mod views;

pub use context::tree;
pub use known::{KnownValues, is_distinctive, is_whole_word};
pub use pack::{RulePack, SampleFailure};
pub use personal::AUDITED_BYTES;
pub use rule_set::RuleInfo;
pub use scanner::{Context, Scanned, SecretScanner, credentials_in};
