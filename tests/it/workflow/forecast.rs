//! What `forecast` and `backtest` explain, and what they can be told.

use std::{fmt::Write, fs};

use serde_json::Value;

use super::traffic::{Folder, time};
use crate::command::{failure, stdout};

fn scaler(name: &str, model: &str) -> String {
    let spec = format!("{{scaleTargetRef: {{kind: Deployment, name: {name}}}, maxReplicas: 40, forecast: {model}}}");
    format!("apiVersion: foresail.dev/v1alpha1\nkind: PredictiveScaler\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

#[test]
fn an_event_flag_raises_the_forecast_and_shows_as_a_part_in_every_format() {
    let folder = Folder::new();
    let command =
        format!("forecast demand.csv --event {},{},2 --holiday 2026-01-09 --html page.html", time(605), time(700));
    let (plain, raised) = (folder.json("forecast demand.csv"), folder.json(&command));
    let median = |of: &Value, lead: usize| of["steps"][lead]["p50"].as_f64().unwrap();
    assert!(
        (median(&raised, 4) - median(&plain, 4)).abs() < 1e-3
            && (median(&raised, 5) / median(&plain, 5) - 2.0).abs() < 1e-3
    );
    let parts: f64 = raised["steps"][5]["parts"].as_object().unwrap().values().filter_map(Value::as_f64).sum();
    assert!((parts - median(&raised, 5)).abs() < 0.01);
    assert!(folder.read("page.html").contains("<th>events</th>"));

    let text = stdout(&mut folder.run(&command));
    let rows = text.lines().skip_while(|line| !line.contains("MADE OF")).skip(1).take_while(|line| !line.is_empty());
    let values: Vec<f64> = rows.map(|row| row.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    assert!(values.len() == 6 && (values[..5].iter().sum::<f64>() - values[5]).abs() < 1e-9, "{text}");
    assert!(
        failure(&mut folder.run(&format!("forecast demand.csv --event {},{},0", time(0), time(9))), 2)
            .contains("above 0")
    );
}

#[test]
fn a_long_horizon_goes_by_the_hour_or_the_day_and_says_when_history_is_short() {
    let folder = Folder::new();
    folder.write_demand("week.csv", (0..7 * 1440).step_by(60), 3600.0);
    let (hours, days) =
        (folder.json("forecast week.csv --horizon 7d"), folder.json("forecast week.csv --horizon 90d --by day"));
    assert_eq!([&hours, &days].map(|it| it["steps"].as_array().unwrap().len()), [168, 90]);
    assert!((days["steps"][0]["p50"].as_f64().unwrap() / 864_000.0 - 1.0).abs() < 0.05, "{}", days["steps"][0]);
    assert!(hours["warnings"][0].is_null() && days["warnings"][0].as_str().unwrap().contains("too short"));
    let daily = &folder.json("forecast week.csv --step 1d")["steps"][0];
    assert!(daily["p99"].as_f64() > daily["p50"].as_f64());
    assert!(failure(&mut folder.run("backtest week.csv --horizon 7d"), 1).contains("only `forecast`"));
}

#[test]
fn a_winner_is_named_only_beyond_noise_and_its_errors_are_broken_down() {
    let folder = Folder::new();
    let test = folder.json("backtest demand.csv --horizon 5m");
    assert!(
        test["winner"].is_null()
            || test["models"][1]["loss"].as_f64() > test["models"][0]["loss"].as_f64().map(|it| it * 1.01)
    );
    let best = &test["models"][0];
    assert_eq!(["byHour", "byWeekday", "byLead"].map(|key| best[key].as_array().unwrap().len()), [4, 1, 5]);

    stdout(&mut folder.run("backtest demand.csv --horizon 5m --forecasts own.csv"));
    assert!(stdout(&mut folder.run("backtest demand.csv --horizon 5m --compare own.csv")).contains("No winner"));

    let mut exact = "origin,timestamp,p50,p90,p95\n".to_owned();
    for (origin, lead) in (400..585).flat_map(|origin| (0..5).map(move |lead| (origin, lead))) {
        let came = (super::traffic::wave(super::traffic::START + 60 * (origin + lead)) * 60.0).round();
        writeln!(exact, "{},{},{came},{came},{came}", time(origin), time(origin + lead)).unwrap();
    }
    fs::write(folder.path("exact.csv"), exact).unwrap();
    let test = folder.json("backtest demand.csv --horizon 5m --compare exact.csv --replica-rate 0.1");
    assert_eq!(
        (&test["winner"], test["models"][0]["lateRequests"].as_f64().map(f64::round)),
        (&"exact.csv".into(), Some(0.0))
    );
    assert!(test["models"][0]["gpuHours"].as_f64() < test["models"][1]["gpuHours"].as_f64());
}

#[test]
fn a_pinned_model_is_used_and_another_services_gets_a_warning() {
    let folder = Folder::new();
    fs::write(folder.path("llama.yaml"), scaler("llama", "{}")).unwrap();
    let train = format!(
        "train demand.csv --scaler llama.yaml --model regression --until {} --config-map own --output configmap",
        time(400)
    );
    let config_map = stdout(&mut folder.run(&train));
    let pin = "{model: {configMapKeyRef: {name: own, key: model}}}";
    for name in ["llama", "qwen"] {
        fs::write(folder.path(&format!("{name}.yaml")), format!("{}---\n{config_map}", scaler(name, pin))).unwrap();
    }
    assert!(
        folder.json("forecast demand.csv --scaler llama.yaml")["model"]
            .as_str()
            .unwrap()
            .starts_with("regression (pinned")
    );
    assert!(
        folder.json("backtest demand.csv --scaler llama.yaml")["models"].to_string().contains("regression (pinned")
    );
    let simulated = folder.stderr(&format!("simulate --demand demand.csv --from {} --scaler qwen.yaml", time(500)));
    assert!(
        simulated.contains("pins the model") && simulated.contains("trained for the scaler \"llama\""),
        "{simulated}"
    );
    assert!(!folder.stderr("forecast demand.csv --scaler llama.yaml").contains("another service"));

    folder.write_demand("busy.csv", 0..600, 600.0);
    assert!(folder.stderr("forecast busy.csv --scaler llama.yaml").contains("another service"));
    fs::write(folder.path("alone.yaml"), scaler("llama", pin)).unwrap();
    assert!(folder.stderr("forecast demand.csv --scaler alone.yaml").contains("the default model stands in"));
}

#[test]
fn a_scaler_may_come_through_a_pipe() {
    let folder = Folder::new();
    for command in ["forecast demand.csv", "backtest demand.csv", "train demand.csv"] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, scaler("llama", "{horizon: 5m}").as_bytes()).unwrap();
        drop(writer);
        let printed = stdout(folder.run(&format!("{command} --scaler /dev/stdin")).stdin(reader));
        assert!(!printed.is_empty(), "{command}");
    }
}
