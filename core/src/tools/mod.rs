//! The front end for tools that are not MCP's: a host's plain functions, and a coding agent's own
//! tools. Their calls pass the same pipeline, on the same policy, state and masked values.

mod call;
mod result;
mod set;
mod step;

pub use call::ToolCall;
pub use set::Tools;
pub use step::{ToolAction, ToolStep};
