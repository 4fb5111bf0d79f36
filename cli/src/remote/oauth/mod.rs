//! OAuth, through rmcp: `flow` gets tokens with a person's help, `store` keeps them, and `bearer`
//! hands them to requests and refreshes them.

mod bearer;
mod callback;
mod flow;
mod store;

pub(super) use bearer::Bearer;
pub use flow::{Options, Pending, log_out};
