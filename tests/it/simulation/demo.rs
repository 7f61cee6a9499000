//! `demo`, whose day has a surprise in it.

use foresail::internal::{
    evaluate::Study,
    simulate::{Blueprint, synthetic},
};
use serde_json::{Value, json};

use super::{blueprint, settings};
use crate::command::{foresail, stdout};

#[test]
fn the_demo_says_it_is_synthetic_meets_the_objective_and_beats_a_tuned_hpa() {
    let folder = tempfile::tempdir().unwrap();
    let output = stdout(foresail().current_dir(folder.path()).args(["demo", "--output", "json"]));
    let summary: Value = serde_json::from_str(&output).unwrap();
    let [own, default, tuned] = &summary["rules"].as_array().unwrap()[..] else { panic!("{summary}") };
    assert_eq!(summary["verdict"], "pass", "{own}");
    assert!(own["lateShare"].as_f64() < default["lateShare"].as_f64(), "{own} {default}");
    assert!(own["replicaHours"].as_f64() < tuned["replicaHours"].as_f64(), "{own} {}", tuned["replicaHours"]);

    let page = std::fs::read_to_string(folder.path().join("foresail-demo.html")).unwrap();
    assert!(page.contains("synthetic") && page.contains("one surprise a day") && page.matches("<svg").count() == 6);
    assert_eq!(page.matches("<script").count(), 1, "only the page's own");
    for outside in ["src=", "href=", "url(", "NaN"] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn over_several_seeds_its_day_is_within_the_objective_but_for_sampling_noise() {
    let late_share = |seed: u64| {
        let blueprint = Blueprint { seed, ..blueprint() };
        let study = Study { settings: settings(&json!({})), blueprint, model: None, peers: Vec::new(), tune: false };
        study.compare(&synthetic::demo_day(seed), &|| {}).timeline.outcome().late_share().unwrap()
    };
    let shares = [0, 1, 2, 3, 4, 5].map(late_share);
    // Late requests come in clusters, so the noise is that between days, not that between requests.
    let days = shares.len() as f64;
    let mean = shares.iter().sum::<f64>() / days;
    let variance = shares.iter().map(|share| (share - mean).powi(2)).sum::<f64>() / (days - 1.0);
    // It counts up to 0.3 points, or one wild day would excuse itself.
    let noise = (variance / days).sqrt().min(0.003);
    assert!(mean <= 0.01 + noise, "{shares:?}");
}
