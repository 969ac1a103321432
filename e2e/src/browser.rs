//! Headless Chromium, through WebDriver.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::http::request;
use crate::{Server, checkout, holds, wait_for};

pub struct Browser {
    session: String,
    _driver: Server,
}

fn post(url: &str, body: Value) -> Value {
    let reply = request(|client| client.post(url).json(&body)).unwrap();
    serde_json::from_str::<Value>(&reply).unwrap()["value"].take()
}

impl Browser {
    pub const TAB: char = '\u{E004}';
    pub const ENTER: char = '\u{E007}';

    pub fn start() -> Browser {
        let driver = Server::start(|port, folder| {
            let mut command = Command::new("chromedriver");
            command.arg(format!("--port={port}")).env("TMPDIR", folder);
            command
        });
        let mut flags = Vec::from_iter(
            "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
             --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars"
                .split(' '),
        );
        // As root it does not start otherwise.
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session =
            post(&format!("{}/session", driver.url), json!({"capabilities": {"alwaysMatch": wanted}}));
        Browser {
            session: format!("{}/session/{}", driver.url, session["sessionId"].as_str().unwrap()),
            _driver: driver,
        }
    }

    fn call(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body)
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, url: &str) {
        self.call("url", json!({"url": url}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until one element that `selector` finds shows all of `texts`, and gives its text.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, texts: &[&str]) -> String {
        wait_for(&format!("{texts:?} in {selector}"), || {
            let all = self.evaluate(&format!(
                "[...document.querySelectorAll({})].map(it => it.innerText)",
                json!(selector)
            ));
            let found = all
                .as_array()
                .unwrap()
                .iter()
                .flat_map(Value::as_str)
                .find(|shown| texts.iter().all(|it| shown.contains(it)));
            found.map(str::to_owned).ok_or_else(|| self.evaluate("document.body.innerText").to_string())
        })
    }

    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.call(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        );
    }

    /// Presses Tab until the element with this text or label has the focus.
    #[track_caller]
    pub fn tab_to(&self, name: &str) {
        wait_for(&format!("the focus to reach {name}"), || {
            self.press(&Browser::TAB.to_string());
            let focused =
                self.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText");
            holds(focused == name, focused)
        });
    }

    /// `scheme` is the system's: `light` or `dark`.
    pub fn emulate(&self, scheme: &str, width: u32) {
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 500, "deviceScaleFactor": 1, "mobile": false}),
        );
    }

    /// Of the whole page, into `target/screenshots`.
    pub fn screenshot(&self, name: &str) {
        let (folder, shot) = (
            checkout().join("target/screenshots"),
            self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true})),
        );
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(
            folder.join(format!("{name}.png")),
            BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap(),
        )
        .unwrap();
    }

    /// Script errors, failed requests and whatever the page's policy has blocked.
    pub fn complaints(&self) -> Value {
        self.call("se/log", json!({"type": "browser"}))
    }
}
