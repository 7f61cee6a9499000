//! One tick's readings, reduced to those of a typical replica.

use crate::{measure::ReplicaReading, plan::Traffic};

/// Beyond any engine, in requests, tokens or seconds.
const ABSURD: f64 = 1e7;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    pub running: f64,
    /// The most that any replica ran.
    pub fullest: f64,
    /// Most replicas have a queue.
    pub queueing: bool,
    /// Requests completed a second by all the replicas.
    pub completed: f64,
    /// Little's law roughly holds, so about as many requests complete as begin.
    pub settled: bool,
    pub service_seconds: Option<f64>,
    pub output_tokens: Option<f64>,
    pub first_token_seconds: Option<f64>,
    pub inter_token_seconds: Option<f64>,
}

impl Sample {
    /// Replicas that complete nothing, being new or stuck, are left out.
    pub fn from_replicas(replicas: &[ReplicaReading]) -> Option<Self> {
        let sound = |value: Option<f64>| value.filter(|&value| value > 0.0 && value < ABSURD);
        let working =
            || replicas.iter().filter_map(|it| Some((it, sound(it.running)?, sound(it.completed_per_second)?)));
        // Weighted by requests, as a request would see it.
        let mean = |value: &dyn Fn(&ReplicaReading, f64, f64) -> Option<f64>| {
            let known = working().filter_map(|(it, running, done)| Some((sound(value(it, running, done))?, done)));
            let (sum, weight) = known.fold((0.0, 0.0), |(sum, weight), (it, done)| (sum + it * done, weight + done));
            (weight > 0.0).then(|| sum / weight)
        };
        let queues = working().filter(|(it, ..)| it.waiting.is_some_and(|waiting| waiting >= 1.0)).count();
        let by_littles_law = mean(&|_, running, done| Some(running / done))?;
        let service_seconds = mean(&|it, _, _| it.service_seconds).unwrap_or(by_littles_law);
        Some(Self {
            running: mean(&|_, running, _| Some(running))?,
            fullest: working().map(|(_, running, _)| running).fold(0.0, f64::max),
            queueing: 2 * queues > working().count(),
            completed: working().map(|(.., done)| done).sum(),
            settled: (0.75..1.33).contains(&(service_seconds / by_littles_law)),
            service_seconds: Some(service_seconds),
            output_tokens: mean(&|it, _, done| Some(it.output_tokens_per_second? / done)),
            first_token_seconds: mean(&|it, _, _| it.first_token_seconds),
            inter_token_seconds: mean(&|it, _, _| it.inter_token_seconds),
        })
    }

    /// By Little's law. Arrivals stand for completions only while no queue holds any back.
    pub fn from_totals(traffic: &Traffic, ready: u32) -> Option<Self> {
        let total = traffic.running.filter(|&running| running > 0.0 && ready > 0)?;
        let running = total / f64::from(ready);
        let waiting = traffic.waiting.unwrap_or(0.0);
        let completed = traffic.arrivals.unwrap_or(0.0);
        Some(Self {
            running,
            fullest: running,
            queueing: waiting >= (0.05 * total).max(1.0),
            completed,
            settled: true,
            service_seconds: (completed > 0.0).then(|| total / completed),
            ..Self::default()
        })
    }
}
