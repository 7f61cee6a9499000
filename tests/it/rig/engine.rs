//! A stand-in for vLLM: its series for every ready pod, written to Prometheus each second.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{NAMESPACE, Rig, Samples, now, process::Repeating, prometheus::remote_write};

/// A request holds its slot this long, so a replica of 16 slots completes 1.6 a second.
const SERVICE_SECONDS: f64 = 10.0;
/// Four fifths of that.
const COMFORTABLE_RATE: f64 = 1.28;
/// More than `serve` reads of its replicas' past.
const SPREAD_REPLICA_MINUTES: i64 = 4000;
const FINISHED: &str = "vllm:request_success_total";
const RUNNING: &str = "vllm:num_requests_running";
const WAITING: &str = "vllm:num_requests_waiting";
/// What Prometheus stores when a target goes away.
const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

/// Totals over the fleet, spread evenly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub per_second: f64,
    pub waiting: f64,
    /// This many ready pods report nothing.
    pub silent_pods: usize,
}

impl Load {
    pub fn steady(per_second: f64) -> Self {
        Self { per_second, ..Self::default() }
    }
}

/// The past pods of a Deployment that served `rate(unix_second)`, scraped twice a minute.
///
/// `serve` learns what a replica can do from the newest minutes, so there the load is spread over a fleet that is large
/// enough for the peak. Before them one pod stands for all, which keeps a week small.
pub fn history(deployment: &str, seconds: Range<i64>, rate: impl Fn(i64) -> f64) -> Vec<Samples> {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz";
    let times: Vec<i64> = seconds.clone().step_by(30).collect();
    let peak = times.iter().map(|&time| rate(time)).fold(0.0, f64::max);
    let pods = (peak / COMFORTABLE_RATE).ceil().max(1.0) as usize;
    let spread_from = seconds.end - 60 * (SPREAD_REPLICA_MINUTES / pods as i64 + 5);

    let mut series = Vec::new();
    for pod in 0..pods {
        let letter = |place: u32| char::from(LETTERS[pod / LETTERS.len().pow(place) % LETTERS.len()]);
        let name = format!("{deployment}-5d9c7b6f48-2p{}{}{}", letter(2), letter(1), letter(0));
        // The others start idle, a little before they get their share.
        let (first, share_before) =
            if pod == 0 { (0, 1.0) } else { (times.partition_point(|time| *time < spread_from - 120), 0.0) };
        let share = |time: i64| if time < spread_from { share_before } else { 1.0 / pods as f64 };
        series.extend(pod_history(&name, &times[first..], &mut 0.0, |time| rate(time) * share(time)));
    }
    series
}

fn pod_history(pod: &str, times: &[i64], finished: &mut f64, rate: impl Fn(i64) -> f64) -> Vec<Samples> {
    let mut last = times[0];
    let counted = times.iter().map(|&time| {
        *finished += rate(last) * (time - last) as f64;
        last = time;
        (time, *finished)
    });
    vec![
        Samples::new(FINISHED, &labels(pod), counted),
        Samples::new(RUNNING, &labels(pod), times.iter().map(|&time| (time, rate(time) * SERVICE_SECONDS))),
        Samples::new(WAITING, &labels(pod), times.iter().map(|&time| (time, 0.0))),
    ]
}

fn labels(pod: &str) -> [(&str, &str); 3] {
    [("namespace", NAMESPACE), ("pod", pod), ("model_name", "llama")]
}

pub struct Engine {
    load: Arc<Mutex<Load>>,
    _thread: Repeating,
}

impl Engine {
    /// How far back the pods' own series begin. [`history`] should end there.
    pub const WARM_SECONDS: i64 = 300;

    /// Reports for the pods labelled `app=APP`, as if they had carried `load` for some minutes.
    pub fn start(rig: &Rig, apps: &[&str], load: Load) -> Self {
        let (api, url) = (rig.cluster.api.clone(), rig.prometheus.url());
        let apps: Vec<String> = apps.iter().map(ToString::to_string).collect();
        let ready = move || Some(apps.iter().map(|app| api.ready_pods(app)).collect::<Option<Vec<_>>>()?.concat());

        let (mut pods, mut last) = (ready().unwrap(), now());
        let times: Vec<_> = (last - Self::WARM_SECONDS..=last).step_by(5).collect();
        let mut finished = BTreeMap::new();
        for pod in &pods {
            let count = finished.entry(pod.clone()).or_default();
            rig.prometheus.write(&pod_history(pod, &times, count, |_| load.per_second / pods.len() as f64));
        }

        let load = Arc::new(Mutex::new(load));
        let current = Arc::clone(&load);
        let thread = Repeating::every(Duration::from_secs(1), move || {
            let (load, time) = (*current.lock().unwrap(), now());
            pods = ready().unwrap_or(std::mem::take(&mut pods));
            let share = 1.0 / pods.len() as f64;
            let reporting = &pods[load.silent_pods.min(pods.len())..];
            let mut samples = Vec::new();
            let mut report = |pod: &str, values: [f64; 3]| {
                let series = [FINISHED, RUNNING, WAITING].into_iter().zip(values);
                samples.extend(series.map(|(metric, value)| Samples::new(metric, &labels(pod), [(time, value)])));
            };
            for (gone, _) in finished.extract_if(.., |pod, _| !reporting.contains(pod)) {
                report(&gone, [STALE; 3]);
            }
            for pod in reporting {
                let count = finished.entry(pod.clone()).or_default();
                *count += load.per_second * share * (time - last) as f64;
                report(pod, [*count, load.per_second * SERVICE_SECONDS * share, load.waiting * share]);
            }
            last = time;
            // Tests stop Prometheus on purpose.
            remote_write(&url, &samples);
        });
        Self { load, _thread: thread }
    }

    pub fn set(&self, load: Load) {
        *self.load.lock().unwrap() = load;
    }
}
