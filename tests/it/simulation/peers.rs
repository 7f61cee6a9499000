//! The peers, on traffic whose answer is known.

use foresail::internal::{
    evaluate::{Outcome, Setup, Standing, Study},
    simulate::{Peer, Scenario, synthetic},
    units::{Demand, MINUTE, Series, Tokens},
};
use jiff::Timestamp;
use serde_json::json;

use super::{assert_near, blueprint, settings};

fn standings(trace: impl Into<Demand>, from: usize, peers: &[Peer], tune: bool) -> Vec<Standing> {
    let trace = trace.into();
    let scenario =
        Scenario::from_trace(&trace, Some(trace.requests.time_at(from)), None).unwrap().with_drawn_history(0);
    let study =
        Study { settings: settings(&json!({})), blueprint: blueprint(), model: None, peers: peers.to_vec(), tune };
    study.run_peers(&scenario, &|| {}).0
}

#[test]
fn the_peers_that_price_tokens_follow_answers_that_grow_and_one_on_the_rate_does_not() {
    let usual = blueprint().lengths.mean();
    let series = |value: &dyn Fn(f64) -> f64| {
        Series::new(Timestamp::UNIX_EPOCH, MINUTE, (0..360).map(|minute| Some(value(f64::from(minute) / 360.0))))
    };
    let output = series(&|elapsed| 8.0 * usual.output * (1.0 + 2.0 * elapsed));
    let tokens = Some(Tokens { input: series(&|_| 8.0 * usual.input), output });
    let peers = [Peer::Keda, Peer::TokenLoad, Peer::Dynamo, Peer::HoltWinters, Peer::Fixed, Peer::Foresight];
    for Standing { rule, outcome, .. } in standings(Demand { requests: series(&|_| 8.0), tokens }, 60, &peers, false) {
        assert_eq!(outcome.meets(0.1), rule != "KEDA", "{rule}: {outcome:?}");
    }
}

#[test]
fn under_steady_load_every_peer_meets_the_same_requests_with_a_sensible_fleet() {
    let standings = standings(synthetic::steady(240, 16.0, 0), 120, &Peer::ALL, false);
    for Standing { rule, outcome, .. } in &standings {
        assert_near(rule, outcome.requests, standings[0].outcome.requests, 1e-12);
        assert!((10.0..16.5).contains(&(outcome.replica_hours / 2.0)), "{rule} for a load of 10: {outcome:?}");
        assert!(outcome.meets(0.01), "{rule}: {outcome:?}");
    }
}

#[test]
fn only_the_peers_that_look_ahead_are_ready_for_a_daily_step() {
    let rates = (0..3 * 1440 + 300).map(|minute| Some(if (200..260).contains(&(minute % 1440)) { 12.0 } else { 3.0 }));
    let trace = Series::new(Timestamp::UNIX_EPOCH, MINUTE, rates);
    for Standing { rule, outcome, .. } in standings(trace, 3 * 1440 + 150, &Peer::ALL, false) {
        let ready = ["Holt-Winters", "Fixed capacity", "Perfect foresight"].contains(&rule);
        assert_eq!(outcome.meets(0.02), ready, "{rule}: {outcome:?}");
    }
}

#[test]
fn tuning_leaves_no_cheaper_run_that_met_the_objective_and_beats_the_default() {
    let standings = standings(synthetic::steady(180, 12.0, 0), 90, &[Peer::Keda], true);
    let [default, tuned] = &standings[..] else { panic!("{standings:?}") };
    let met = |outcome: &&Outcome| outcome.meets(0.01);
    assert!(tuned.setup == Setup::Tuned && met(&&tuned.outcome));
    assert!(tuned.trials.iter().filter(met).all(|trial| trial.replica_hours >= tuned.outcome.replica_hours));
    assert!(tuned.outcome.replica_hours < 0.85 * default.outcome.replica_hours, "{standings:?}");
}
