//! Headless Chromium, driven through its DevTools protocol on a pipe.

use std::{path::Path, process::Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use crate::wait::{PATIENCE, eventually};

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --no-first-run \
    --disable-dev-shm-usage --disable-quic --disable-background-networking \
    --disable-component-update --disable-sync --no-proxy-server";
/// No name resolves, so it can reach nothing but the test's own servers.
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
/// False while the page loads, then a promise of its next frame. Chromium sees to `autofocus` in
/// the first, and complains if a test has moved the focus sooner than a user could.
const DRAWN: &str = "document.readyState == 'complete' && new Promise(requestAnimationFrame)";

/// One tab. The browser ends when this is dropped.
pub struct Browser {
    commands: ChildStdin,
    replies: BufReader<ChildStdout>,
    sent: u64,
    session: Value,
    /// Console messages, exceptions, failed requests and breaches of a policy.
    pub complaints: Vec<Value>,
    _process: Child,
    _profile: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let profile = tempfile::tempdir().expect("a temporary folder");
        let mut command = Command::new("sh");
        // The pipe is descriptors 3 and 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 >/dev/null"#, "sh", NO_NAMES]);
        command.args(FLAGS.split_whitespace());
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.kill_on_drop(true).spawn().expect("to start");
        let mut browser = Self {
            commands: process.stdin.take().expect("a pipe"),
            replies: BufReader::new(process.stdout.take().expect("a pipe")),
            sent: 0,
            session: Value::Null,
            complaints: Vec::new(),
            _process: process,
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"})).await;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = browser.call("Target.attachToTarget", attach).await["sessionId"].take();
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true})).await;
        browser.call("Runtime.enable", json!({})).await;
        browser.call("Log.enable", json!({})).await;
        browser
    }

    /// The result of a method of the protocol, or null if it is refused.
    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut command = json!({"id": self.sent, "method": method, "params": params});
        if !self.session.is_null() {
            command["sessionId"] = self.session.clone();
        }
        let gone = "a running Chromium; is `chromium` on PATH?";
        self.commands.write_all(format!("{command}\0").as_bytes()).await.expect(gone);
        loop {
            let mut bytes = Vec::new();
            let read = tokio::time::timeout(PATIENCE, self.replies.read_until(0, &mut bytes)).await;
            read.expect("a reply in time").expect(gone);
            bytes.pop();
            let mut message: Value = serde_json::from_slice(&bytes).expect(gone);
            match message["method"].as_str() {
                Some("Log.entryAdded") if message["params"]["entry"]["level"] == "verbose" => {}
                Some("Log.entryAdded" | "Runtime.exceptionThrown" | "Runtime.consoleAPICalled") => {
                    self.complaints.push(message["params"].take());
                }
                _ if message["id"] == self.sent => return message["result"].take(),
                _ => {}
            }
        }
    }

    pub async fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url})).await;
        self.wait_until(&format!(
            "location.href == {} && document.readyState == 'complete'",
            json!(url)
        ))
        .await;
    }

    pub async fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", params).await["result"]["value"].take()
    }

    pub async fn wait_until(&mut self, condition: &str) {
        eventually(condition, async || (self.evaluate(condition).await == true).then_some(()))
            .await;
    }

    /// Waits until the first element that matches shows this text.
    pub async fn wait_for(&mut self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        let shown = format!("document.querySelector({selector})?.innerText.includes({text})");
        self.wait_until(&format!("document.readyState == 'complete' && {shown}")).await;
    }

    /// Waits until just so many elements match and can be seen.
    pub async fn wait_for_count(&mut self, selector: &str, count: usize) {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.wait_until(&format!("{all}.filter(it => it.checkVisibility()).length == {count}"))
            .await;
    }

    /// Types into an element, in place of what it holds.
    pub async fn fill(&mut self, selector: &str, text: &str) {
        self.focus(selector).await;
        self.evaluate("document.activeElement.select()").await;
        self.call("Input.insertText", json!({"text": text})).await;
    }

    /// Works a control by keyboard: Enter for a link, and the space bar for the rest.
    pub async fn press(&mut self, selector: &str) {
        self.focus(selector).await;
        let is_link = self.evaluate("document.activeElement.matches('a')").await == true;
        let (key, text, code) = if is_link { ("Enter", "\r", 13) } else { (" ", " ", 32) };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event).await;
        }
    }

    /// Presses a key, wherever the focus is.
    pub async fn strike(&mut self, key: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({"type": kind, "key": key})).await;
        }
    }

    /// Presses Tab until the element has the focus, which shows that a keyboard can reach it.
    pub async fn tab_to(&mut self, selector: &str) {
        self.wait_for(selector, "").await;
        self.evaluate(DRAWN).await;
        for _ in 0..200 {
            if self.evaluate(&format!("document.activeElement.matches({})", json!(selector))).await
                == true
            {
                return;
            }
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": "Tab", "windowsVirtualKeyCode": 9});
                self.call("Input.dispatchKeyEvent", event).await;
            }
        }
        unreachable!("Tab does not lead to {selector}");
    }

    /// Stands in for the system's dialog, for the input that has the focus.
    pub async fn choose_file(&mut self, path: &Path) {
        let input =
            self.call("Runtime.evaluate", json!({"expression": "document.activeElement"})).await;
        let choice = json!({"objectId": input["result"]["objectId"], "files": [path]});
        self.call("DOM.setFileInputFiles", choice).await;
    }

    async fn focus(&mut self, selector: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        let take = format!("{element}?.focus(), document.activeElement == {element}");
        self.wait_until(&format!("{DRAWN}.then(() => ({take}))")).await;
    }
}
