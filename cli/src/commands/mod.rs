//! One file for each command.

pub mod allow;
pub mod approve;
pub mod audit;
mod call_view;
pub mod check;
mod file_change;
pub mod hook;
pub mod import;
pub mod init;
pub mod learn;
pub mod login;
pub mod pin;
pub mod restore;
pub mod review;
pub mod rules;
pub mod run;
pub mod scan;
pub mod serve;
pub mod state;
pub mod status;
mod survey;
pub mod why;
pub mod wrap;
