//! Writes a preset's PromQL: one query whose series are tagged with the term that they are.

use std::collections::BTreeSet;

use super::{
    Selection, Source,
    presets::{Metric, Preset},
    terms::{TERM_LABEL, Term, least_queue_seconds},
};

pub(super) const LONG_WINDOW_SECONDS: f64 = 180.0;
/// Past this, naming each namespace costs more than reading a few that are not needed.
const MOST_NAMED_NAMESPACES: usize = 32;

/// The labels that say whose series it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelNames {
    pub namespace: String,
    pub pod: String,
}

impl Default for LabelNames {
    fn default() -> Self {
        Self { namespace: "namespace".into(), pod: "pod".into() }
    }
}

/// A PromQL string literal. JSON's escapes are a subset of PromQL's.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A minute holds two samples only if scrapes are 30 s apart or less.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Window {
    Short,
    Long,
    /// For each series, the short one where it gives an answer.
    Either,
}

pub(super) struct Query {
    preset: &'static Preset,
    matchers: String,
    /// The labels that the reply keeps.
    group: String,
    window: Window,
}

impl Query {
    /// Every pod of all these sources, to be told apart in the reply.
    pub fn batch(preset: &'static Preset, sources: &[&Source], names: &LabelNames) -> Self {
        let namespaces: BTreeSet<_> = sources.iter().map(|source| source.namespace.as_str()).collect();
        let matchers = if namespaces.len() > MOST_NAMED_NAMESPACES {
            format!("{}!=\"\"", names.namespace)
        } else {
            format!("{}=~{}", names.namespace, quote(&Vec::from_iter(namespaces).join("|")))
        };
        let mut group = BTreeSet::from([names.namespace.as_str(), names.pod.as_str()]);
        for source in sources {
            if let Selection::Labels(labels) = &source.selection {
                group.extend(labels.keys().map(String::as_str));
            }
        }
        Self { preset, matchers, group: Vec::from_iter(group).join(","), window: Window::Either }
    }

    pub fn single(preset: &'static Preset, source: &Source, names: &LabelNames, window: Window) -> Self {
        Self { preset, matchers: source.matchers(names), group: names.pod.clone(), window }
    }

    /// Everything about each pod now. `shortest_wait` is the strictest objective in the batch.
    pub fn live(&self, shortest_wait: f64) -> String {
        let preset = self.preset;
        let mut terms = self.arrival_terms(self.fresh());
        terms.push((Term::Waiting, self.gauge(preset.waiting, str::to_owned)));
        if let Some(running) = preset.running {
            terms.push((Term::Running, self.gauge(running, str::to_owned)));
            terms.push((Term::MeanRunning, self.gauge(running, |series| self.over("avg_over_time", series))));
        }
        if preset.starts_without_series {
            terms.push((Term::Scraped, format!("up{{{}}} == 1", self.matchers)));
        }
        terms.extend(self.rates().into_iter().filter(|(term, _)| !counts_arrivals(*term)));
        let mut parts: Vec<_> = terms.iter().map(|(term, series)| tag(*term, &self.by_pod(series, ""))).collect();
        if let Some((_, _, waits)) = preset.histograms.iter().find(|(sum, ..)| *sum == Term::QueueSeconds) {
            let (buckets, seconds) = (self.rate(*waits, "_bucket"), self.rate(*waits, "_sum"));
            let queueing = format!("{} >= {}", self.by_pod(&seconds, ""), least_queue_seconds(shortest_wait));
            let buckets = format!("{} and on({}) ({queueing})", self.by_pod(&buckets, ",le"), self.group);
            parts.push(tag(Term::QueueBucket, &buckets));
        }
        parts.join(" or ")
    }

    /// Each pod's arrivals.
    pub fn recent(&self) -> String {
        let terms = self.arrival_terms(self.fresh()).into_iter().chain([self.backlog()]);
        terms.map(|(term, series)| tag(term, &self.by_pod(&series, ""))).collect::<Vec<_>>().join(" or ")
    }

    /// The fleet's arrivals, with the number of pods that report and that should but do not.
    pub fn history(&self) -> String {
        let seen = |offset| self.gauge(self.preset.waiting, |series| samples_in_ten_minutes(series, offset));
        let silent = format!("({} and {}) unless {}", seen("1m"), seen("-10m"), self.unbroken());
        let terms = self.arrival_terms(self.unbroken()).into_iter().chain([self.backlog(), (Term::Silent, silent)]);
        let total = |(term, series): (Term, String)| {
            let sum = if matches!(term, Term::Reporting | Term::Silent) { "count" } else { "sum" };
            tag(term, &format!("{sum}({})", self.by_pod(&series, "")))
        };
        terms.map(total).collect::<Vec<_>>().join(" or ")
    }

    fn arrival_terms(&self, reporting: String) -> Vec<(Term, String)> {
        let change = |metric| self.gauge(metric, |series| self.change(series));
        let mut terms = vec![(Term::Reporting, reporting), (Term::WaitingChange, change(self.preset.waiting))];
        terms.extend(self.preset.running.map(|running| (Term::RunningChange, change(running))));
        terms.extend(self.rates().into_iter().filter(|(term, _)| counts_arrivals(*term)));
        terms
    }

    fn backlog(&self) -> (Term, String) {
        (Term::Backlog, self.gauge(self.preset.waiting, |series| format!("min_over_time({series}[90s]) > 0")))
    }

    /// A rate over samples that have stopped reads low, so a pod reports only until its next scrape
    /// is overdue: by a quarter of its own interval, and 5 s.
    fn fresh(&self) -> String {
        let patience = 1.25 * LONG_WINDOW_SECONDS;
        self.gauge(self.preset.waiting, |series| {
            format!("(time() - timestamp({series})) < (5 + {patience} / (count_over_time({series}[3m]) > 1))")
        })
    }

    /// A pod reported in the past where its window is less than one sample short of the pace in the rest of
    /// the ten minutes that end with it, and of those that begin with it. Over days, `timestamp` would cost
    /// Prometheus some twenty times as much.
    fn unbroken(&self) -> String {
        let minutes = if self.window == Window::Short { 1 } else { 3 };
        let rest = 10 - minutes;
        self.gauge(self.preset.waiting, |series| {
            // With w in the window and t in the ten minutes: w + 1 > (t - w) * minutes / rest.
            let [before, after] = ["1s", &format!("-{rest}m")].map(|offset| samples_in_ten_minutes(series, offset));
            let window = format!("(count_over_time({series}[{minutes}m]) > 1) * 10 + {rest}");
            format!("({window}) > ({before} * {minutes}) > ({after} * {minutes})")
        })
    }

    fn rates(&self) -> Vec<(Term, String)> {
        let counters = self.preset.counters.iter().map(|(term, metric)| (*term, self.rate(*metric, "")));
        let histograms = self.preset.histograms.iter().flat_map(|(sum, count, metric)| {
            [(*sum, self.rate(*metric, "_sum")), (*count, self.rate(*metric, "_count"))]
        });
        counters.chain(histograms).collect()
    }

    fn rate(&self, metric: Metric, ending: &str) -> String {
        let rate = self.first_name(metric, ending, |series| self.over("rate", series));
        if metric.scale < 1.0 { format!("({rate} * {})", metric.scale) } else { rate }
    }

    fn gauge(&self, metric: Metric, read: impl Fn(&str) -> String) -> String {
        let series = self.first_name(metric, "", read);
        match self.preset.repeated_over {
            "" => series,
            ranks => format!("max without({ranks}) {series}"),
        }
    }

    fn first_name(&self, metric: Metric, ending: &str, read: impl Fn(&str) -> String) -> String {
        let named = |name| format!("({})", read(&format!("{name}{ending}{{{}{}}}", self.matchers, metric.filter)));
        format!("({})", metric.names.iter().map(named).collect::<Vec<_>>().join(" or "))
    }

    fn over(&self, function: &str, series: &str) -> String {
        self.windowed(series, &format!("{function}({series}[1m])"), &format!("{function}({series}[3m])"))
    }

    /// `delta` extrapolates as `rate` does, so the two add up to the arrivals between the same samples.
    fn change(&self, series: &str) -> String {
        self.windowed(
            series,
            &format!("delta({series}[1m]) / 60"),
            &format!("delta({series}[3m]) / {LONG_WINDOW_SECONDS}"),
        )
    }

    fn windowed(&self, series: &str, short: &str, long: &str) -> String {
        match self.window {
            Window::Short => short.to_owned(),
            Window::Long => long.to_owned(),
            // `and` keeps a pod that has gone from living on in the long window.
            Window::Either => format!("({short}) or (({long}) and {series})"),
        }
    }

    /// A pod that two jobs scrape counts once.
    fn by_pod(&self, series: &str, more: &str) -> String {
        format!("max by({0}{more}) (sum by({0}{more},job) ({series}))", self.group)
    }
}

fn samples_in_ten_minutes(series: &str, offset: &str) -> String {
    format!("count_over_time({series}[10m] offset {offset})")
}

fn counts_arrivals(term: Term) -> bool {
    matches!(term, Term::Arrived | Term::Finished | Term::Refused | Term::Choices | Term::ChoiceRequests)
}

fn tag(term: Term, series: &str) -> String {
    format!(r#"label_replace({series}, "{TERM_LABEL}", "{}", "", "")"#, term as usize)
}
