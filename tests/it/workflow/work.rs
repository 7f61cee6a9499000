//! `forecast`, `backtest` and `train` on a file whose prompts grow while its requests stay level.

use std::{fmt::Write, fs};

use super::traffic::{Folder, time};
use crate::command::{failure, stdout};

/// Holds `tokens.csv`, whose prompts are ten times as long in its last hours, and `requests.csv` without them.
fn folder() -> Folder {
    let folder = Folder::new();
    let mut tokens = "timestamp,requests,input_tokens,output_tokens\n".to_owned();
    let mut requests = "timestamp,requests\n".to_owned();
    for minute in 0..600 {
        let count = 600 + minute * minute % 17;
        let prompt = if minute < 450 { 500 } else { 5000 };
        writeln!(tokens, "{},{count},{},{}", time(minute), count * prompt, count * 100).unwrap();
        writeln!(requests, "{},{count}", time(minute)).unwrap();
    }
    fs::write(folder.path("tokens.csv"), tokens).unwrap();
    fs::write(folder.path("requests.csv"), requests).unwrap();
    folder
}

#[test]
fn a_forecast_of_work_rises_with_the_prompts_and_one_of_requests_does_not() {
    let folder = folder();
    let median = |arguments| folder.json(arguments)["steps"][0]["p50"].as_f64().unwrap();
    let (requests, work) = (median("forecast tokens.csv"), median("forecast tokens.csv --work"));
    // The last prompts are three times the mean, and answers are as long as ever.
    assert!((590.0..630.0).contains(&requests) && (2.0..3.1).contains(&(work / requests)), "{work} for {requests}");
    assert_eq!(folder.json("forecast tokens.csv"), folder.json("forecast requests.csv"));
}

#[test]
fn a_backtest_of_work_meets_the_change_of_lengths() {
    let folder = folder();
    stdout(&mut folder.run("backtest tokens.csv --work --model last --forecasts forecasts.csv"));
    let forecasts = folder.read("forecasts.csv");
    let median = |row: Option<&str>| row.unwrap().split(',').nth(2).unwrap().parse::<f64>().unwrap();
    let (first, last) = (median(forecasts.lines().nth(1)), median(forecasts.lines().last()));
    assert!(last > 4.0 * first, "from {first} to {last}");
}

#[test]
fn a_model_learns_work_where_there_are_tokens() {
    let folder = folder();
    let models = folder.json("train tokens.csv requests.csv");
    let loss = |index: usize| models["models"][index]["loss"].as_f64().unwrap();
    assert!(loss(0) > loss(1), "only work has a surprise in it: {models}");
}

#[test]
fn work_cannot_be_asked_of_a_file_without_tokens() {
    let refusal = failure(&mut folder().run("forecast requests.csv --work"), 1);
    assert!(refusal.contains("requests.csv: --work needs the columns input_tokens"), "{refusal}");
}
