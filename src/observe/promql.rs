//! Writes a preset's PromQL: expressions whose series are tagged with the term that they are.

use std::{collections::BTreeSet, fmt::Display};

use jiff::SignedDuration;

use super::{
    LabelNames, Selection, Source,
    presets::{Metric, Preset},
    terms::{TERM_LABEL, Term},
    union::Union,
};
use crate::spec::{Bound, ByBound};

const LONG_WINDOW_SECONDS: f64 = 180.0;
/// Every selector repeats the list of namespaces. Past this length, it is better to read a few that are not needed.
const LONGEST_NAMESPACE_LIST: usize = 256;
/// Every engine's histograms have edges above this many seconds. A quantile says nothing past the last edge.
const LOWEST_LAST_EDGE: f64 = 10.0;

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

/// A term, and the expression that gives it for each pod.
type Part = (Term, String);

#[derive(Clone)]
pub(super) struct Query {
    preset: &'static Preset,
    matchers: String,
    /// The labels that the reply keeps.
    group: String,
    window: Window,
    /// The labels that name a pod.
    pod_group: String,
    /// The labels that tell copies of a series apart.
    scrapers: String,
    /// Where the engine's own labels select or group series: matchers for those of its web server, which lack them.
    server_matchers: Option<String>,
}

impl Query {
    /// Every pod of all these sources, to be told apart in the reply. They must all select by the same labels.
    pub fn batch(preset: &'static Preset, sources: &[&Source], names: &LabelNames) -> Self {
        let namespaces: BTreeSet<_> = sources.iter().map(|source| source.namespace.as_str()).collect();
        let list = Vec::from_iter(namespaces).join("|");
        let in_namespaces = if list.len() > LONGEST_NAMESPACE_LIST {
            format!("{}!=\"\"", names.namespace)
        } else {
            format!("{}=~{}", names.namespace, quote(&list))
        };
        let matchers = names.in_cluster() + &in_namespaces;
        let mut group = BTreeSet::from([names.namespace.as_str(), names.pod.as_str()]);
        for source in sources {
            if let Selection::Labels(labels) = &source.selection {
                group.extend(labels.keys().map(String::as_str));
            }
        }
        Self {
            preset,
            server_matchers: (group.len() > 2).then(|| matchers.clone()),
            matchers,
            group: Vec::from_iter(group).join(","),
            window: Window::Either,
            pod_group: format!("{},{}", names.namespace, names.pod),
            scrapers: names.scrapers(),
        }
    }

    pub fn single(preset: &'static Preset, source: &Source, names: &LabelNames, window: Window) -> Self {
        let by_labels = matches!(source.selection, Selection::Labels(_));
        Self {
            preset,
            matchers: source.matchers(names),
            group: names.pod.clone(),
            window,
            pod_group: names.pod.clone(),
            server_matchers: by_labels.then(|| names.in_namespace(&source.namespace)),
            scrapers: names.scrapers(),
        }
    }

    /// Everything about each pod now. `limits` are the strictest in the batch.
    pub fn live(&self, limits: ByBound<Option<SignedDuration>>) -> Union {
        let preset = self.preset;
        let mut parts = self.arrival_parts(&self.fresh());
        parts.push((Term::Waiting, self.queue(str::to_owned)));
        parts.push((Term::Young, self.gauge(preset.waiting, |series| format!("{series} unless {series} offset 1m"))));
        if let Some(running) = preset.running {
            parts.push((Term::Running, self.gauge(running, str::to_owned)));
            parts.push((Term::MeanRunning, self.gauge(running, |series| self.over("avg_over_time", series))));
        }
        if let Some(cache) = preset.cache_usage {
            let fullest = format!("max by({}) {}", self.group, self.first_name(cache, "", str::to_owned));
            parts.push((Term::CacheUsage, fullest));
        }
        if preset.starts_without_series {
            parts.push((Term::Scraped, self.by_pod(&format!("up{{{}}} == 1", self.matchers))));
        }
        parts.extend(self.rates(|term| !term.counts_arrivals() && !matches!(term, Term::Prompts | Term::AnswerTokens)));

        let buckets = Bound::ALL.into_iter().filter_map(|bound| self.buckets(bound, limits));
        parts.iter().map(tag_part).chain(buckets).collect()
    }

    /// Each pod's demand.
    pub fn recent(&self) -> Union {
        self.demand_parts(&self.fresh()).iter().map(tag_part).collect()
    }

    /// The fleet's demand, with the number of pods that report and that should but do not.
    pub fn history(&self) -> Union {
        let seen = |offset| self.gauge(self.preset.waiting, |series| samples_in_ten_minutes(series, offset));
        let unbroken = self.unbroken();
        let mut parts = self.demand_parts(&unbroken);
        parts.push((Term::Silent, format!("({} and {}) unless {unbroken}", seen("1m"), seen("-10m"))));
        let total = |(term, series): &Part| {
            let sum = if matches!(term, Term::Reporting | Term::Silent) { "count" } else { "sum" };
            tag(*term as usize, &format!("{sum}({series})"))
        };
        parts.iter().map(total).collect()
    }

    pub fn pod_count(&self) -> String {
        format!("count({})", self.gauge(self.preset.waiting, str::to_owned))
    }

    fn demand_parts(&self, reporting: &str) -> Vec<Part> {
        let mut parts = self.arrival_parts(reporting);
        let shortest = self.queue(|series| format!("min_over_time({series}[90s])"));
        parts.push((Term::Backlog, format!("({shortest}) > 0")));
        parts.extend(self.rates(Term::gives_lengths));
        parts
    }

    fn arrival_parts(&self, reporting: &str) -> Vec<Part> {
        let change = |metric| self.gauge(metric, |series| self.change(series));
        let mut parts =
            vec![(Term::Reporting, reporting.to_owned()), (Term::WaitingChange, change(self.preset.waiting))];
        parts.extend(self.preset.running.map(|running| (Term::RunningChange, change(running))));
        parts.extend(self.preset.ended_calls.map(|calls| (Term::Unfinished, self.unfinished(calls))));
        parts.extend(self.rates(Term::counts_arrivals));
        parts
    }

    /// The calls that the engine did not finish. Both count as a request ends, so they are equal while no client leaves.
    fn unfinished(&self, calls: Metric) -> String {
        // A web server's series appears with its first call. Until it fills the window, its rate is extrapolated from
        // other samples than the engine's, and the difference would pass for clients that left.
        let established = |series: &str| {
            let [short, long] = ["1m", "3m"].map(|span| format!("rate({series}[{span}]) and {series} offset {span}"));
            self.windowed(series, &short, &long)
        };
        // The first is in prompts, as calls are. The second is in completions, and is there in any case.
        let finished = [Term::ChoiceRequests, Term::Finished].map(|wanted| self.rates(|term| term == wanted));
        let finished: Vec<String> = finished.into_iter().flatten().map(|(_, series)| series).collect();
        // The floor is there for rounding.
        format!("({} - ({})) > 1e-9", self.of_server(calls, established), finished.join(" or "))
    }

    /// A series of the engine's web server, under the labels of the engine's own.
    fn of_server(&self, metric: Metric, read: impl Fn(&str) -> String) -> String {
        let (pod, engine) = (&self.pod_group, self.first_name(self.preset.waiting, "", str::to_owned));
        let matchers = self.server_matchers.clone().unwrap_or_else(|| self.matchers.clone());
        let server = Self { matchers, group: pod.clone(), ..self.clone() };
        // Another container of the pod may use the same name.
        let series = format!("{} and on({pod},job,instance) {engine}", server.first_name(metric, "", read));
        match self.server_matchers {
            None => server.by_pod(&series),
            Some(_) => format!("(0 * {} + on({pod}) group_left() {})", self.by_pod(&engine), server.by_pod(&series)),
        }
    }

    /// A bound's histogram: all its buckets for a pod that came near the limit, and for any other only their total.
    fn buckets(&self, bound: Bound, limits: ByBound<Option<SignedDuration>>) -> Option<String> {
        let (metric, limit) = (self.preset.bounded[bound]?, limits[bound]?.as_secs_f64());
        let all = self.by_pod_and(",le", &self.rate(metric, "_bucket"));
        let is_part_of_a_sum = self.preset.waits_before_engine
            && limits.time_to_first_token.is_some()
            && bound != Bound::InterTokenLatency;
        if is_part_of_a_sum {
            return Some(tag(bound.name(), &all));
        }
        let group = &self.group;
        let lately = self.first_name(metric, "_bucket", |series| format!("rate({series}[3m])"));
        let near = format!("histogram_quantile(1, sum by({group},le) {lately}) >= {}", limit.min(LOWEST_LAST_EDGE));
        let only_total = |series: &str| self.over("rate", &series.replacen('{', r#"{le="+Inf","#, 1));
        let total = self.by_pod_and(",le", &self.first_name(metric, "_bucket", only_total));
        Some(tag(bound.name(), &format!("({all} and on({group}) ({near})) or {total}")))
    }

    /// The requests that wait for room, where the engine tells them from others that wait.
    fn queue(&self, read: impl Fn(&str) -> String) -> String {
        let metrics = self.preset.waiting_for_room.into_iter().chain([self.preset.waiting]);
        metrics.map(|metric| self.gauge(metric, &read)).collect::<Vec<_>>().join(" or ")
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

    fn rates(&self, wanted: impl Fn(Term) -> bool) -> Vec<Part> {
        let counters = self.preset.counters.iter().map(|&(term, metric)| (term, metric, ""));
        let histograms = self.preset.histograms.iter();
        let sums_and_counts =
            histograms.flat_map(|&(sum, count, metric)| [(sum, metric, "_sum"), (count, metric, "_count")]);
        let part = |(term, metric, ending): (Term, Metric, &str)| {
            let rate = if term == Term::ServerErrors {
                self.of_server(metric, |series| self.over("rate", series))
            } else {
                self.by_pod(&self.rate(metric, ending))
            };
            (term, if term.is_rare() { format!("{rate} > 0") } else { rate })
        };
        counters.chain(sums_and_counts).filter(|(term, ..)| wanted(*term)).map(part).collect()
    }

    fn rate(&self, metric: Metric, ending: &str) -> String {
        let rate = self.first_name(metric, ending, |series| self.over("rate", series));
        if metric.scale < 1.0 { format!("({rate} * {})", metric.scale) } else { rate }
    }

    /// For each pod.
    fn gauge(&self, metric: Metric, read: impl Fn(&str) -> String) -> String {
        self.by_pod(&self.first_name(metric, "", read))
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

    fn by_pod(&self, series: &str) -> String {
        self.by_pod_and("", series)
    }

    /// A pod that is scraped twice counts once.
    fn by_pod_and(&self, more_labels: &str, series: &str) -> String {
        let series = match self.preset.repeated_over {
            "" => series.to_owned(),
            ranks => format!("max without({ranks}) ({series})"),
        };
        format!("max by({0}{more_labels}) (sum by({0}{more_labels},{1}) ({series}))", self.group, self.scrapers)
    }
}

fn samples_in_ten_minutes(series: &str, offset: &str) -> String {
    format!("count_over_time({series}[10m] offset {offset})")
}

fn tag_part((term, series): &Part) -> String {
    tag(*term as usize, series)
}

fn tag(name: impl Display, series: &str) -> String {
    format!(r#"label_replace({series}, "{TERM_LABEL}", "{name}", "", "")"#)
}
