//! `simulate --spot`, on four hours of steady traffic.

use std::{fmt::Write, fs, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::command::{failure, foresail, stdout};

fn simulate(folder: &TempDir, recording: &str, prices: &str) -> Command {
    let mut demand = "timestamp,requests\n".to_owned();
    (0..240).for_each(|minute| writeln!(demand, "{},600", 1_767_571_200 + 60 * minute).unwrap());
    fs::write(folder.path().join("demand.csv"), demand).unwrap();
    fs::write(folder.path().join("spot.csv"), recording).unwrap();
    let mut command = foresail();
    command.current_dir(folder.path()).args(["simulate", "--demand", "demand.csv", "--spot", "spot.csv"]);
    command.args(["--reserved", "2", "--output", "json"]).args(prices.split(' '));
    command
}

/// Spend and late share of Foresail, all on-demand and 50/50.
fn outcomes(recording: &str) -> [(f64, f64); 3] {
    let folder = TempDir::new().unwrap();
    let result = stdout(&mut simulate(&folder, recording, "--price on-demand=4 --price spot=1"));
    let rows = &serde_json::from_str::<Value>(&result).unwrap()["strategies"];
    [0, 1, 2].map(|row| (rows[row]["spend"].as_f64().unwrap(), rows[row]["lateShare"].as_f64().unwrap()))
}

#[test]
fn spot_that_never_fails_serves_the_same_load_at_its_own_price() {
    let [foresail, on_demand, half] = outcomes("offset_s,a\n0,50\n90000,50\n");
    assert!((foresail.0 / on_demand.0 - 0.25).abs() < 0.03, "{foresail:?} {on_demand:?}");
    assert!(half.0 > 0.6 * on_demand.0, "{half:?} {on_demand:?}");
    assert!(foresail.1 < 0.01);
}

#[test]
fn when_spot_dries_up_a_fixed_split_stays_short_and_foresail_does_not() {
    let [foresail, on_demand, half] = outcomes("offset_s,a\n0,50\n3000,0\n90000,0\n");
    assert!(foresail.0 < on_demand.0 && foresail.1 < 0.12 && half.1 > 0.4, "{foresail:?} {on_demand:?} {half:?}");
}

#[test]
fn a_recording_saved_by_a_spreadsheet_gives_the_same_result() {
    let clean = outcomes("offset_s,a\n0,50\n3000,0\n90000,0\n");
    assert_eq!(outcomes("offset_s,a,\n0,50,\n\"3,000\",0,\n\"90,000\",0,\n"), clean);
}

#[test]
fn a_zone_without_a_price_and_a_bad_count_are_refused() {
    let folder = TempDir::new().unwrap();
    let unpriced = &mut simulate(&folder, "offset_s,a,b\n0,1,1\n60,1,1\n", "--price on-demand=4 --price a:spot=1");
    assert!(failure(unpriced, 1).contains("no spot price in b"));
    let negative = &mut simulate(&folder, "offset_s,a\n0,1\n60,-1\n", "--price on-demand=4 --price spot=1");
    assert!(failure(negative, 1).contains("spot.csv, line 3"));
}
