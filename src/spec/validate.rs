//! From fields to settings. It repeats the CRD's rules between fields, since a file never meets the API server.

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use super::{
    ByBound, Controls, Cron, DeclaredReplica, ForecastFields, ForecastSettings, Metrics, ModelRef, Objective,
    ObjectiveFields, QueueRule, QueueRuleFields, QueueRuleKind, ReplicaFields, RouterKind, ScalerSpec, Schedule,
    ScheduleFields, Settings, SpecError, TargetRef, Tiered, TieredFields, When,
    pools::{pools, spot_limits},
    schema::check_ranges,
};
use crate::units::{format_duration, parse_duration};

pub(super) type Checked<T> = Result<T, SpecError>;

const MILLISECOND: SignedDuration = SignedDuration::from_millis(1);
const SECOND: SignedDuration = SignedDuration::from_secs(1);
const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);

impl Settings {
    pub fn new(spec: &ScalerSpec, annotations: &BTreeMap<String, String>) -> Checked<Self> {
        // First, since it has more to say of an attainment of 1 than its range does.
        let objective = objective(&spec.objective)?;
        check_ranges(spec)?;
        if spec.min_replicas > spec.max_replicas {
            return Err(refuse("minReplicas", format!("must not exceed maxReplicas, which is {}", spec.max_replicas)));
        }
        if spec.min_replicas == 0 && spec.metrics.router.as_ref().is_none_or(|router| router.kind == RouterKind::Istio)
        {
            let problem = "0 needs a metrics.router that holds requests while no replica runs, which Istio does not";
            return Err(refuse("minReplicas", problem));
        }
        if !spec.roles.is_empty() {
            return Self::with_roles(spec, annotations);
        }
        let replica = spec.replica.as_ref().map(|it| replica("replica", it)).transpose()?.unwrap_or_default();
        Ok(Self {
            pools: pools(spec, replica)?,
            roles: Vec::new(),
            role: None,
            spot: spot_limits(spec)?,
            min_replicas: spec.min_replicas,
            max_replicas: spec.max_replicas,
            mode: spec.mode,
            hpa: spec.hpa,
            metrics: metrics(&spec.metrics)?,
            objective,
            forecast: ForecastSettings::new(&spec.forecast)?,
            lead: spec.forecast.lead,
            model: config_map("forecast.model", spec.forecast.model.as_ref())?,
            candidate: config_map("forecast.candidate", spec.forecast.candidate.as_ref())?,
            external: config_map("forecast.external", spec.forecast.external.as_ref())?,
            queue_rule: queue_rule(&spec.queue_rule)?,
            replica,
            max_starting_replicas: spec.scale_up.as_ref().and_then(|scale_up| scale_up.max_starting_replicas),
            idle_time: duration(
                "scaleDown.idleTime",
                &spec.scale_down.clone().unwrap_or_default().idle_time,
                SECOND..=DAY,
            )?,
            schedules: schedules(spec)?,
            controls: Controls::from_annotations(annotations)?,
        })
    }

    /// The settings of a resource's `spec` with no annotations.
    pub fn from_json(spec: &serde_json::Value) -> Checked<Self> {
        Self::new(&ScalerSpec::from_json(spec)?, &BTreeMap::new())
    }
}

impl ForecastSettings {
    pub fn new(fields: &ForecastFields) -> Checked<Self> {
        let exclusions = fields.exclusions.iter().enumerate();
        let holiday = |(index, text): (usize, &String)| {
            let problem = format!("{text:?} is not a date such as 2027-01-01");
            text.parse()
                .ok()
                .filter(|_| text.len() == 10)
                .ok_or_else(|| refuse(&format!("forecast.holidays[{index}]"), problem))
        };
        let event = |(index, fields)| super::Event::new(&format!("forecast.events[{index}]"), fields);
        Ok(Self {
            history: duration("forecast.history", &fields.history, HOUR..=DAY * 90)?,
            horizon: duration("forecast.horizon", &fields.horizon, MINUTE..=HOUR * 2)?,
            time_zone: zone("forecast.timeZone", &fields.time_zone)?,
            exclusions: exclusions
                .map(|(index, it)| window(&format!("forecast.exclusions[{index}]"), &it.start, &it.end))
                .collect::<Checked<_>>()?,
            holidays: fields.holidays.iter().enumerate().map(holiday).collect::<Checked<_>>()?,
            events: fields.events.iter().enumerate().map(event).collect::<Checked<_>>()?,
        })
    }
}

impl super::Event {
    pub fn new(at: &str, fields: &super::EventFields) -> Checked<Self> {
        let factor = fields.factor.parse().ok().filter(|factor| *factor > 0.0 && *factor <= 1000.0);
        let factor = factor.ok_or_else(|| refuse(&format!("{at}.factor"), "must be above 0 and at most 1000"))?;
        Ok(Self { window: window(at, &fields.start, &fields.end)?, factor })
    }
}

impl Tiered {
    pub(super) fn new(fields: &TieredFields) -> Checked<Self> {
        let field = |name: &str| format!("queueRule.tiered.{name}");
        if fields.emergency_factor < fields.queue_factor {
            let problem = format!("must be at least queueFactor, which is {}", fields.queue_factor);
            return Err(refuse(&field("emergencyFactor"), problem));
        }
        Ok(Self {
            busy: share(fields.busy_percent),
            busy_step: fields.busy_step,
            queue_factor: fields.queue_factor,
            queue_step: fields.queue_step,
            emergency_factor: fields.emergency_factor,
            emergency_after: duration(&field("emergencyAfter"), &fields.emergency_after, SignedDuration::ZERO..=HOUR)?,
            max_growth: share(fields.max_growth_percent),
            keep_for: duration(&field("keepFor"), &fields.keep_for, SignedDuration::ZERO..=DAY)?,
            max_shrink: share(fields.max_shrink_percent),
        })
    }
}

pub(super) fn target(at: &str, target: &TargetRef) -> Checked<TargetRef> {
    object_name(&format!("{at}.name"), &target.name)?;
    if target.kind.is_empty() || !target.kind.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(refuse(&format!("{at}.kind"), format!("{:?} is not a kind such as Deployment", target.kind)));
    }
    for part in target.api_version.splitn(2, '/') {
        object_name(&format!("{at}.apiVersion"), part)?;
    }
    Ok(target.clone())
}

/// These names go into request paths, so nothing but a DNS name may pass.
pub(super) fn object_name(field: &str, name: &str) -> Checked<()> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let valid = name.starts_with(plain) && name.ends_with(plain) && name.chars().all(|c| plain(c) || "-.".contains(c));
    if valid { Ok(()) } else { Err(refuse(field, format!("{name:?} is not a Kubernetes name"))) }
}

fn config_map(field: &str, model: Option<&ModelRef>) -> Checked<Option<super::ConfigMapKey>> {
    let Some(ModelRef { config_map_key_ref: entry }) = model else { return Ok(None) };
    object_name(&format!("{field}.configMapKeyRef.name"), &entry.name)?;
    Ok(Some(entry.clone()))
}

fn metrics(metrics: &Metrics) -> Checked<Metrics> {
    // Label names go into a query that other tenants share.
    let of_router = metrics.router.as_ref().map(|router| ("metrics.router.matchLabels", &router.match_labels));
    for (field, labels) in of_router.into_iter().chain([("metrics.matchLabels", &metrics.match_labels)]) {
        if let Some(name) = labels.keys().find(|name| !is_label_name(name)) {
            return Err(refuse(field, format!("{name:?} is not a Prometheus label name")));
        }
    }
    Ok(metrics.clone())
}

pub fn is_label_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= 128
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn objective(fields: &ObjectiveFields) -> Checked<Objective> {
    let latency =
        |field, text: &Option<String>| text.as_ref().map(|text| duration(field, text, MILLISECOND..=HOUR)).transpose();
    if fields.attainment >= 1.0 {
        let problem = "no fleet meets an objective for every request; give a share below 1, such as 0.99";
        return Err(refuse("objective.attainment", problem));
    }
    let mut bounds = ByBound {
        queue_wait: latency("objective.queueWait", &fields.queue_wait)?,
        time_to_first_token: latency("objective.timeToFirstToken", &fields.time_to_first_token)?,
        inter_token_latency: latency("objective.interTokenLatency", &fields.inter_token_latency)?,
    };
    if bounds.time_to_first_token.is_none() {
        bounds.queue_wait.get_or_insert(Objective::DEFAULT_QUEUE_WAIT);
    }
    Ok(Objective { bounds, attainment: fields.attainment })
}

fn queue_rule(fields: &QueueRuleFields) -> Checked<QueueRule> {
    match (fields.kind, &fields.tiered) {
        (QueueRuleKind::Drain, None) => Ok(QueueRule::Drain),
        (QueueRuleKind::Drain, Some(_)) => Err(refuse("queueRule.tiered", "needs type: Tiered")),
        (QueueRuleKind::Tiered, None) => Ok(QueueRule::Tiered(Tiered::default())),
        (QueueRuleKind::Tiered, Some(tiered)) => Tiered::new(tiered).map(QueueRule::Tiered),
    }
}

pub(super) fn replica(at: &str, fields: &ReplicaFields) -> Checked<DeclaredReplica> {
    Ok(DeclaredReplica {
        concurrency: fields.concurrency,
        max_requests_per_second: fields.max_requests_per_second,
        startup_time: (fields.startup_time.as_ref())
            .map(|it| duration(&format!("{at}.startupTime"), it, SignedDuration::ZERO..=HOUR * 2))
            .transpose()?,
        gpus: fields.gpus,
        role: None,
    })
}

fn schedules(spec: &ScalerSpec) -> Checked<Vec<Schedule>> {
    let schedule = |(index, fields): (usize, &ScheduleFields)| {
        let at = format!("schedules[{index}]");
        if spec.schedules[..index].iter().any(|earlier| earlier.name == fields.name) {
            return Err(refuse(&format!("{at}.name"), format!("{:?} is used twice", fields.name)));
        }
        Ok(Schedule {
            name: fields.name.clone(),
            min_replicas: fields.min_replicas,
            when: when(&at, fields, &spec.forecast.time_zone)?,
        })
    };
    spec.schedules.iter().enumerate().map(schedule).collect()
}

fn when(at: &str, fields: &ScheduleFields, default_zone: &str) -> Checked<When> {
    match (&fields.cron, &fields.duration, &fields.start, &fields.end) {
        (None, None, Some(start), Some(end)) if fields.time_zone.is_none() => window(at, start, end).map(When::Once),
        (Some(cron), Some(lasts), None, None) => {
            let zone_name = fields.time_zone.as_deref().unwrap_or(default_zone);
            zone(&format!("{at}.timeZone"), zone_name)?;
            let cron = Cron::parse(cron, zone_name).ok_or_else(|| {
                refuse(&format!("{at}.cron"), format!("{cron:?} is not five cron fields such as \"0 9 * * MON-FRI\""))
            })?;
            let duration = duration(&format!("{at}.duration"), lasts, MINUTE..=DAY * 31)?;
            Ok(When::Recurring { cron, duration })
        }
        _ => Err(refuse(at, "give either cron and duration, or start and end")),
    }
}

fn window(at: &str, start: &str, end: &str) -> Checked<Range<Timestamp>> {
    let time = |name: &str, text: &str| {
        let problem = || format!("{text:?} is not a time such as 2026-01-05T09:00:00Z");
        text.parse::<Timestamp>().map_err(|_| refuse(&format!("{at}.{name}"), problem()))
    };
    let window = time("start", start)?..time("end", end)?;
    if window.is_empty() { Err(refuse(&format!("{at}.end"), "must be after start")) } else { Ok(window) }
}

fn zone(field: &str, name: &str) -> Checked<TimeZone> {
    TimeZone::get(name).map_err(|_| refuse(field, format!("{name:?} is not an IANA time zone such as Europe/Berlin")))
}

fn duration(field: &str, text: &str, allowed: RangeInclusive<SignedDuration>) -> Checked<SignedDuration> {
    let value = parse_duration(text).map_err(|problem| refuse(field, problem))?;
    if allowed.contains(&value) {
        return Ok(value);
    }
    let (least, most) = (format_duration(*allowed.start()), format_duration(*allowed.end()));
    Err(refuse(field, format!("must be from {least} to {most}, not {text}")))
}

pub(super) fn share(percent: u32) -> f64 {
    f64::from(percent) / 100.0
}

pub(super) fn refuse(field: &str, problem: impl Into<String>) -> SpecError {
    SpecError::new(format!("spec.{field}"), problem)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with(extra: &Value) -> Checked<Settings> {
        let mut spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "llama"}, "maxReplicas": 8});
        spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        Settings::from_json(&spec)
    }

    #[test]
    fn the_shortest_scaler_gets_the_documented_defaults() {
        let settings = with(&json!({})).unwrap();
        assert_eq!(settings.pools[0].target.api_version, "apps/v1");
        assert_eq!((settings.min_replicas, &settings.queue_rule), (1, &QueueRule::Drain));
        assert_eq!((settings.forecast.history, settings.forecast.horizon), (DAY * 7, MINUTE * 15));
        assert_eq!(settings.objective.longest_wait(), SignedDuration::from_secs(5));
    }

    #[test]
    fn each_refusal_names_its_field() {
        let cases = [
            (json!({"minReplicas": 9}), "spec.minReplicas"),
            (json!({"scaleUp": {"maxStartingReplicas": 0}}), "spec.scaleUp.maxStartingReplicas"),
            (json!({"objective": {"attainment": 0.4}}), "spec.objective.attainment"),
            (
                json!({"queueRule": {"type": "Tiered", "tiered": {"busyPercent": 101}}}),
                "spec.queueRule.tiered.busyPercent",
            ),
            (json!({"minReplicas": 0}), "spec.minReplicas"),
            (json!({"minReplicas": 0, "metrics": {"router": {"type": "istio"}}}), "spec.minReplicas"),
            (json!({"scaleDown": {"idleTime": "2d"}}), "spec.scaleDown.idleTime"),
            (
                json!({"metrics": {"router": {"type": "llm-d", "matchLabels": {"a)": ""}}}}),
                "spec.metrics.router.matchLabels",
            ),
            (json!({"maxReplicas": "many"}), "spec.maxReplicas"),
            (json!({"objective": {"attainment": 1.0}}), "spec.objective.attainment"),
            (json!({"objective": {"queueWait": "0s"}}), "spec.objective.queueWait"),
            (json!({"forecast": {"horizn": "5m"}}), "spec.forecast.horizn"),
            (json!({"forecast": {"timeZone": "Mars/Olympus"}}), "spec.forecast.timeZone"),
            (json!({"replica": {"maxRequestsPerSecond": 0}}), "spec.replica.maxRequestsPerSecond"),
            (json!({"metrics": {"matchLabels": {"a)": "b"}}}), "spec.metrics.matchLabels"),
            (json!({"scaleTargetRef": {"kind": "Deployment", "name": "../x"}}), "spec.scaleTargetRef.name"),
            (
                json!({"schedules": [{"name": "a", "minReplicas": 2, "cron": "9", "duration": "1h"}]}),
                "spec.schedules[0].cron",
            ),
            (json!({"schedules": [{"name": "a", "minReplicas": 2}]}), "spec.schedules[0]"),
        ];
        for (extra, field) in cases {
            assert_eq!(with(&extra).unwrap_err().field, field);
        }
    }

    #[test]
    fn a_mistyped_control_is_refused_and_not_ignored() {
        let read = |key: &str, value: &str| Controls::from_annotations(&[(key.to_owned(), value.to_owned())].into());
        assert!(read(crate::spec::PAUSED, "True").unwrap().paused);
        assert!(read(crate::spec::PAUSED, "yes").unwrap_err().field.contains("paused"));
        assert!(read(crate::spec::PINNED_REPLICAS, "0").is_err());
    }
}
