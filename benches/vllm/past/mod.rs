//! The week before the load, simulated and back-filled into Prometheus as if it had been scraped.

mod metrics;
mod replica;

use std::{f64::consts::TAU, ops::Range};

use rand::{Rng, SeedableRng};

use self::{metrics::Line, replica::Replica};
use crate::{
    compare::{ALLOWED_LATE_SHARE, FIRST_TOKEN_SECONDS, Trial},
    engine::MODEL_NAME,
    load::{Clock, Lengths, Random, arrivals},
    rig::{NAMESPACE, Prometheus, Samples},
};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const DAYS: i64 = 7;
const SCRAPE_SECONDS: i64 = 30;
const PEAK_SECONDS: i64 = 2 * HOUR;
/// The past fleet followed a schedule, with this much to spare on either side of the peak.
const SCHEDULE_MARGIN_SECONDS: i64 = 600;
/// What Prometheus stores when a target goes away.
const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

/// The fewest replicas that keep the objective at a steady rate behind a random balancer, over a modelled day.
pub fn replicas_needed(per_second: f64, lengths: &Lengths) -> u32 {
    let mut replicas = 1;
    loop {
        let mut replica = Replica::new(0.0);
        let share = per_second / f64::from(replicas);
        replica.run(arrivals(0.0..DAY as f64, share, lengths, &mut Random::seed_from_u64(0)), DAY as f64);
        if replica.metrics.late_share(FIRST_TOKEN_SECONDS) <= ALLOWED_LATE_SHARE {
            return replicas;
        }
        replicas += 1;
    }
}

/// Writes everything up to the start of the load.
pub fn backfill(prometheus: &Prometheus, trial: &Trial, clock: Clock) {
    let mut random = Random::seed_from_u64(!trial.seed);
    let week = Week::new(trial, &mut random);
    let mut pods: Vec<_> = week.pods.iter().map(|life| PastPod::new(life.clone(), &mut random)).collect();
    // Prometheus refuses samples far older than its newest, so all pods advance together.
    for start in (-DAYS * DAY..0).step_by(4 * HOUR as usize) {
        let mut series = Vec::new();
        for pod in &mut pods {
            series.extend(pod.series(start..start + 4 * HOUR, &week, clock, &mut random));
        }
        prometheus.write(&series);
    }
}

/// The past's traffic and fleet. Times are in seconds from the start of the load, and so negative.
struct Week<'a> {
    trial: &'a Trial,
    /// How busy each day was, from one rise to the next.
    day_factors: Vec<f64>,
    pods: Vec<Range<i64>>,
}

impl<'a> Week<'a> {
    fn new(trial: &'a Trial, random: &mut Random) -> Self {
        let mut pods = vec![-DAYS * DAY..0; trial.calm_replicas as usize];
        for days_ago in 1..=DAYS {
            let rise = trial.rise.seconds.start as i64 - days_ago * DAY;
            let life = (rise - SCHEDULE_MARGIN_SECONDS).max(-DAYS * DAY)..rise + PEAK_SECONDS + SCHEDULE_MARGIN_SECONDS;
            pods.extend(vec![life; (trial.rise_replicas - trial.calm_replicas) as usize]);
        }
        let day_factors = (0..=DAYS).map(|_| random.random_range(0.95..1.05)).collect();
        Self { trial, day_factors, pods }
    }

    /// Each day has the foretold rise at the same time, and a night at half the calm rate.
    fn rate_per_pod(&self, second: i64) -> f64 {
        let since_rise = second - self.trial.rise.seconds.start as i64;
        let (day, second_of_day) = (since_rise.div_euclid(DAY), since_rise.rem_euclid(DAY));
        let usual = if second_of_day < PEAK_SECONDS {
            self.trial.rise.per_second
        } else {
            self.trial.calm.per_second * (0.75 + 0.25 * (TAU * second_of_day as f64 / DAY as f64).cos())
        };
        let pods = self.pods.iter().filter(|life| life.contains(&second)).count();
        usual * self.day_factors[(-1 - day) as usize] / pods as f64
    }
}

struct PastPod {
    name: String,
    life: Range<i64>,
    replica: Replica,
}

impl PastPod {
    fn new(life: Range<i64>, random: &mut Random) -> Self {
        // Kubernetes draws a pod's name from these.
        const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let suffix: String = (0..5).map(|_| char::from(LETTERS[random.random_range(0..LETTERS.len())])).collect();
        Self { name: format!("{MODEL_NAME}-5d9c7b6f48-{suffix}"), replica: Replica::new(life.start as f64), life }
    }

    /// Runs through the part of `seconds` in which it lives.
    fn series(&mut self, seconds: Range<i64>, week: &Week, clock: Clock, random: &mut Random) -> Vec<Samples> {
        let lived = seconds.start.max(self.life.start)..seconds.end.min(self.life.end);
        if lived.is_empty() {
            return Vec::new();
        }
        let mut scrapes = Vec::new();
        for start in lived.clone().step_by(SCRAPE_SECONDS as usize) {
            let end = start + SCRAPE_SECONDS;
            let requests = arrivals(start as f64..end as f64, week.rate_per_pod(start), &week.trial.lengths, random);
            self.replica.run(requests, end as f64);
            scrapes.push((clock.start.as_second() + end, self.replica.metrics.scrape()));
        }
        let stale_marker = (lived.end == self.life.end).then_some((clock.start.as_second() + lived.end + 1, STALE));

        let mut series = Vec::new();
        for (index, line) in self.replica.metrics.scrape().iter().enumerate() {
            let points = scrapes.iter().map(|(second, lines)| (*second, lines[index].value));
            series.push(self.samples(line, points.chain(stale_marker)));
        }
        series
    }

    fn samples(&self, line: &Line, points: impl Iterator<Item = (i64, f64)>) -> Samples {
        let edge = line.bucket_edge.map(|edge| format!("{edge:?}").replace("inf", "+Inf"));
        let mut labels = vec![("job", "vllm"), ("namespace", NAMESPACE), ("pod", self.name.as_str())];
        labels.extend(line.labels);
        labels.extend(edge.as_deref().map(|edge| ("le", edge)));
        Samples::new(&format!("{}{}", line.family, line.suffix), &labels, points)
    }
}
