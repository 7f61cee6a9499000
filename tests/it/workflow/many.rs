//! Long files of many series, and Parquet.

use std::{fmt::Write, fs, process::Command};

use serde_json::Value;

use super::traffic::{Folder, START, time, wave};
use crate::command::{failure, stdout};

/// `a` is `demand.csv`, `../b` is twice that, and `bad` has a word in its second row.
fn long_file() -> Folder {
    let (folder, mut text) = (Folder::new(), "unique_id,ds,y\n".to_owned());
    for minute in (0..600).filter(|minute| *minute != 590) {
        let requests = (wave(START + minute * 60) * 60.0).round();
        let bad = if minute == 1 { "many".to_owned() } else { requests.to_string() };
        writeln!(text, "a,{time},{requests}\n../b,{time},{}\nbad,{time},{bad}", 2.0 * requests, time = time(minute))
            .unwrap();
    }
    fs::write(folder.path("long.csv"), text).unwrap();
    folder
}

fn despite_one_failure(folder: &Folder, arguments: &str) -> Value {
    let output = folder.run(arguments).args(["--output", "json"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && said.contains("error: bad: long.csv, line 7"), "{said}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn each_series_gets_what_it_would_alone_and_a_bad_one_stops_no_other() {
    let folder = long_file();
    let forecasts = despite_one_failure(&folder, "forecast long.csv --forecasts out.csv");
    assert_eq!(forecasts["series"][1]["steps"], folder.json("forecast demand.csv")["steps"]);
    assert_eq!((&forecasts["series"][0]["series"], &forecasts["failed"][0]["series"]), (&"../b".into(), &"bad".into()));
    assert_eq!(folder.read("out.csv").lines().count(), 1 + 2 * 15);

    let tests = despite_one_failure(&folder, "backtest long.csv");
    assert_eq!(tests["series"][1]["models"], folder.json("backtest demand.csv")["models"]);

    let trained = despite_one_failure(&folder, "train long.csv");
    assert_eq!(trained["models"][1]["checksum"], folder.json("train demand.csv")["models"][0]["checksum"]);
    assert!(folder.path("..-b.safetensors").exists());

    assert_eq!(folder.json("forecast long.csv --where unique_id=a")["steps"], forecasts["series"][1]["steps"]);
    assert!(failure(&mut folder.run("forecast long.csv --html page.html"), 1).contains("--where"));
}

#[test]
fn parquet_goes_to_and_from_pandas() {
    let folder = Folder::new();
    let pandas = |code: &str| {
        stdout(
            Command::new("python3").current_dir(folder.path("")).args(["-c", &format!("import pandas as pd\n{code}")]),
        )
    };
    pandas(
        "demand = pd.read_csv('demand.csv', parse_dates=['timestamp'])
demand.to_parquet('snappy.parquet')
demand.set_index('timestamp').to_parquet('zstd.parquet', compression='zstd')
demand['timestamp'] = demand['timestamp'].dt.tz_convert('Asia/Tokyo').dt.tz_localize(None).astype('datetime64[ns]')
demand.sample(frac=1, random_state=0).to_parquet('local.parquet', compression='gzip')",
    );
    let expected = folder.json("forecast demand.csv --forecasts out.parquet");
    for arguments in ["snappy.parquet", "zstd.parquet", "local.parquet --time-zone Asia/Tokyo"] {
        assert_eq!(folder.json(&format!("forecast {arguments}")), expected, "{arguments}");
    }
    let read = pandas("last = pd.read_parquet('out.parquet').iloc[-1]\nprint(last['timestamp'], round(last['p50']))");
    assert_eq!(read.trim(), format!("2026-01-05 10:14:00+00:00 {:.0}", expected["steps"][14]["p50"].as_f64().unwrap()));

    fs::write(folder.path("cut.parquet"), &fs::read(folder.path("snappy.parquet")).unwrap()[..500]).unwrap();
    assert!(failure(&mut folder.run("forecast cut.parquet"), 1).contains("Parquet"));
}
