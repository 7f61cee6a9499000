//! Charges from bills, summed by pool and hour as they are read. An hour with no charge had no use.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};

use super::rows::{keep_to_one_currency, label};
use crate::{
    evaluate::review::{Measure, PoolId, PoolUsage, Usage},
    files::{FileError, Read, table::words},
    spec::{CapacityType, TEAM_LABEL},
    units::{Series, number},
};

const HOUR: i64 = 3600;
/// Pools times hours, at about 30 bytes each.
const MOST_POOL_HOURS: usize = 20_000_000;
/// GPUs of one type seldom differ more in price.
const LIKE_PRICES: f64 = 1.5;

/// Whose charge it is. A unit is what is billed by the hour: a machine, or a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Account {
    pub id: PoolId,
    pub team: String,
    pub gpus_per_unit: u32,
}

pub(super) struct Charge {
    /// In Unix seconds.
    pub period: Range<i64>,
    pub unit_hours: f64,
    pub cost: f64,
}

/// Unit-hours and cost, for each hour of each day that has any.
#[derive(Debug, Default)]
pub(super) struct Hours(BTreeMap<i64, Box<[[f32; 2]; 24]>>);

impl Hours {
    /// A charge is spread evenly over its period.
    pub fn add(&mut self, Charge { period, unit_hours, cost }: &Charge) {
        for hour in period.start.div_euclid(HOUR)..=(period.end - 1).div_euclid(HOUR) {
            let seconds = period.end.min((hour + 1) * HOUR) - period.start.max(hour * HOUR);
            let share = seconds as f64 / (period.end - period.start) as f64;
            let sums = &mut self.0.entry(hour.div_euclid(24)).or_default()[hour.rem_euclid(24) as usize];
            *sums = [sums[0] + (unit_hours * share) as f32, sums[1] + (cost * share) as f32];
        }
    }

    /// Each hour that has any, as a charge.
    pub fn charges(&self) -> impl Iterator<Item = Charge> {
        let hours = self.0.iter().flat_map(|(day, hours)| (day * 24..).zip(hours.iter()));
        hours.filter(|(_, sums)| sums.iter().any(|sum| *sum != 0.0)).map(|(hour, [unit_hours, cost])| Charge {
            period: hour * HOUR..(hour + 1) * HOUR,
            unit_hours: f64::from(*unit_hours),
            cost: f64::from(*cost),
        })
    }

    fn at(&self, hour: i64) -> [f64; 2] {
        self.0.get(&hour.div_euclid(24)).map_or([0.0; 2], |day| day[hour.rem_euclid(24) as usize].map(f64::from))
    }

    /// Of a unit for an hour.
    pub fn price(&self) -> Option<f64> {
        let (hours, cost) = self.charges().fold((0.0, 0.0), |sums, it| (sums.0 + it.unit_hours, sums.1 + it.cost));
        (hours > 0.0 && cost > 0.0).then(|| cost / hours)
    }
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    used: HashMap<Account, Hours>,
    /// Reserve that was paid for and not used.
    unused: HashMap<Account, Hours>,
    currency: String,
    /// On the bills that had no GPU.
    refusals: Vec<FileError>,
    /// Each bill, and the seconds that its rows cover, with a GPU or without.
    files: Vec<(PathBuf, Range<i64>)>,
    path: PathBuf,
    scaler: String,
    team_keys: Vec<String>,
    is_new_file: bool,
    /// GPU-hours in all, and in charges for more than an hour.
    gpu_hours: f64,
    blurred_gpu_hours: f64,
}

impl Ledger {
    pub fn start_file(&mut self, path: &Path, scaler: Option<&str>, team_label: Option<&str>) {
        (self.path, self.scaler, self.is_new_file) = (path.to_owned(), scaler.unwrap_or_default().to_owned(), true);
        let keys = team_label.map_or(vec![TEAM_LABEL, "team"], |key| vec![key]);
        self.team_keys = keys.into_iter().map(words).collect();
    }

    /// AWS puts `user:` before a tag's key, and OpenCost `Label_` before a column's.
    pub fn team_among<'a>(&self, tags: impl Iterator<Item = (&'a str, &'a str)>) -> String {
        let rank = |key: &str| {
            let key = words(key);
            let bare = key.strip_prefix("user ").or(key.strip_prefix("label ")).unwrap_or(&key);
            self.team_keys.iter().position(|wanted| *wanted == key || wanted == bare)
        };
        let named = tags.filter(|(_, value)| !value.is_empty()).filter_map(|(key, value)| Some((rank(key)?, value)));
        named.min().map(|(_, team)| label(team)).unwrap_or_default()
    }

    /// For every row, so that hours with no GPU in use are told from hours that the bill lacks.
    pub fn cover(&mut self, period: &Range<i64>) -> Result<(), String> {
        if period.is_empty() {
            return Err("its period does not end after it starts".to_owned());
        }
        if std::mem::take(&mut self.is_new_file) {
            self.files.push((self.path.clone(), period.clone()));
        }
        if let Some((_, span)) = self.files.last_mut() {
            *span = span.start.min(period.start)..span.end.max(period.end);
        }
        self.check_size()
    }

    pub fn expect_currency(&mut self, currency: &str) -> Result<(), String> {
        keep_to_one_currency(&mut self.currency, &label(currency))
    }

    pub fn add_use(&mut self, mut account: Account, charge: &Charge) {
        let gpu_hours = charge.unit_hours * f64::from(account.gpus_per_unit);
        self.gpu_hours += gpu_hours;
        if charge.period.end - charge.period.start > HOUR {
            self.blurred_gpu_hours += gpu_hours;
        }
        if account.id.scaler.is_empty() {
            account.id.scaler.clone_from(if account.team.is_empty() { &self.scaler } else { &account.team });
        }
        self.used.entry(account).or_default().add(charge);
    }

    pub fn add_unused_reserve(&mut self, account: &Account, charge: &Charge) {
        let id = PoolId { scaler: "(unused commitment)".to_owned(), ..account.id.clone() };
        self.unused.entry(Account { id, team: String::new(), ..*account }).or_default().add(charge);
    }

    /// One part of an export may well have no GPU. The whole may not.
    pub fn refuse_if_alone(&mut self, error: FileError) {
        self.refusals.push(error);
    }

    fn hours(&self) -> Range<i64> {
        let start = self.files.iter().map(|(_, span)| span.start).min().unwrap_or(0);
        let end = self.files.iter().map(|(_, span)| span.end).max().unwrap_or(0);
        start.div_euclid(HOUR)..(end + HOUR - 1).div_euclid(HOUR)
    }

    fn check_size(&self) -> Result<(), String> {
        let (pools, hours) = ((self.used.len() + self.unused.len()).max(20), self.hours().count());
        if pools * hours <= MOST_POOL_HOURS {
            return Ok(());
        }
        Err(format!(
            "{} pools over {hours} hours are more than the limit of {MOST_POOL_HOURS} pool-hours; look for a mistyped \
             date, or keep to a part with --where",
            self.used.len()
        ))
    }

    pub fn finish(mut self) -> Result<Read<Usage>, FileError> {
        self.check_size().map_err(|problem| FileError::new(&self.path, problem))?;
        if let Some(refusal) = self.refusals.first().filter(|_| self.used.is_empty()) {
            return Err(refusal.clone());
        }
        self.warnings.extend(self.refusals.iter().map(ToString::to_string));
        self.warnings.extend(self.doubts());
        let is_billed =
            |hour: i64| self.files.iter().any(|(_, it)| it.start < (hour + 1) * HOUR && hour * HOUR < it.end);
        let hours: Vec<Option<i64>> = self.hours().map(|hour| is_billed(hour).then_some(hour)).collect();
        let start = Timestamp::UNIX_EPOCH + SignedDuration::from_hours(self.hours().start);
        let used = std::mem::take(&mut self.used).into_iter().map(|entry| (entry, true));
        let unused = std::mem::take(&mut self.unused).into_iter().map(|entry| (entry, false));
        let mut accounts: Vec<_> = used.chain(unused).collect();
        accounts.sort_by_cached_key(|((it, _), _)| (it.id.clone(), it.team.clone(), it.gpus_per_unit));

        let mut usage = Usage::new();
        for ((Account { mut id, team, gpus_per_unit }, sums), is_used) in accounts {
            let series = |level: &dyn Fn(f64, f64) -> Option<f64>| {
                let level_at = |hour: &Option<i64>| {
                    hour.map(|hour| sums.at(hour)).and_then(|[units, cost]| level(units.max(0.0), cost.max(0.0)))
                };
                Series::new(start, SignedDuration::from_hours(1), hours.iter().map(level_at))
            };
            // A replica is one GPU here, since a pool that never runs would not show how many it has.
            let size = f64::from(gpus_per_unit);
            let mut measures = BTreeMap::from([(
                Measure::Replicas,
                series(&|units, _| Some(if is_used { units * size } else { 0.0 })),
            )]);
            if sums.price().is_some() {
                let prices = series(&|units, cost| (units > 0.0).then(|| cost / units / size));
                measures.insert(Measure::PricePerReplicaHour, prices);
            }
            if id.capacity_type == Some(CapacityType::Reserved) {
                measures.insert(Measure::ReservedReplicas, series(&|units, _| Some(units * size)));
            }
            // A workload whose team changed is two accounts.
            if usage.contains_key(&id) {
                id.pool = format!("{team} {}", usage.len());
            }
            usage.insert(id, PoolUsage { team, currency: self.currency.clone(), measures });
        }
        Ok(Read { content: usage, notes: self.notes, warnings: self.warnings })
    }

    fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        let overlaps = |(index, (path, span)): (usize, &(PathBuf, Range<i64>))| {
            let (other, _) = self.files[..index].iter().find(|(_, it)| it.start < span.end && span.start < it.end)?;
            Some(format!(
                "{} and {} cover some of the same hours, and were added up as parts of one export. If they repeat rows, \
                 leave one out.",
                other.display(),
                path.display()
            ))
        };
        doubts.extend(self.files.iter().enumerate().find_map(overlaps));
        if self.blurred_gpu_hours > self.gpu_hours / 2.0 {
            doubts.push(
                "The bill is not by the hour, so it hides peaks and troughs, and the advice may be too high. Export it by \
                 the hour."
                    .to_owned(),
            );
        }
        let unnamed = self.used.iter().filter(|(it, _)| it.id.gpu_model.is_empty() && it.id.capacity_type.is_none());
        let prices = unnamed.filter_map(|(_, hours)| hours.price());
        let (low, high) = prices.fold((f64::INFINITY, 0.0_f64), |(low, high), price| (low.min(price), high.max(price)));
        if high > LIKE_PRICES * low {
            doubts.push(format!(
                "The bill names no type of GPU, and its prices run from {} to {} an hour. If they are of several types, \
                 review each apart.",
                number(low),
                number(high)
            ));
        }
        doubts
    }
}
