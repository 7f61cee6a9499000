//! The proxy's Prometheus metrics.
//!
//! Every series exists from the start, because `rate` misses whatever a counter did before its first
//! scrape. Each arrival ends in exactly one of `service_seconds`, `shed`, `late`, `abandoned` and `failed`.

use std::{fmt::Debug, sync::atomic::AtomicU64, time::Duration};

use prometheus_client::{
    encoding::{EncodeMetric, text},
    metrics::{TypedMetric, counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use super::rejection::Rejection;
use crate::admission::{ByClass, Class, Queue, Reason, Request};

/// The bounds are the round numbers that objectives are written in.
const SECONDS: [f64; 16] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 15.0, 20.0, 30.0, 60.0, 120.0, 300.0];

type Level = Gauge<f64, AtomicU64>;
/// Indexed by `Request::retry`.
type ByAttempt<M> = [M; 2];

pub(super) struct Metrics {
    registry: Registry,
    classes: ByClass<ClassMetrics>,
    fullness: Level,
    concurrency: Level,
}

/// Each series is looked up once, so that a request hashes no labels.
struct ClassMetrics {
    arrivals: ByAttempt<Counter>,
    wait: ByAttempt<Histogram>,
    crowded: ByAttempt<Counter>,
    displaced: ByAttempt<Counter>,
    full: ByAttempt<Counter>,
    draining: ByAttempt<Counter>,
    late: ByAttempt<Counter>,
    service: Histogram,
    abandoned_waiting: Counter,
    abandoned_running: Counter,
    client_failures: Counter,
    upstream_failures: Counter,
    error_statuses: Counter,
    waiting: Level,
    running: Level,
    oldest_wait: Level,
}

type Label = (&'static str, &'static str);

struct Labelled<M>(Family<Vec<Label>, M>);

impl<M: EncodeMetric + TypedMetric + Clone + Debug + Send + Sync + 'static> Labelled<M> {
    fn register(registry: &mut Registry, name: &str, help: &str, create: fn() -> M) -> Self {
        let family = Family::new_with_constructor(create);
        registry.register(name, help, family.clone());
        Self(family)
    }

    fn of(&self, class: Class, labels: &[Label]) -> M {
        self.0.get_or_create_owned(&[&[("class", class.name())], labels].concat())
    }

    fn by_attempt(&self, class: Class, labels: &[Label]) -> ByAttempt<M> {
        ["first", "retry"].map(|attempt| self.of(class, &[&[("attempt", attempt)], labels].concat()))
    }
}

impl Metrics {
    pub fn new(prefix: &'static str) -> Self {
        let mut registry = Registry::with_prefix(prefix);
        let mut counter = |name, help| Labelled::<Counter>::register(&mut registry, name, help, Counter::default);
        let arrivals = counter("arrivals", "Requests received, counted before any refusal");
        let shed = counter("shed", "Requests turned away for lack of room");
        let late = counter("late", "Requests dropped from the queue at their deadline");
        let abandoned = counter("abandoned", "Requests whose client left or stopped reading");
        let failed = counter("failed", "Requests that were invalid, or that the upstream failed");
        let mut histogram = |name, help| Labelled::register(&mut registry, name, help, || Histogram::new(SECONDS));
        let wait = histogram("wait_seconds", "Time in the queue, until the request started or its client left");
        let service = histogram("service_seconds", "Time for which a successful request held its slot");
        let mut gauge = |name, help| Labelled::register(&mut registry, name, help, Level::default);
        let waiting = gauge("waiting", "Requests in the queue");
        let running = gauge("running", "Requests at the upstream");
        let oldest_wait = gauge("oldest_wait_seconds", "Age of the oldest request in the queue");
        let (fullness, concurrency) = (Level::default(), Level::default());
        registry.register("queue_fullness_ratio", "How full the queue is, by count or by bytes", fullness.clone());
        registry.register("concurrency_limit", "Slots, which are fewer during the ramp", concurrency.clone());

        let classes = ByClass::from_fn(|class| ClassMetrics {
            arrivals: arrivals.by_attempt(class, &[]),
            wait: wait.by_attempt(class, &[]),
            crowded: shed.by_attempt(class, &[("reason", "crowded")]),
            displaced: shed.by_attempt(class, &[("reason", "displaced")]),
            full: shed.by_attempt(class, &[("reason", "full")]),
            draining: shed.by_attempt(class, &[("reason", "draining")]),
            late: late.by_attempt(class, &[]),
            service: service.of(class, &[]),
            abandoned_waiting: abandoned.of(class, &[("stage", "waiting")]),
            abandoned_running: abandoned.of(class, &[("stage", "running")]),
            client_failures: failed.of(class, &[("reason", "client")]),
            upstream_failures: failed.of(class, &[("reason", "upstream")]),
            error_statuses: failed.of(class, &[("reason", "status")]),
            waiting: waiting.of(class, &[]),
            running: running.of(class, &[]),
            oldest_wait: oldest_wait.of(class, &[]),
        });
        Self { registry, classes, fullness, concurrency }
    }

    pub fn arrived(&self, request: Request) {
        count(&self.classes[request.class].arrivals[usize::from(request.retry)], request);
    }

    pub fn waited(&self, request: Request, wait: Duration) {
        observe(&self.classes[request.class].wait[usize::from(request.retry)], request, wait);
    }

    pub fn served(&self, request: Request, held: Duration) {
        observe(&self.classes[request.class].service, request, held);
    }

    pub fn error_status(&self, request: Request) {
        count(&self.classes[request.class].error_statuses, request);
    }

    pub fn abandoned_waiting(&self, request: Request) {
        count(&self.classes[request.class].abandoned_waiting, request);
    }

    pub fn abandoned_running(&self, request: Request) {
        count(&self.classes[request.class].abandoned_running, request);
    }

    pub fn rejected(&self, request: Request, rejection: &Rejection) {
        let (class, attempt) = (&self.classes[request.class], usize::from(request.retry));
        let counter = match rejection {
            Rejection::Refused(refusal) => match refusal.reason {
                Reason::Crowded => &class.crowded[attempt],
                Reason::Displaced => &class.displaced[attempt],
                Reason::Full | Reason::Hopeless => &class.full[attempt],
                Reason::Expired => &class.late[attempt],
            },
            Rejection::TooManyUploads | Rejection::TooManyOpen => &class.full[attempt],
            Rejection::Draining => &class.draining[attempt],
            Rejection::BodyTooLarge(_) | Rejection::BodyTimedOut | Rejection::BodyBroken | Rejection::NoPath => {
                &class.client_failures
            }
            Rejection::Upstream(_) | Rejection::NoReplica => &class.upstream_failures,
        };
        count(counter, request);
    }

    pub fn read_gauges<T>(&self, queue: &Queue<T>, now: Duration) {
        let (waiting, running, oldest_wait) = (queue.waiting(), queue.running(), queue.oldest_wait(now));
        for class in Class::ALL {
            self.classes[class].waiting.set(waiting[class] as f64);
            self.classes[class].running.set(running[class] as f64);
            self.classes[class].oldest_wait.set(oldest_wait[class].as_secs_f64());
        }
        self.fullness.set(queue.fullness());
        self.concurrency.set(queue.policy().concurrency as f64);
    }

    pub fn encode(&self, more: Option<&Registry>) -> String {
        let mut page = String::new();
        let written = more.into_iter().try_for_each(|registry| text::encode_registry(&mut page, registry));
        written.and_then(|()| text::encode(&mut page, &self.registry)).expect("writing to a string cannot fail");
        page
    }
}

fn count(counter: &Counter, request: Request) {
    counter.inc_by(request.sequences as u64);
}

fn observe(histogram: &Histogram, request: Request, time: Duration) {
    (0..request.sequences).for_each(|_| histogram.observe(time.as_secs_f64()));
}
