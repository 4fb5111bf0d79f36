//! One file for each command.

pub mod approve;
pub mod audit;
pub mod check;
pub mod init;
pub mod login;
pub mod learn;
pub mod pin;
pub mod review;
pub mod rules;
pub mod run;
pub mod scan;
pub mod why;
