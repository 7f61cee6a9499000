use std::{fmt::Write, process::ExitCode};

use jiff::{SignedDuration, Timestamp};

use super::{
    connect::{block_on, find_scaler},
    output::{Format, print, print_json},
};
use crate::{
    cluster::{
        ScalerObject,
        status::{DEFAULT_POOL, DecisionStatus, PoolStatus, Sourced, Status},
    },
    control::READY,
    units::format_duration,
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
            Format::Text => print(&explain(&scaler, Timestamp::now())?)?,
            Format::Json => print_json(&Status { checkpoint: None, ..scaler.status })?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn explain(scaler: &ScalerObject, now: Timestamp) -> Result<String, std::fmt::Error> {
    let (status, mut text) = (&scaler.status, String::new());
    if let (Some(decision), Some(desired)) = (&status.decision, status.desired_replicas) {
        let age = SignedDuration::from_secs(now.duration_since(decision.time).as_secs().max(0));
        let ready = status.ready_replicas.unwrap_or(0);
        writeln!(
            text,
            "{} wants {desired} replicas and has {ready} ready (as of {} ago).",
            scaler.key,
            format_duration(age)
        )?;
        writeln!(text, "{}\n", decision.message)?;
        terms(&mut text, decision)?;
        status.pools.iter().try_for_each(|status| pool(&mut text, status))?;
        if age > OVERDUE {
            writeln!(text, "\nThis decision is overdue, so the HPA is holding. Run `foresail doctor`.")?;
        }
    } else if status.conditions.is_empty() {
        writeln!(text, "{} has no status yet. Is `foresail serve` running?", scaler.key)?;
    } else {
        writeln!(text, "{} has no decision.", scaler.key)?;
    }
    for condition in status.conditions.iter().filter(|it| !it.holds() || (it.kind == READY && it.reason != "Scaling")) {
        write!(text, "\n{}: {}", condition.reason, condition.message)?;
    }
    Ok(text)
}

fn terms(text: &mut String, decision: &DecisionStatus) -> std::fmt::Result {
    if let Some(term) = &decision.forecast {
        let (expected, planned, at) =
            (term.expected_per_second, term.planned_per_second, term.peak_time.strftime("%H:%M UTC"));
        writeln!(
            text,
            "  Forecast  {} replicas: {expected} requests/s expected at {at}, {planned} with the margin",
            term.replicas
        )?;
    }
    if let Some(term) = &decision.queue {
        let known = |value: Option<f64>| value.map_or("unknown".to_owned(), |value| value.to_string());
        let (arriving, waiting) = (known(term.arrivals_per_second), known(term.waiting));
        writeln!(text, "  Queue     {} replicas: {arriving} requests/s arriving, {waiting} waiting", term.replicas)?;
    }
    decision.late_percent.map_or(Ok(()), |percent| writeln!(text, "  Late      {percent}% of recent requests"))
}

fn pool(text: &mut String, pool: &PoolStatus) -> std::fmt::Result {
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
