//! Our standard error. A client that never reads it must not stall its messages.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use callward::Event;

enum Entry {
    Line(String),
    Flushed(SyncSender<()>),
}

static QUEUE: LazyLock<SyncSender<Entry>> = LazyLock::new(|| {
    let (queue, entries) = sync_channel(1024);
    std::thread::spawn(move || {
        for entry in entries {
            match entry {
                Entry::Line(line) => write_now(line),
                Entry::Flushed(tell) => drop(tell.send(())),
            }
        }
    });
    queue
});

pub fn write_now(line: String) {
    drop(std::io::stderr().write_all((line + "\n").as_bytes()));
}

/// Dropped if the reader is far behind. The audit log has it all.
pub fn event(event: &Event) {
    line(&event.message);
}

pub fn line(message: &str) {
    drop(
        QUEUE.try_send(Entry::Line(format!("callward: {}", callward::hosting::printable(message)))),
    );
}

pub fn flush() {
    let (tell, flushed) = sync_channel(1);
    if QUEUE.try_send(Entry::Flushed(tell)).is_ok() {
        let _ = flushed.recv_timeout(Duration::from_millis(200));
    }
}
