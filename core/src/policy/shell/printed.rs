//! Which files a command line prints, as far as its words tell.

use std::path::PathBuf;

use super::names::Names;
use super::nested::read;
use super::programs::{after_plain_launchers, program_name};
use super::script::join;
use crate::store::paths;

/// Programs whose output is lines of the files that they are given, or of their input.
static PRINTERS: Names = Names::new(
    "cat head tail sed nl tac less more bat grep egrep rg awk cut sort uniq strings type \
    get-content gc select-string findstr",
);
/// Programs that print nothing but their own arguments.
static QUIET: Names = Names::new("cd pushd set-location echo true false");

/// The existing files that `line` prints from, and whether it runs nothing else that has output.
pub fn files_printed_by(line: &str, folder: Option<&str>) -> (Vec<PathBuf>, bool) {
    let (mut files, mut is_all) = (Vec::new(), true);
    for command in read("", line, &[], folder).unwrap_or_default() {
        let Some((program, operands)) = after_plain_launchers(&command.words).split_first() else {
            continue;
        };
        if !PRINTERS.has(program_name(program)) {
            is_all &= QUIET.has(program_name(program));
            continue;
        }
        for word in operands.iter().chain(&command.reads) {
            let readings = paths::readings(&join(command.folder.as_deref(), word));
            let file = readings.into_iter().find(|path| !paths::is_network(path) && path.is_file());
            files.extend(file.filter(|file| !files.contains(file)));
        }
    }
    (files, is_all)
}
