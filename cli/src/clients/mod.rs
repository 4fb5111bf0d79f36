//! MCP clients' own config files: where they are, what servers and hooks they name, and how to put
//! the guard into them and take it out again. Files are edited as text, so comments and layout stay.

mod agent;
mod backups;
mod claude_lists;
mod entry;
mod file;
mod hook_entries;
mod hook_files;
mod install;
mod locations;
mod plugins;
pub mod syntax;
mod unwrapping;
mod wrapping;

pub use agent::Agent;
pub use backups::Backups;
pub use entry::{Entry, Reach, server_name};
pub use file::ClientFile;
pub use hook_entries::{HookCommand, hooks_in, turns_hooks_off, with_hooks, without_hooks};
pub use hook_files::{HookFile, hook_file_at, hook_files};
pub use install::Program;
pub use locations::{known_files, project_of};
pub use syntax::Splices;
pub use wrapping::Wrapper;
