//! The JSON that `replay` reads. serde parses it, and the keys are taken by hand: an unknown one gets a note and no error,
//! and a count that is impossible makes the reading partial.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Context, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::{Map, Value};

use crate::{
    measure::{Observation, PoolObservation, ReplicaReading, Startup, StoredWork, Traffic},
    scaler::Scaler,
    spec::{ByBound, MOST_REPLICAS},
};

/// Python writes these bare, though JSON has no such numbers. They are readings to doubt, not typos.
static NOT_FINITE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([:\[,])\s*([+-]?(?:NaN|Infinity|Inf))\b").expect("the pattern is valid"));

/// Up to here, adding any horizon or schedule to a time still gives a time.
const UNIX_SECONDS: std::ops::RangeInclusive<i64> = 0..=100_000_000_000;
const MOST_NOTES: usize = 16;

#[derive(Default)]
pub struct Reader {
    last: Option<Timestamp>,
    unknown_keys: BTreeSet<String>,
}

impl Reader {
    /// `None` for a blank line.
    pub fn read(&mut self, line: &[u8], scaler: &Scaler) -> anyhow::Result<Option<Observation>> {
        let line = str::from_utf8(line).map_err(|_| anyhow!("not UTF-8 text"))?.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            return Ok(None);
        }
        let mut fields = Fields::parse(line)?;
        let at = fields.timestamp()?;
        if let Some(last) = self.last.replace(at) {
            ensure!(at > last, "out of order: timestamp {at} is not after the one before it, {last}");
        }

        let traffic = Traffic {
            arrivals_per_second: fields.number("arrivalsPerSecond")?,
            misses_per_second: ByBound {
                queue_wait: fields.number("latePerSecond")?,
                time_to_first_token: fields.number("slowFirstTokensPerSecond")?,
                inter_token_latency: fields.number("slowStreamsPerSecond")?,
            },
            waiting: fields.number("waiting")?,
            running: fields.number("running")?,
            interactive_per_second: None,
        };
        let (due, service_seconds) = (
            fields.number("storedRequests")?.zip(fields.number("storedDueSeconds")?),
            fields.number("storedServiceSeconds")?,
        );
        let stored = due.map(|(requests, due_seconds)| StoredWork { requests, due_seconds, service_seconds });
        let mut partial = false;
        let whole = self.pool(&mut fields, &mut partial)?;
        let pools = match fields.list("pools")? {
            Some(listed) => self.pools(listed, &whole, scaler, &mut partial)?,
            None => scaler.share_out(whole),
        };
        self.note_unknown(fields);
        Ok(Some(Observation { at, traffic, stored, partial, pools, ..Observation::default() }))
    }

    /// In the scaler's order. A pool that is not listed is not known.
    fn pools(
        &mut self,
        listed: Vec<Value>,
        whole: &PoolObservation,
        scaler: &Scaler,
        partial: &mut bool,
    ) -> anyhow::Result<Vec<PoolObservation>> {
        let specs = &scaler.settings().pools;
        let mut pools = vec![None; specs.len()];
        for (index, value) in listed.into_iter().enumerate() {
            let mut fields = Fields::of(value, format!("pools[{index}]."))?;
            let name = fields.values.remove("name").with_context(|| format!("pools[{index}].name is missing"))?;
            let Some(place) = specs.iter().position(|spec| name == spec.shown_name()) else {
                let names: Vec<_> = specs.iter().map(crate::spec::Pool::shown_name).collect();
                bail!("pools[{index}].name: the scaler has no pool {name}, only {}", names.join(", "));
            };
            ensure!(pools[place].is_none(), "pools[{index}].name: {name} is listed twice");
            let mut pool = self.pool(&mut fields, partial)?;
            pool.startups.extend(&whole.startups);
            pools[place] = Some(pool);
            self.note_unknown(fields);
        }
        Ok(pools.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn pool(&mut self, fields: &mut Fields, partial: &mut bool) -> anyhow::Result<PoolObservation> {
        let mut pool = PoolObservation {
            ready: fields.count("ready", partial)?,
            starting: fields.count("starting", partial)?,
            ..PoolObservation::default()
        };
        for value in fields.list("startupSeconds")?.unwrap_or_default() {
            let seconds =
                number(&value).with_context(|| format!("{}startupSeconds: {value} is not a number", fields.path))?;
            let took = SignedDuration::try_from_secs_f64(seconds).ok();
            pool.startups.extend(took.map(|load| Startup { load, ..Startup::default() }));
        }
        if let Some(replicas) = fields.list("replicas")? {
            *partial |= pool.ready.is_some_and(|ready| replicas.len() < ready as usize);
            for (index, value) in replicas.into_iter().enumerate() {
                let replica = Fields::of(value, format!("{}replicas[{index}].", fields.path))?;
                pool.replicas.push(self.replica(replica)?);
            }
        }
        Ok(pool)
    }

    fn replica(&mut self, mut fields: Fields) -> anyhow::Result<ReplicaReading> {
        let replica = ReplicaReading {
            waiting: fields.number("waiting")?,
            running: fields.number("running")?,
            cache_usage: fields.number("cacheUsage")?,
            completed_per_second: fields.number("completedPerSecond")?,
            input_tokens_per_second: fields.number("inputTokensPerSecond")?,
            output_tokens_per_second: fields.number("outputTokensPerSecond")?,
            service_seconds: fields.number("serviceSeconds")?,
            first_token_seconds: fields.number("firstTokenSeconds")?,
            inter_token_seconds: fields.number("interTokenSeconds")?,
        };
        self.note_unknown(fields);
        Ok(replica)
    }

    fn note_unknown(&mut self, fields: Fields) {
        for (key, _) in fields.values {
            if self.unknown_keys.len() < MOST_NOTES && self.unknown_keys.insert(key.clone()) {
                eprintln!("note: ignoring the unknown key {:?}", format!("{}{key}", fields.path));
            }
        }
    }
}

/// An object's keys that have not been taken yet.
struct Fields {
    values: Map<String, Value>,
    /// What stands before a key's name in a message.
    path: String,
}

impl Fields {
    fn parse(line: &str) -> anyhow::Result<Self> {
        let quoted = |error| serde_json::from_str(&NOT_FINITE.replace_all(line, r#"$1"$2""#)).map_err(|_| error);
        match serde_json::from_str(line).or_else(quoted) {
            Ok(Value::Object(values)) => Ok(Self { values, path: String::new() }),
            Ok(_) => bail!("not a JSON object"),
            Err(error) => bail!("not valid JSON: {}", error.to_string().replace("line 1 column", "column")),
        }
    }

    fn of(value: Value, path: String) -> anyhow::Result<Self> {
        match value {
            Value::Object(values) => Ok(Self { values, path }),
            other => bail!("{}: {other} is not a JSON object", path.trim_end_matches('.')),
        }
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        self.values.remove(key).filter(|value| !value.is_null())
    }

    fn timestamp(&mut self) -> anyhow::Result<Timestamp> {
        let value = self.values.remove("timestamp").context("timestamp is missing")?;
        let time = value.as_str().and_then(|text| text.parse::<Timestamp>().ok());
        time.filter(|time| UNIX_SECONDS.contains(&time.as_second()))
            .with_context(|| format!("timestamp: {value} is not a time such as 2026-01-05T09:00:15Z"))
    }

    fn number(&mut self, key: &str) -> anyhow::Result<Option<f64>> {
        let Some(value) = self.take(key) else { return Ok(None) };
        number(&value).map(Some).with_context(|| format!("{}{key}: {value} is not a number", self.path))
    }

    fn list(&mut self, key: &str) -> anyhow::Result<Option<Vec<Value>>> {
        match self.take(key) {
            None => Ok(None),
            Some(Value::Array(items)) => Ok(Some(items)),
            Some(other) => bail!("{}{key}: {other} is not a list", self.path),
        }
    }

    /// An impossible count is unknown, and makes the reading `partial`.
    fn count(&mut self, key: &str, partial: &mut bool) -> anyhow::Result<Option<u32>> {
        let Some(number) = self.number(key)? else { return Ok(None) };
        if !(0.0..=f64::from(MOST_REPLICAS)).contains(&number) {
            *partial = true;
            return Ok(None);
        }
        ensure!(number.fract() == 0.0, "{}{key}: {number} is not a whole number of replicas", self.path);
        Ok(Some(number as u32))
    }
}

/// Prometheus gives its numbers as strings.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}
