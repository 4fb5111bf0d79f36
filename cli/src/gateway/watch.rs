//! Follows the config file. Reading it now and then works alike for every editor, for symbolic
//! links and on network drives, which the systems' notifications do not.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::engine::ManyServers;
use crate::relay::Driver;
use crate::setup;

const LOOK_EVERY: Duration = Duration::from_millis(400);
/// An editor may be halfway through saving.
const SAVING_TIME: Duration = Duration::from_millis(100);

pub struct Watched {
    file: PathBuf,
    /// As last acted on; absent if it could not be read.
    contents: Option<Vec<u8>>,
}

impl Watched {
    pub fn new(file: PathBuf) -> Self {
        Self { contents: std::fs::read(&file).ok(), file }
    }

    pub fn follow(mut self, driver: Arc<Driver<ManyServers>>) {
        thread::spawn(move || {
            loop {
                self.wait_for_change();
                ManyServers::reconfigure(&driver, setup::load(&self.file));
            }
        });
    }

    fn wait_for_change(&mut self) {
        let read_after = |pause| {
            thread::sleep(pause);
            std::fs::read(&self.file).ok()
        };
        self.contents = loop {
            let contents = read_after(LOOK_EVERY);
            if contents != self.contents && contents == read_after(SAVING_TIME) {
                break contents;
            }
        };
    }
}
