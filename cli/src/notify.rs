//! Tells the user that something waits for them, since a client may show only that a call failed.
//!
//! The desktop is given fixed sentences, so no text of a server's or a model's reaches a command.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use callward::config::Notify;
use callward::{Event, Guard};
use serde_json::json;

use crate::remote::{client, web_url};
use crate::setup::{expand, json_headers};

/// A model that tries again and again must not flood the user.
const QUIET_FOR: Duration = Duration::from_secs(10);
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(3);

static NOTIFIER: OnceLock<(Notify, PathBuf)> = OnceLock::new();

/// Makes [`event`] work, in a process that guards calls. With state in memory, no terminal could
/// answer.
pub fn start(guard: &Guard) {
    if let Some(folder) = guard.state_folder() {
        let _ = NOTIFIER.set((guard.config().notify.clone(), folder.into()));
    }
}

/// If the event leaves something to a person, tells them on a thread of its own.
pub fn event(event: &Event) -> Option<JoinHandle<()>> {
    let (kind, text) = waiting(event)?;
    let (config, folder) = NOTIFIER.get()?;
    // The time of a file, since each hook is a process of its own.
    let stamp = folder.join(format!("notified-{kind}"));
    let last = stamp.metadata().and_then(|metadata| metadata.modified());
    if last.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < QUIET_FOR)) {
        return None;
    }
    std::fs::write(stamp, kind).ok()?;
    if config.desktop {
        show_on_desktop(text);
    }
    let url = config.webhook.as_ref()?;
    let body = json!({ "text": text, "kind": kind, "event": event.id, "detail": event.message });
    Some(std::thread::spawn(move || {
        if let Err(error) = post(config, url, body.to_string()) {
            crate::terminal::complain(&format!("notify.webhook: {error:#}"));
        }
    }))
}

/// The kind of thing that waits, and a sentence about it.
fn waiting(Event { name, message, .. }: &Event) -> Option<(&'static str, &'static str)> {
    const APPROVAL: &str = "A call waits for your approval. Run: callward approve";
    const REVIEW: &str = "A server has changed, and waits for your review. Run: callward review";
    let may_wait = matches!(*name, "approval_requested" | "refused" | "drift_detected")
        || name.starts_with("definition_");
    // After a no, the refusal only says what the user "can still run".
    if !may_wait || message.contains("can still run") {
        None
    } else if message.contains("run `callward approve ") {
        Some(("approval", APPROVAL))
    } else {
        message.contains("run `callward review ").then_some(("review", REVIEW))
    }
}

/// A machine without a desktop has no such program, and that is no error.
fn show_on_desktop(text: &str) {
    let (program, arguments) = if cfg!(target_os = "macos") {
        let script = format!("display notification \"{text}\" with title \"Callward\"");
        ("osascript", vec!["-e".into(), script])
    } else if cfg!(windows) {
        let script = format!(
            "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; \
            $icon = New-Object Windows.Forms.NotifyIcon; $icon.Icon = [Drawing.SystemIcons]::Shield; \
            $icon.Visible = $true; $icon.ShowBalloonTip(8000, 'Callward', '{text}', 'Warning'); \
            Start-Sleep 8; $icon.Dispose()"
        );
        ("powershell", vec!["-NoProfile".into(), "-Command".into(), script])
    } else {
        ("notify-send", vec!["Callward".into(), text.into()])
    };
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Ok(mut child) = command.spawn() {
        std::thread::spawn(move || child.wait());
    }
}

#[tokio::main(flavor = "current_thread")]
async fn post(config: &Notify, url: &str, body: String) -> Result<()> {
    let url = web_url(&expand(url, "notify.webhook")?, "notify.webhook")?;
    let request = client(&url)?.post(url).headers(json_headers(&config.headers, "notify.headers")?);
    let response = request.timeout(WEBHOOK_TIMEOUT).body(body).send().await;
    // A webhook's URL is often its secret.
    response.and_then(|it| it.error_for_status()).map_err(reqwest::Error::without_url)?;
    Ok(())
}
