//! `foresail cost`, on usage small enough to work out by hand.

use std::{fmt::Write, fs, ops::Range, process::Command};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    command::{failure, foresail, stdout},
    rig::{Prometheus, Samples, now},
};

pub const PRICES: &str = "--price reserved=2 --price on-demand=5";
pub const POOLS_EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/examples/pools.yaml");

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        fs::write(self.0.path().join(name), text).unwrap();
        self
    }

    /// Each hour from Monday 5 January 2026 gets the rows that `cells` gives it, separated by bars.
    pub fn hourly(&self, name: &str, header: &str, hours: Range<i64>, cells: impl Fn(i64) -> String) -> &Self {
        let mut text = format!("timestamp,{header}\n");
        for hour in hours {
            let time = "2026-01-05T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(hour);
            cells(hour).split('|').for_each(|row| writeln!(text, "{time},{row}").unwrap());
        }
        self.write(name, &text)
    }

    /// Four replicas, six for half of each day, and ten for a quarter.
    pub fn daily_peak(&self, name: &str, hours: Range<i64>) -> &Self {
        self.hourly(name, "replicas", hours, |hour| [4, 4, 6, 10][(hour % 24 / 6) as usize].to_string())
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn cost(&self, arguments: &str) -> Command {
        let mut command = foresail();
        command.current_dir(self.0.path()).arg("cost").args(arguments.split_whitespace());
        command
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&stdout(self.cost(arguments).args(["--output", "json"]))).unwrap()
    }
}

#[track_caller]
pub fn assert_figures(review: &Value, expected: &[(&str, f64)]) {
    for (path, figure) in expected {
        let found = review.pointer(path).and_then(Value::as_f64);
        assert!(found.is_some_and(|found| (found - figure).abs() < 1e-3), "{path} is {found:?}, not {figure}");
    }
}

#[test]
fn it_reserves_what_is_busy_more_than_the_break_even_and_shows_the_risk() {
    let review = Desk::new().daily_peak("a.csv", 0..24).json(&format!("--usage a.csv {PRICES}"));
    assert_figures(
        &review,
        &[
            ("/recommended/reservedReplicas", 6.0),
            ("/recommended/cost", 6.0 * 2.0 * 24.0 + 4.0 * 5.0 * 6.0),
            ("/recommended/savingAgainstOnDemand", 720.0 - 408.0),
            ("/commitments/0/breakEvenUtilization", 0.4),
            ("/commitments/0/scenarios/0/cost", 288.0 + 2.0 * 5.0 * 6.0),
            ("/commitments/0/curves/0/points/80/nodes", 10.0),
            ("/spend/total/cost", 720.0),
        ],
    );
    assert!(review["warnings"][0].as_str().unwrap().contains("28"));
}

#[test]
fn overlapping_exports_count_once_and_a_gap_is_not_billed() {
    let desk = Desk::new();
    desk.daily_peak("a.csv", 0..400).daily_peak("b.csv", 300..600).daily_peak("c.csv", 696..768);
    let review = desk.json(&format!("--usage c.csv a.csv --usage b.csv {PRICES}"));
    assert_figures(&review, &[("/daysObserved", 28.0), ("/recommended/cost", 28.0 * 408.0)]);
    assert_eq!(review["warnings"], serde_json::json!([]));
    assert_figures(&review, &[("/commitments/0/curves/2/points/100/nodes", 10.0)]);
}

#[test]
fn services_that_peak_in_turn_share_whole_nodes_of_their_gpu() {
    let desk = Desk::new();
    desk.hourly("a.csv", "scaler,gpu_model,replicas", 0..24, |hour| {
        let day = if hour < 6 { 13 } else { 2 };
        format!("chat,NVIDIA H100,{day}|batch,NVIDIA-H100,{}|embed,L4,1", 15 - day)
    });
    let review =
        desk.json(&format!("--usage a.csv {PRICES} --price L4:reserved=9 --gpus-per-node 8 --committed H100=1"));
    let expected = [
        ("/commitments/0/existingNodes", 1.0),
        ("/commitments/0/addNodes", 1.0),
        ("/commitments/0/savingAgainstToday", 8.0 * 3.0 * 24.0),
        ("/commitments/1/addNodes", 0.0),
    ];
    assert_figures(&review, &expected);
    assert!(failure(&mut desk.cost(&format!("--usage a.csv {PRICES} --committed A100=1")), 1).contains("H100, L4"));
}

#[test]
fn a_long_commitment_in_a_price_list_can_beat_spot() {
    let desk = Desk::new();
    desk.hourly("a.csv", "replicas", 0..24, |_| "16".into()).write(
        "list.csv",
        "instance,gpu,gpus,region,on_demand_usd_h,spot_usd_h,commit_1y_usd_h,commit_3y_usd_h\n\
         big,H100,8,north,88,50,61,39\nbig,H100,8,south,88,20,61,39\n",
    );
    let arguments = "--usage a.csv --price-list list.csv --max-spot-percent 100";
    assert!(failure(&mut desk.cost(arguments), 1).contains("--region"));
    let north = desk.json(&format!("{arguments} --region north"));
    assert_eq!(north["commitments"][0]["term"], "commit 3y");
    assert_figures(&north, &[("/recommended/cost", 2.0 * 39.0 * 24.0), ("/commitments/0/terms/0/bestAddNodes", 0.0)]);
    let south = desk.json(&format!("{arguments} --region south"));
    assert_figures(&south, &[("/recommended/addGpus", 0.0), ("/commitments/0/scenarios/2/cost", 2.0 * 88.0 * 24.0)]);
}

#[test]
fn spend_is_told_by_pool_scaler_and_team_and_survives_being_saved() {
    let desk = Desk::new();
    let header =
        "scaler,team,pool,capacity_type,replicas,gpus,busy_gpus,reserved_replicas,price_per_replica_hour,requests";
    desk.hourly("a.csv", header, 0..10, |_| {
        "chat,web,own,Reserved,3,6,3,4,4,9000|chat,web,burst,OnDemand,1,2,,,11,".into()
    });
    let review = desk.json("--usage a.csv --save-usage saved.csv");
    let expected = [
        ("/spend/byPool/0/cost", 160.0),
        ("/spend/byTeam/0/cost", 270.0),
        ("/spend/byScaler/0/costPerThousandRequests", 3.0),
        ("/spend/total/unusedReservedGpuHours", 20.0),
        ("/spend/total/idleReservedGpuHours", 50.0),
        ("/recommended/reservedReplicas", 4.0),
    ];
    assert_figures(&review, &expected);
    assert_eq!(desk.json("--usage saved.csv"), review);
}

#[test]
fn a_scaler_gives_the_prices_and_turns_demand_into_usage() {
    let desk = Desk::new();
    desk.hourly("demand.csv", "requests", 0..4, |_| "72000".into());
    let review = desk.json(&format!("--demand demand.csv --scaler {POOLS_EXAMPLE}"));
    assert_figures(&review, &[("/commitments/0/existingNodes", 8.0), ("/commitments/0/maxSpotPercent", 50.0)]);
    let pools = review["spend"]["byPool"].as_array().unwrap();
    let hours = |name: &str| pools.iter().find(|it| it["name"] == name).unwrap()["gpuHours"].as_f64().unwrap();
    assert!(hours("serving/llama/reserved") > 27.0 && hours("serving/llama/spot") > 14.0, "{pools:?}");
}

#[test]
fn names_stay_text_in_the_page_and_the_spreadsheet() {
    let desk = Desk::new();
    desk.hourly("a.csv", "scaler,gpu_model,replicas", 0..3, |_| {
        "=cmd(),<b>x,1|<script>alert(1)</script>,<b>x,2".into()
    });
    let csv = stdout(&mut desk.cost(&format!("--usage a.csv {PRICES} --output csv --html page.html")));
    assert!(csv.contains("scaler,<B>X,'=cmd(),cost,15.0"), "{csv}");
    let page = desk.read("page.html");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<B>"));
    assert_eq!(page.matches("<script").count(), 1, "only the page's own");

    let review = desk.json(&format!("--usage a.csv {PRICES} --save-usage saved.csv"));
    let saved = desk.read("saved.csv");
    assert!(saved.contains(",'=cmd(),") && !saved.contains(",="), "{saved}");
    assert_eq!(desk.json(&format!("--usage saved.csv {PRICES}")), review);
}

#[test]
fn bad_prices_and_bad_usage_are_refused_with_their_cause() {
    let desk = Desk::new();
    desk.daily_peak("a.csv", 0..24).hourly("other.csv", "replicas", 0..24, |_| "1".into());
    desk.hourly("negative.csv", "replicas", 0..3, |hour| (1 - hour).to_string());
    desk.hourly("twice.csv", "replicas", 0..3, |_| "1|2".into());
    let cases = [
        ("--usage a.csv --price on-demand=5".to_owned(), 1, "no reserved price"),
        (format!("--usage a.csv {PRICES} --max-spot-percent 10"), 1, "no spot price"),
        ("--usage a.csv --price reserved=NaN".to_owned(), 2, "reserved=NaN"),
        ("--usage a.csv --price reserved=-1".to_owned(), 2, "not a price"),
        (format!("--usage negative.csv {PRICES}"), 1, "negative.csv, line 4"),
        (format!("--usage twice.csv {PRICES}"), 1, "two values"),
        (format!("--usage a.csv other.csv {PRICES}"), 1, "NAME=FILE"),
    ];
    for (arguments, status, cause) in cases {
        let message = failure(&mut desk.cost(&arguments), status);
        assert!(message.contains(cause), "{message}");
    }
    assert_figures(
        &desk.json(&format!("--usage a=a.csv b=other.csv {PRICES}")),
        &[("/recommended/reservedReplicas", 7.0)],
    );
}

#[test]
fn usage_is_read_back_from_prometheus_once_though_two_replicas_export_it() {
    let prometheus = Prometheus::start();
    let gauges = [
        ("pool_replicas", 3.0),
        ("pool_gpus", 6.0),
        ("pool_price_per_replica_hour", 10.0),
        ("arrivals_per_second", 5.0),
    ];
    for (instance, (name, level)) in ["a", "b"].into_iter().flat_map(|it| gauges.map(|gauge| (it, gauge))) {
        let mut labels = vec![("instance", instance), ("scaler_namespace", "serving"), ("scaler", "llama")];
        labels.extend(name.starts_with("pool").then_some(("pool", "burst")));
        labels.extend(
            (name == "pool_replicas")
                .then_some([("capacity_type", "on-demand"), ("team", "web")])
                .into_iter()
                .flatten(),
        );
        let points = (now() - 3600..now()).step_by(60).map(|time| (time, level));
        prometheus.write(&[Samples::new(&format!("foresail_{name}"), &labels, points)]);
    }
    let review = Desk::new().json(&format!("--prometheus-url {} --since 30m --price reserved=2", prometheus.url()));
    assert_eq!(review["spend"]["byPool"][0]["name"], "serving/llama/burst");
    let expected = [
        ("/spend/byTeam/0/cost", 15.0),
        ("/spend/total/costPerThousandRequests", 15.0 / 9.0),
        ("/recommended/reservedGpus", 6.0),
    ];
    assert_figures(&review, &expected);
}
