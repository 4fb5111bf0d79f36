//! Guards an AI agent's tool calls: masks secrets, flags prompt injection, and asks you before risky calls.
//!
//! A [`Guard`] holds the rules and is shared. A [`Session`] guards one connection: it is handed
//! each message and the time, and answers with a [`Step`] that says what to send and whom to ask.
//! It moves no bytes and calls nobody back, so it runs alike under any runtime. With the feature
//! `rmcp`, `Wrap` drives one for a transport of the official SDK. [`Tools`] guards calls that are not
//! MCP's, and [`Functions`] holds hooks, local tools and an approver as closures.
//!
//! ```
//! use std::time::SystemTime;
//! use callward::{Config, Guard, SessionOptions, Side, Verdict};
//!
//! let config = r#"{"state": "memory", "policy": {"rules": [{"match": "rm", "action": "deny"}]}}"#;
//! let guard = Guard::new(Config::parse("example", config)?)?;
//! let mut session = guard.session(SessionOptions::named("files"))?;
//!
//! let call = br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"rm"}}"#;
//! let step = session.inspect(Side::Client, call, SystemTime::now());
//! assert_eq!(step.verdict, Verdict::Refused);
//! assert_eq!(step.send[0].to, Side::Client);
//! # Ok::<(), callward::Error>(())
//! ```

#![warn(missing_docs)]

mod approval;
pub mod audit;
mod bytes;
mod claims;
pub mod config;
mod crypto;
mod definition;
mod detect;
mod error;
mod explain;
mod folders;
mod functions;
mod glob;
mod guard;
mod guard_admin;
mod hooks;
#[doc(hidden)]
pub mod hosting;
mod mask;
mod naming;
pub mod observe;
mod offsets;
mod operations;
mod pins;
mod pipeline;
mod policy;
mod printable;
mod questions;
mod refusal_budget;
mod refused;
mod session;
mod shadowing;
mod shared;
mod step;
mod store;
mod tools;
#[cfg(feature = "rmcp")]
mod transport;
mod url;
mod vaults;

use callward_wire::{self as wire, json};
use crypto::{random, random_hex, sha256};

pub use approval::{Decision, HeldCall};
pub use callward_scan as scan;
pub use claims::Claims;
pub use config::Config;
pub use definition::DefinitionKind;
pub use error::Error;
pub use explain::{Call, Explanation};
pub use functions::{Functions, ToolOutput};
pub use guard::Guard;
pub use mask::{PlacedFinding, Stray, StrayKind};
pub use naming::{LOCAL, name_from_command, name_from_url};
pub use offsets::Unit;
pub use operations::operate;
pub use pins::{Change, ChangeStatus, Difference, ServerVersions, Topic};
pub use questions::{ApprovalQuestion, Asked, Question};
pub use refused::Refused;
pub use scan::{Finding, Kind, Level};
pub use session::{LogFilter, Session, SessionOptions};
pub use shadowing::{Shadowing, find_shadowing};
pub use step::{
    Answer, Ask, Body, Event, Outgoing, OutgoingKind, Reply, Responder, Step, Ticket, Token,
    Verdict,
};
pub use store::Moved;
pub use tools::{ToolAction, ToolCall, ToolStep, Tools};
#[cfg(feature = "rmcp")]
pub use transport::{GuardedTransport, TransportError, Wrap};
pub use wire::{Outline, Side};

/// The version of this library, and of every package built from it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The samples of the manual's page for Rust are run as tests.
#[cfg(all(doctest, feature = "rmcp"))]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
