//! A scaler's own PromQL, which stands in for what the preset would read.

use std::time::Duration;

use jiff::Timestamp;
use tokio::{sync::Semaphore, time::timeout};

use super::{LiveReading, Prometheus, QueryError, Reply, Trace};
use crate::spec::Queries;

/// Own queries in flight. Each scaler has one at a time, so one that hangs holds a single place.
const AT_ONCE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    Arrivals,
    Waiting,
    Running,
    Late,
}

impl Signal {
    /// Each signal that has a query.
    pub fn queried(queries: &Queries) -> impl Iterator<Item = (Self, &str)> {
        let all = [
            (Self::Arrivals, &queries.arrivals_per_second),
            (Self::Waiting, &queries.waiting),
            (Self::Running, &queries.running),
            (Self::Late, &queries.late_per_second),
        ];
        all.into_iter().filter_map(|(signal, query)| Some((signal, query.as_deref()?)))
    }

    pub fn problem(self, cause: &str) -> String {
        let field = match self {
            Self::Arrivals => "arrivalsPerSecond",
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Late => "latePerSecond",
        };
        format!("spec.metrics.queries.{field}: {cause}")
    }
}

pub(super) struct Answer {
    pub signal: Signal,
    pub value: Result<f64, String>,
}

/// One tick's own queries, of all scalers.
pub(super) struct OwnQueries {
    prometheus: Prometheus,
    places: Semaphore,
    /// For all scalers together, and for each one from when its turn comes.
    deadline: Duration,
    deadline_of_each: Duration,
}

impl OwnQueries {
    pub fn new(prometheus: &Prometheus, deadline: Duration, deadline_of_each: Duration) -> Self {
        let prometheus = prometheus.within(deadline_of_each).for_own_queries();
        Self { prometheus, places: Semaphore::new(AT_ONCE), deadline, deadline_of_each }
    }

    pub async fn ask(&self, queries: &Queries, at: Timestamp) -> Vec<Answer> {
        let unanswered =
            |(signal, _)| Answer { signal, value: Err(QueryError::Timeout(self.deadline_of_each).to_string()) };
        let mut answers: Vec<Answer> = Signal::queried(queries).map(unanswered).collect();
        if answers.is_empty() {
            return answers;
        }
        let queries: Vec<&str> = Signal::queried(queries).map(|(_, query)| query).collect();
        let ask_all = async {
            for (query, answer) in queries.iter().zip(&mut answers) {
                let reply = self.prometheus.instant(query, at).await;
                answer.value = reply.map_err(|error| error.to_string()).and_then(only_value);
            }
        };
        // Whatever is unanswered at either deadline keeps its timeout.
        let _timed_out = timeout(self.deadline, async {
            let _place = self.places.acquire().await;
            timeout(self.deadline_of_each, ask_all).await
        })
        .await;
        answers
    }
}

fn only_value(reply: Reply) -> Result<f64, String> {
    match (reply.warning, &reply.traces[..]) {
        (Some(warning), _) => Err(QueryError::Partial(warning).to_string()),
        (None, [_, _, ..]) => Err(QueryError::ManySeries(reply.traces.len()).to_string()),
        (None, traces) => traces.first().and_then(Trace::last).ok_or("the query gives no series".to_owned()),
    }
}

impl LiveReading {
    /// Puts the answers in place of what the preset read.
    pub(super) fn overruled_by(mut self, answers: Vec<Answer>) -> Self {
        let has = |signal| answers.iter().any(|answer| answer.signal == signal);
        if has(Signal::Arrivals) {
            // Its own arrivals stand without the preset, which then only adds what it has in full.
            if self.problem.is_some() {
                self = Self::default();
            }
            self.summed_over_pods &= !has(Signal::Waiting);
        }
        for Answer { signal, value } in answers {
            let known = value.as_ref().ok().copied();
            match signal {
                Signal::Arrivals => self.traffic.arrivals_per_second = known,
                Signal::Waiting => self.traffic.waiting = known,
                Signal::Running => self.traffic.running = known,
                Signal::Late => {
                    self.traffic.misses_per_second.queue_wait = known;
                    self.leavers.other_misses.queue_wait = None;
                }
            }
            if let Err(cause) = value {
                // Demand is known in full without lateness.
                self.incomplete |= signal != Signal::Late;
                self.problem.get_or_insert(signal.problem(&cause));
            }
        }
        self
    }
}
