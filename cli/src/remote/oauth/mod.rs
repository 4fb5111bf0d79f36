//! Logging in with OAuth, through rmcp. `flow` gets tokens with a person's help. Beside this folder,
//! `logins` keeps them, and `bearer` hands them to requests and refreshes them.

mod callback;
mod flow;

pub use flow::{Options, Pending, log_out};
