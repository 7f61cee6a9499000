//! Chromium on a screen 390 px wide, under the control of chromedriver.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    command::stdout,
    rig::{Process, free_port, get, http_client, require, send, wait_until},
};

pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';
pub const END: char = '\u{e010}';

pub struct Browser {
    session: String,
    _driver: Process,
    _folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        require(&["chromium", "chromedriver"]);
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}"));
        let (driver, url) = (Process::spawn(command, &folder.path().join("log")), format!("http://127.0.0.1:{port}"));
        wait_until("chromedriver", || get(&format!("{url}/status")).0, |status| *status == 200);

        let mut flags = vec!["--headless", "--disable-gpu", "--disable-quic", "--disable-component-update"];
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // It does not start as root with its sandbox on.
        flags.extend((stdout(Command::new("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
        let screen = json!({"deviceMetrics": {"width": 390, "height": 844, "touch": false, "mobile": false}});
        let options = json!({"goog:chromeOptions": {"args": flags, "mobileEmulation": screen}});
        let session = post(&format!("{url}/session"), &json!({"capabilities": {"alwaysMatch": options}}));
        let session = format!("{url}/session/{}", session["sessionId"].as_str().unwrap());
        Self { session, _driver: driver, _folder: folder }
    }

    pub fn open(&self, url: &str) {
        post(&format!("{}/url", self.session), &json!({"url": url}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        post(&format!("{}/execute/sync", self.session), &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// What a reader sees of the first element that matches.
    pub fn text(&self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({})?.innerText ?? ''", json!(selector)));
        text.as_str().unwrap().to_owned()
    }

    pub fn press(&self, key: char) {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.act(&json!({"type": "key", "id": "keyboard", "actions": strokes}));
    }

    pub fn hover(&self, selector: &str) {
        let found = format!("const it = document.querySelector({}); it.scrollIntoView()", json!(selector));
        let area = self.evaluate(&format!("(() => {{ {found}; return it.getBoundingClientRect() }})()"));
        let [x, y] = [("left", "right"), ("top", "bottom")]
            .map(|(from, to)| area[from].as_f64().unwrap().midpoint(area[to].as_f64().unwrap()) as u32);
        self.act(&json!({"type": "pointer", "id": "mouse", "actions": [{"type": "pointerMove", "x": x, "y": y}]}));
    }

    #[track_caller]
    pub fn assert_all_in_view(&self) {
        let is_outside = "it => it.getBoundingClientRect().right > 390 || it.getBoundingClientRect().left < 0";
        let outside = format!("[...document.querySelectorAll('main *')].filter({is_outside})");
        assert_eq!(self.evaluate(&format!("{outside}.map(it => it.outerHTML.slice(0, 99))")), json!([]));
    }

    fn act(&self, actions: &Value) {
        post(&format!("{}/actions", self.session), &json!({"actions": [actions]}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        send(http_client(None).build().unwrap().delete(&self.session));
    }
}

fn post(url: &str, body: &Value) -> Value {
    let (status, reply) = send(http_client(None).build().unwrap().post(url).body(body.to_string()));
    assert_eq!(status, 200, "{reply}");
    serde_json::from_str::<Value>(&reply).unwrap()["value"].take()
}
