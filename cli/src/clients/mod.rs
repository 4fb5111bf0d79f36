//! MCP clients' own config files: where they are, what servers they name, and how to put the guard
//! in front of those and take it out again. Files are edited as text, so comments and layout stay.

mod backups;
mod entry;
mod file;
mod install;
mod locations;
mod syntax;
mod unwrapping;
mod wrapping;

pub use backups::Backups;
pub use entry::{Entry, Reach};
pub use file::ClientFile;
pub use install::Program;
pub use locations::{known_files, project_of};
pub use syntax::Splices;
pub use wrapping::Wrapper;
