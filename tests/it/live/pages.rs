//! The status page in a real browser, on a phone's screen.

use serde_json::json;

use super::{
    browser::{Browser, END, ENTER, TAB},
    pools::{pooled_service, pools},
};
use crate::{
    command::foresail,
    rig::{Load, Process, Rig, free_port, get, wait_until},
};

fn wait_for_refresh(browser: &Browser) {
    browser.evaluate("document.querySelector('main').id = 'old'");
    wait_until("a refresh", || browser.evaluate("document.querySelector('main').id"), |id| id != "old");
}

#[test]
fn the_demos_charts_give_values_to_pointer_and_keyboard_and_a_refresh_keeps_the_readers_place() {
    let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
    let mut command = foresail();
    command.args(["demo", "--serve", &address]);
    let (mut demo, url) = (Process::spawn(command, &folder.path().join("log")), format!("http://{address}"));
    wait_until("the page", || get(&url).0, |status| *status == 200);
    let browser = Browser::start();
    browser.open(&url);
    assert!(browser.text("main").contains("synthetic traffic"));
    browser.assert_all_in_view();

    browser.press(TAB);
    wait_for_refresh(&browser);
    browser.press(ENTER);
    wait_until("a scaler's page", || browser.text("h1"), |title| title.starts_with("demo/llama"));
    browser.assert_all_in_view();
    let read_out = || browser.text(".plot output:not([hidden])");
    for key in [TAB, TAB, END] {
        browser.press(key);
    }
    wait_for_refresh(&browser);
    assert!(read_out().contains(" UTC: forecast now "), "{}", read_out());

    browser.open(&format!("{url}/scalers/demo/llama-shadow/"));
    assert!(browser.text("main").contains("Would have planned"));
    browser.hover(".plot");
    assert!(read_out().contains("forecast 15m before") && read_out().contains("actual"), "{}", read_out());
    assert_eq!(browser.evaluate("document.querySelectorAll('[src], link').length"), 0);

    for path in ["scalers/demo/nobody", "scalers/demo/llama/", "no/such/page/at/all"] {
        browser.open(&format!("{url}/{path}"));
        assert_eq!(browser.evaluate("document.querySelector('a').href"), format!("{url}/"), "{path}");
    }
    assert_eq!(get(&format!("{url}/scalers/demo/nobody")).0, 404);
    demo.kill();
    wait_until("a warning", || browser.evaluate("document.querySelector('main').className"), |it| it == "unreachable");
}

#[test]
fn under_serve_it_shows_no_scalers_pools_faults_long_names_and_five_hundred() {
    let (rig, address) = (Rig::start(), format!("127.0.0.1:{}", free_port()));
    let (_serve, browser) = (rig.serve(&[&format!("--status-listen={address}"), "--interval=3s"]), Browser::start());
    let show = |path: &str, wanted: &str| {
        let text = || {
            browser.open(&format!("http://{address}/{path}"));
            browser.text("main")
        };
        wait_until(wanted, text, |text| text.contains(wanted));
        browser.assert_all_in_view();
    };
    show("", "There are no PredictiveScalers yet");

    let _engine = pooled_service(&rig, Load::steady(0.5));
    rig.cluster.add_scaler("llama", &pools());
    show("scalers/serving/llama", "on-demand");
    let long_name = "x".repeat(63);
    rig.cluster.add_scaler(&long_name, &json!({}));
    show(&format!("scalers/serving/{long_name}"), "TargetNotFound");

    for number in 2..500 {
        rig.cluster.add_scaler(&format!("model-{number}"), &json!({}));
    }
    show("", "Need attention\n499");
    assert_eq!(browser.evaluate("document.querySelectorAll('tbody tr').length"), 500);
    assert!(browser.text("tbody tr:last-child").starts_with("serving/llama"), "those in trouble come first");
}
