//! One file for each command.

pub mod check;
pub mod init;
pub mod login;
pub mod review;
pub mod rules;
pub mod run;
pub mod scan;
