//! Writes a preset's PromQL: expressions whose series are tagged with the term that they are.

use std::{collections::BTreeSet, fmt::Display, ops::Range};

use jiff::{SignedDuration, Timestamp};

use super::{
    LabelNames, Prometheus, Selection, Source,
    census::Census,
    presets::{Metric, Preset},
    terms::{TERM_LABEL, Term},
    union::Union,
};
use crate::{
    spec::{Bound, ByBound},
    units::MINUTE,
};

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

impl Window {
    /// How far back it may look.
    pub fn minutes(self) -> usize {
        if self == Self::Short { 1 } else { 3 }
    }
}

/// What is read of the past.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    History,
    Readings,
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
    census: Census,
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
        if let Some(Selection::Labels(labels)) = sources.first().map(|source| &source.selection) {
            group.extend(labels.keys().map(String::as_str));
        }
        Self {
            preset,
            server_matchers: (group.len() > 2).then(|| matchers.clone()),
            matchers,
            group: Vec::from_iter(group).join(","),
            window: Window::Either,
            pod_group: format!("{},{}", names.namespace, names.pod),
            scrapers: names.scrapers(),
            census: Census::default(),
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
            census: Census::default(),
        }
    }

    pub fn over_window(&self, window: Window) -> Self {
        Self { window, ..self.clone() }
    }

    /// Without the parts that can give nothing during `times`.
    pub async fn pruned(self, prometheus: &Prometheus, times: &Range<Timestamp>, purpose: Purpose) -> Self {
        let (preset, wants_all) = (self.preset, purpose == Purpose::Readings);
        let wanted = |term: Term| wants_all || term.counts_arrivals() || term.gives_lengths();
        let plain =
            [Some(preset.waiting), preset.reports_by, preset.waiting_for_room, preset.running, preset.cache_usage];
        let plain = plain.into_iter().chain([preset.ended_calls]).flatten().map(|metric| (metric, ""));
        let bounded = Bound::ALL.into_iter().filter_map(|bound| Some((preset.bounded[bound]?, "_bucket")));
        let counters = self.counters().filter(|(term, ..)| wanted(*term)).map(|(_, metric, ending)| (metric, ending));
        let metrics = plain.chain(bounded.filter(|_| wants_all)).chain(counters);
        let names = metrics.flat_map(|(metric, ending)| metric.spellings().map(move |name| name + ending));
        let mut names: BTreeSet<String> = names.collect();
        if self.server_matchers.is_some() {
            // These lack the labels that select the others.
            let of_server = preset.ended_calls.iter().flat_map(|calls| calls.spellings());
            of_server.for_each(|name| drop(names.take(&name)));
        }
        let with_windows = times.start - MINUTE * Window::Long.minutes() as i32..times.end;
        Self { census: Census::take(prometheus, names, &self.matchers, &with_windows).await, ..self }
    }

    /// Everything about each pod now. `limits` are the strictest in the batch.
    pub fn live(&self, limits: ByBound<Option<SignedDuration>>) -> Union {
        let preset = self.preset;
        let mut parts = self.arrival_parts();
        parts.push((Term::Reporting, self.fresh()));
        parts.push((Term::Waiting, self.queue(str::to_owned)));
        parts.push((Term::Young, self.gauge(preset.waiting, |series| format!("{series} unless {series} offset 1m"))));
        if let Some(running) = preset.running {
            parts.push((Term::Running, self.gauge(running, str::to_owned)));
            parts.push((Term::MeanRunning, self.gauge(running, |series| self.over("avg_over_time", series))));
        }
        if let Some(cache) = self.held(preset.cache_usage) {
            let fullest = format!("max by({}) {}", self.group, self.first_name(cache, "", str::to_owned));
            parts.push((Term::CacheUsage, fullest));
        }
        parts.extend(preset.gauges.iter().map(|&(term, metric)| (term, self.gauge(metric, str::to_owned))));
        if preset.starts_without_series {
            parts.push((Term::Scraped, self.by_pod(&format!("up{{{}}} == 1", self.matchers))));
        }
        parts.extend(self.rates(|term| !term.counts_arrivals() && !matches!(term, Term::Prompts | Term::AnswerTokens)));

        let buckets = Bound::ALL.into_iter().filter_map(|bound| self.buckets(bound, limits));
        parts.iter().map(tag_part).chain(buckets).collect()
    }

    /// Each pod's demand.
    pub fn recent(&self) -> Union {
        self.demand_parts().into_iter().chain([(Term::Reporting, self.fresh())]).map(|part| tag_part(&part)).collect()
    }

    /// The fleet's demand, as a query for each term. Over days, to join them would cost more than the terms do.
    pub fn history(&self) -> Vec<Part> {
        // Each operator costs about as much as reading the samples, so pods are summed first only where that matters.
        let in_one_sum = Self { group: String::new(), ..self.clone() }.demand_parts();
        let cheapest = |((term, by_pod), (_, whole)): (Part, Part)| {
            (term, if self.must_tell_pods_apart(term) { format!("sum({by_pod})") } else { whole })
        };
        self.demand_parts().into_iter().zip(in_one_sum).map(cheapest).collect()
    }

    pub fn may_lack_a_queue(&self) -> bool {
        self.preset.reports_by.is_some()
    }

    fn must_tell_pods_apart(&self, term: Term) -> bool {
        let has_two_queues = term == Term::Backlog && self.held(self.preset.waiting_for_room).is_some();
        !self.census.is_scraped_once || has_two_queues || matches!(term, Term::Unfinished | Term::ServerErrors)
    }

    /// A series for each pod that runs this engine.
    pub fn pods(&self) -> String {
        self.gauge(self.preset.waiting, str::to_owned)
    }

    /// How often each pod was scraped in a minute.
    pub fn sample_counts(&self) -> String {
        let counts = self.first_name(self.preset.sign_of_life(), "", |series| format!("count_over_time({series}[1m])"));
        format!("max by({}) {counts}", self.group)
    }

    fn demand_parts(&self) -> Vec<Part> {
        let mut parts = self.arrival_parts();
        let shortest = self.queue(|series| format!("min_over_time({series}[90s])"));
        parts.push((Term::Backlog, format!("({shortest}) > 0")));
        parts.extend(self.rates(Term::gives_lengths));
        parts
    }

    fn arrival_parts(&self) -> Vec<Part> {
        let change = |metric| self.gauge(metric, |series| self.change(series));
        let mut parts = vec![(Term::WaitingChange, change(self.preset.waiting))];
        parts.extend(self.preset.running.map(|running| (Term::RunningChange, change(running))));
        parts.extend(
            self.held(self.preset.ended_calls).and_then(|calls| Some((Term::Unfinished, self.unfinished(calls)?))),
        );
        parts.extend(self.rates(Term::counts_arrivals));
        parts
    }

    /// The calls that the engine did not finish. Both count as a request ends, so they are equal while no client leaves.
    fn unfinished(&self, calls: Metric) -> Option<String> {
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
        (!finished.is_empty())
            .then(|| format!("({} - ({})) > 1e-9", self.of_server(calls, established), finished.join(" or ")))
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
        self.names(metric, "_bucket").next()?;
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
        let metrics = self.held(self.preset.waiting_for_room).into_iter().chain([self.preset.waiting]);
        metrics.map(|metric| self.gauge(metric, &read)).collect::<Vec<_>>().join(" or ")
    }

    /// A rate over samples that have stopped reads low, so a pod reports only until its next scrape
    /// is overdue: by a quarter of its own interval, and 5 s.
    fn fresh(&self) -> String {
        let patience = 1.25 * LONG_WINDOW_SECONDS;
        self.gauge(self.preset.sign_of_life(), |series| {
            format!("(time() - timestamp({series})) < (5 + {patience} / (count_over_time({series}[3m]) > 1))")
        })
    }

    /// Each counter's term, metric and the ending of its name.
    fn counters(&self) -> impl Iterator<Item = (Term, Metric, &'static str)> + use<> {
        let counters = self.preset.counters.iter().map(|&(term, metric)| (term, metric, ""));
        let histograms = self.preset.histograms.iter();
        counters.chain(histograms.flat_map(|&(sum, count, metric)| [(sum, metric, "_sum"), (count, metric, "_count")]))
    }

    fn rates(&self, wanted: impl Fn(Term) -> bool) -> Vec<Part> {
        let part = |(term, metric, ending): (Term, Metric, &str)| {
            let rate = if term == Term::ServerErrors {
                self.of_server(metric, |series| self.over("rate", series))
            } else {
                self.by_pod(&self.rate(metric, ending))
            };
            (term, if term.is_rare() { format!("{rate} > 0") } else { rate })
        };
        let held = self.counters().filter(|(_, metric, ending)| self.names(*metric, ending).next().is_some());
        let parts: Vec<Part> = held.filter(|(term, ..)| wanted(*term)).map(part).collect();
        let sum = |addends: &[Part]| {
            let rates: Vec<&str> = addends.iter().map(|(_, rate)| rate.as_str()).collect();
            (addends[0].0, rates.join(" + "))
        };
        parts.chunk_by(|a, b| a.0 == b.0).map(sum).collect()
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
        let mut names: Vec<String> = self.names(metric, ending).collect();
        if names.is_empty() {
            names.push(metric.names[0].to_owned());
        }
        let read_as = |name| format!("({})", read(&format!("{name}{ending}{{{}{}}}", self.matchers, metric.filter)));
        format!("({})", names.iter().map(read_as).collect::<Vec<_>>().join(" or "))
    }

    /// Those under which the store may hold it.
    fn names(&self, metric: Metric, ending: &str) -> impl Iterator<Item = String> {
        metric.spellings().filter(move |name| self.census.may_hold(&format!("{name}{ending}")))
    }

    fn held(&self, metric: Option<Metric>) -> Option<Metric> {
        metric.filter(|metric| self.names(*metric, "").next().is_some())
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
        if self.census.is_scraped_once {
            return format!("sum by({}{more_labels}) ({series})", self.group);
        }
        format!("max by({0}{more_labels}) (sum by({0}{more_labels},{1}) ({series}))", self.group, self.scrapers)
    }
}

fn tag_part((term, series): &Part) -> String {
    tag(*term as usize, series)
}

pub(super) fn tag(name: impl Display, series: &str) -> String {
    format!(r#"label_replace({series}, "{TERM_LABEL}", "{name}", "", "")"#)
}
