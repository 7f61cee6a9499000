use std::{
    fmt::{self, Write},
    process::ExitCode,
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{
    connect::{block_on, find_scaler},
    output::{Format, print, print_json},
};
use crate::{
    cluster::{
        ScalerObject,
        status::{Adjustment, DecisionStatus, PoolStatus, Sourced, Status, WholeStatus},
    },
    control::{READY, StatedLateness},
    spec::DEFAULT_POOL,
    units::{Replicas, format_duration, number},
};

/// The holder writes at least every 5 minutes, so an older decision means that nobody is deciding.
const OVERDUE: SignedDuration = SignedDuration::from_mins(7);

/// Say why a scaler wants as many replicas as it does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  foresail explain llama -n serving")]
pub struct Args {
    /// The PredictiveScaler
    name: String,
    /// Its namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The format to print
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (_, scaler) = block_on(find_scaler(&self.name, self.namespace.as_deref()))?;
        match self.output {
            Format::Text => print(&explain(&Arc::new(scaler), Timestamp::now())?)?,
            Format::Json => {
                let mut status =
                    WholeStatus { service: Status { checkpoint: None, ..scaler.status }, roles: scaler.roles };
                status.roles.iter_mut().for_each(|role| role.status.checkpoint = None);
                print_json(&status)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn explain(scaler: &Arc<ScalerObject>, now: Timestamp) -> Result<String, fmt::Error> {
    let (status, mut text) = (&scaler.status, String::new());
    if let (Some(decision), Some(desired)) = (&status.decision, status.desired_replicas) {
        let (desired, ready) = (Replicas(desired).in_words(), status.ready_replicas.unwrap_or(0));
        writeln!(text, "{} wants {desired} and has {ready} ready (as of {}).", scaler.key, ago(decision.time, now))?;
        if !scaler.roles.is_empty() {
            writeln!(text, "Late, over all roles: {}.", lateness(scaler, now))?;
        }
        for share in &status.budgets {
            writeln!(text, "{}.", share.describe())?;
        }
        scaler.parts().iter().try_for_each(|part| reasons(&mut text, part, now))?;
        if now.duration_since(decision.time) > OVERDUE {
            writeln!(text, "\nThis decision is overdue, so the HPA is holding. Run `foresail doctor`.")?;
        }
    } else if status.conditions.is_empty() {
        writeln!(text, "{} has no status yet. Is `foresail serve` running?", scaler.key)?;
    } else {
        writeln!(text, "{} has no decision.", scaler.key)?;
    }
    for condition in &status.conditions {
        if !condition.holds() || (condition.kind == READY && condition.reason != "Scaling") {
            write!(text, "\n{}: {}", condition.reason, condition.message)?;
        }
    }
    Ok(text)
}

/// Of a scaler, or of one role.
fn reasons(text: &mut String, part: &ScalerObject, now: Timestamp) -> fmt::Result {
    let Some(decision) = &part.status.decision else { return Ok(()) };
    if let Some(role) = part.role() {
        write!(text, "\nRole {role}, with {} ready: ", part.status.ready_replicas.unwrap_or(0))?;
    }
    writeln!(text, "{}\n", decision.message)?;
    terms(text, decision)?;
    for Adjustment { reason, from, to } in &decision.adjustments {
        writeln!(text, "  Adjusted  from {from} to {to} by {reason}")?;
    }
    for doubt in &decision.doubts {
        writeln!(text, "  Doubted   {} ({})", doubt.message, ago(doubt.time, now))?;
    }
    writeln!(text, "  Late      {}", lateness(part, now))?;
    part.status.pools.iter().try_for_each(|status| pool(text, status))
}

fn ago(time: Timestamp, now: Timestamp) -> String {
    let age = SignedDuration::from_secs(now.duration_since(time).as_secs().max(0));
    format!("{} ago", format_duration(age))
}

fn lateness(scaler: &ScalerObject, now: Timestamp) -> String {
    match (StatedLateness::of(&scaler.status), &scaler.settings) {
        (Some(lateness), Ok(settings)) => lateness.describe(settings, now),
        _ => "unknown".to_owned(),
    }
}

fn terms(text: &mut String, decision: &DecisionStatus) -> fmt::Result {
    if let Some(term) = &decision.forecast {
        let (replicas, at) = (Replicas(term.replicas).in_words(), term.peak_time.strftime("%H:%M UTC"));
        let (expected, planned) = (number(term.expected_per_second), number(term.planned_per_second));
        writeln!(text, "  Forecast  {replicas}: {expected} requests/s expected at {at}, {planned} with the margin")?;
    }
    if let Some(term) = &decision.queue {
        let known = |value: Option<f64>| value.map_or("unknown".to_owned(), number);
        let (arriving, waiting) = (known(term.arrivals_per_second), known(term.waiting));
        let replicas = Replicas(term.replicas).in_words();
        writeln!(text, "  Queue     {replicas}: {arriving} requests/s arriving, {waiting} waiting")?;
    }
    Ok(())
}

fn pool(text: &mut String, pool: &PoolStatus) -> fmt::Result {
    fn figure<T: ToString>(figure: Option<&Sourced<T>>, wording: &str) -> Option<String> {
        let figure = figure?;
        let source =
            if figure.source == "LatencyObjective" { "latency objective".into() } else { figure.source.to_lowercase() };
        Some(format!("{} ({source})", wording.replace("{}", &figure.value.to_string())))
    }
    if pool.name != DEFAULT_POOL || pool.weight.is_some() {
        writeln!(
            text,
            "\n  Pool {}: {} wanted, {} ready",
            pool.name,
            pool.desired_replicas,
            pool.ready_replicas.unwrap_or(0)
        )?;
    }
    if let Some(weight) = &pool.weight {
        writeln!(
            text,
            "  Weight    {} per 1,000 requests = ({} price + {} energy + {} interruptions) an hour / ({} requests/s x {} health); {}",
            weight.cost_per_thousand_requests,
            weight.marginal_price,
            weight.energy,
            weight.interruption_cost,
            weight.requests_per_second,
            weight.health,
            weight.availability.to_lowercase(),
        )?;
    }
    if let Some(replica) = &pool.replica {
        let figures = [
            figure(replica.max_requests_per_second.as_ref(), "{} requests/s"),
            figure(replica.concurrency.as_ref(), "{} at once"),
            figure(replica.startup_time.as_ref(), "starts in {}"),
        ];
        writeln!(text, "  Replica   {}", figures.into_iter().flatten().collect::<Vec<_>>().join(", "))?;
    }
    if pool.published_replicas != pool.desired_replicas {
        writeln!(text, "  Metric    {}, to get past the dead band of your HPA", pool.published_replicas)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        control::{ScalerView, describe},
        measure::{Observation, PoolObservation},
        scaler::{self, Decision, Doubt, Lateness, Reason, Scaler},
        spec::{Bound, Settings},
        units::Rate,
    };

    const DECIDED: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn spec() -> Value {
        let objective = json!({"timeToFirstToken": "1s"});
        json!({"scaleTargetRef": {"kind": "Deployment", "name": "llama"}, "maxReplicas": 8, "objective": objective})
    }

    /// What `explain` prints 20 seconds after `status` was stored.
    fn explained(status: &Value) -> String {
        let stored = json!({"metadata": {"namespace": "serving", "name": "llama"}, "spec": spec(), "status": status});
        let object: kube::api::DynamicObject = serde_json::from_value(stored).unwrap();
        explain(&Arc::new(object.into()), DECIDED + SignedDuration::from_secs(20)).unwrap()
    }

    /// The status of one replica with no reading, after `edit` has changed its decision.
    fn status(edit: impl FnOnce(&mut Decision)) -> Value {
        let settings = Settings::from_json(&spec()).unwrap();
        let mut core = Scaler::new(settings.clone());
        let pool = PoolObservation { ready: Some(1), starting: Some(0), ..PoolObservation::default() };
        let observation = Observation { at: DECIDED, pools: vec![pool], ..Observation::default() };
        let (mut decision, _) = core.step(&observation);
        edit(&mut decision);
        json!(describe(&ScalerView::record(Arc::new(settings), &core, observation, decision, &mut Arc::default())))
    }

    fn late_by(share: f64) -> Value {
        let (window, measured_at) = (SignedDuration::from_hours(3), DECIDED - SignedDuration::from_mins(2));
        let lateness = Lateness { share, bound: Bound::TimeToFirstToken, window, measured_at };
        status(|decision| decision.lateness = Some(lateness))
    }

    #[test]
    fn lateness_comes_with_its_bound_window_and_age() {
        let text = explained(&late_by(0.4521));
        let line = "Late      45.21% of requests missed timeToFirstToken in about 3h, as of 2m20s ago; 1.00% may";
        assert!(text.contains(line), "{text}");
    }

    #[test]
    fn lateness_that_is_not_measured_is_unknown_and_one_replica_is_singular() {
        let text = explained(&status(|_| ()));
        assert!(text.contains("Late      unknown") && text.contains("wants 1 replica and"), "{text}");
    }

    #[test]
    fn lateness_that_has_faded_is_zero_and_so_is_that_of_an_earlier_release() {
        assert_eq!(late_by(5.233e-18)["decision"]["latePercent"], 0.0);
        let decision = json!({"time": DECIDED, "reason": "Queue", "message": "", "latePercent": 5.233e-16});
        let text = explained(&json!({"desiredReplicas": 2, "decision": decision}));
        assert!(text.contains("Late      0.00% of requests missed the objective, as of 20s ago"), "{text}");
    }

    #[test]
    fn adjustments_and_doubts_are_shown() {
        let text = explained(&status(|decision| {
            decision.adjustments =
                vec![scaler::Adjustment { reason: Reason::MaxReplicas, from: Replicas(11), to: Replicas(8) }];
            decision.doubts = vec![Doubt::RateSpike { read: Rate(5000.0), supported: Rate(32.0) }];
        }));
        assert!(text.contains("Adjusted  from 11 to 8 by MaxReplicas"), "{text}");
        assert!(text.contains("Doubted   5000 requests a second were read") && text.contains("(20s ago)"), "{text}");
    }
}
