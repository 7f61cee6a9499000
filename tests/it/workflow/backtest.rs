//! `backtest` and `forecast`.

use std::fs;

use serde_json::Value;

use super::traffic::{Folder, START, time, wave};
use crate::command::{failure, stdout};

fn model<'a>(result: &'a Value, name: &str) -> &'a Value {
    result["models"].as_array().unwrap().iter().find(|model| model["name"] == name).unwrap()
}

fn loss(result: &Value, name: &str) -> f64 {
    model(result, name)["loss"].as_f64().unwrap()
}

#[test]
fn every_step_is_an_origin_and_values_are_in_the_files_unit() {
    let folder = Folder::new();
    stdout(&mut folder.run(&format!("backtest demand.csv --from {} --forecasts out.csv", time(580))));
    let written = folder.read("out.csv");
    let mut lines = written.lines();
    assert_eq!(lines.next(), Some("origin,timestamp,p50,p90,p95"));
    assert_eq!(lines.clone().count(), 20 * 15);
    for (line, row) in lines.zip(0..) {
        let cells: Vec<&str> = line.split(',').collect();
        let (origin, minute) = (580 + row / 15, 580 + row / 15 + row % 15);
        assert_eq!(cells[..2], [time(origin), time(minute)]);
        let quantiles: Vec<f64> = cells[2..].iter().map(|cell| cell.parse().unwrap()).collect();
        assert!(quantiles.is_sorted(), "{line}");
        assert!((0.5..2.0).contains(&(quantiles[0] / 60.0 / wave(START + minute * 60))), "{line}");
    }
}

#[test]
fn a_teams_own_forecasts_are_scored_as_the_built_in_ones_are() {
    let folder = Folder::new();
    stdout(&mut folder.run("backtest demand.csv --model last --forecasts own.csv"));
    let result = folder.json("backtest demand.csv --compare own.csv --html report.html");
    assert!((loss(&result, "own.csv") / loss(&result, "last") - 1.0).abs() < 1e-4, "{result}");
    assert!(loss(&result, "blend") < loss(&result, "last"), "{result}");

    let page = folder.read("report.html");
    assert!(page.contains("own.csv") && page.contains("Calibration") && page.contains("<svg"));
}

#[test]
fn forecasts_with_a_cutoff_are_scored_as_from_the_step_after_it_and_crossed_ones_get_a_warning() {
    let folder = Folder::new();
    let table = |header: &str, origin, quantiles: &str| {
        let rows: Vec<_> = (500..515).map(|step| format!("{},{},{quantiles}", time(origin), time(step))).collect();
        format!("{header},p50,p90,p95\n{}", rows.join("\n"))
    };
    fs::write(folder.path("a.csv"), table("origin,timestamp", 500, "600,700,800")).unwrap();
    fs::write(folder.path("b.csv"), table("cutoff,ds", 499, "600,700,800")).unwrap();
    fs::write(folder.path("crossed.csv"), table("cutoff,ds", 499, "600,500,800")).unwrap();
    let result = folder.json("backtest demand.csv --model last --compare a.csv --compare b.csv");
    assert!((loss(&result, "a.csv") - loss(&result, "b.csv")).abs() < 1e-12, "{result}");
    let said = folder.run("backtest demand.csv --model last --compare crossed.csv").output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("crossed.csv, line 2: P90 is under P50"));
}

#[test]
fn forecasts_that_start_after_their_origin_are_refused() {
    let folder = Folder::new();
    fs::write(folder.path("own.csv"), format!("origin,timestamp,p50,p90,p95\n{},{},1,2,3\n", time(500), time(501)))
        .unwrap();
    let refusal = failure(&mut folder.run("backtest demand.csv --compare own.csv"), 1);
    assert!(refusal.contains("own.csv, line 2") && refusal.contains("first step not yet seen"), "{refusal}");
}

#[test]
fn a_model_file_is_tested_only_after_its_training_ends() {
    let folder = Folder::new();
    stdout(&mut folder.run(&format!("train demand.csv --until {} --save trial", time(540))));
    let result = folder.json("backtest demand.csv --model trial");
    assert_eq!(result["from"], time(540));
    assert!(loss(&result, "trial") < loss(&result, "last"), "{result}");

    let refusal = failure(&mut folder.run(&format!("backtest demand.csv --model trial --from {}", time(539))), 1);
    assert!(refusal.contains(&format!("trained on demand until {}", time(540))), "{refusal}");
}

#[test]
fn forecast_gives_the_15_minutes_after_the_file() {
    let folder = Folder::new();
    let outlook = folder.json("forecast demand.csv");
    let steps = outlook["steps"].as_array().unwrap();
    assert_eq!((steps.len(), &steps[0]["timestamp"]), (15, &Value::from(time(600))));
    assert!((steps[0]["p50"].as_f64().unwrap() / 60.0 - wave(START + 600 * 60)).abs() < 2.0, "{outlook}");
    assert!(stdout(&mut folder.run("forecast demand.csv --horizon 1h")).contains(&time(659)));
}

#[test]
fn the_user_is_told_what_the_values_were_taken_as() {
    let told = failure(&mut Folder::new().run("forecast demand.csv --model last"), 0);
    assert!(told.contains("taken as counts of requests in each 1m"), "{told}");
}
