//! The file that `--config` names: tenants' limits, and what is stored.

use std::{collections::BTreeMap, num::NonZeroU64, path::Path, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};

use super::tenants::check_name;
use crate::{
    admission::{Class, OverBudget, QuotaLimits},
    files::{FileError, read_text},
    units::{parse_duration, parse_size},
};

const LIMIT_MIB: u64 = 4;
const USUAL_RETENTION: Duration = Duration::from_hours(72);
const USUAL_STORED_BYTES: usize = 1 << 30;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// What holds for each tenant, unless its own entry says otherwise.
    every_tenant: TenantFields,
    pub(super) tenants: BTreeMap<String, TenantFields>,
    /// The classes that try the live queue before the store, if the caller offers to wait.
    pub(super) overflow: Vec<NamedClass>,
    retention: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct TenantFields {
    requests_per_minute: Option<NonZeroU64>,
    tokens_per_minute: Option<NonZeroU64>,
    tokens_per_month: Option<u64>,
    over_budget: Option<OverBudget>,
    stored_bytes: Option<Size>,
    cache_for: Option<Span>,
}

/// One tenant's, with every default filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct TenantSettings {
    pub quota: QuotaLimits,
    pub stored_bytes: usize,
    /// `None` without a cache.
    pub cache_for: Option<Duration>,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let parsed = serde_saphyr::from_str::<Option<Self>>(&read_text(path, LIMIT_MIB)?);
        let settings = parsed.map_err(|error| FileError::new(path, error.to_string()))?.unwrap_or_default();
        for name in settings.tenants.keys() {
            check_name(name.as_bytes())
                .map_err(|problem| FileError::new(path, format!("tenants: {name:?}: {problem}")))?;
        }
        if settings.retention() < Duration::from_secs(1) {
            return Err(FileError::new(path, "retention: it must be at least 1s"));
        }
        Ok(settings)
    }

    /// How long a file is kept, and answers after their deadline.
    pub(super) fn retention(&self) -> Duration {
        self.retention.map_or(USUAL_RETENTION, |span| span.0)
    }

    pub(super) fn of_tenant(&self, name: &str) -> TenantSettings {
        let (own, every) = (self.tenants.get(name).copied().unwrap_or_default(), self.every_tenant);
        TenantSettings {
            quota: QuotaLimits {
                requests_per_minute: own.requests_per_minute.or(every.requests_per_minute).map(u64::from),
                tokens_per_minute: own.tokens_per_minute.or(every.tokens_per_minute).map(u64::from),
                tokens_per_month: own.tokens_per_month.or(every.tokens_per_month),
                over_budget: own.over_budget.or(every.over_budget).unwrap_or_default(),
            },
            stored_bytes: own.stored_bytes.or(every.stored_bytes).map_or(USUAL_STORED_BYTES, |size| size.0),
            cache_for: own.cache_for.or(every.cache_for).map(|span| span.0).filter(|time| time.as_secs() > 0),
        }
    }

    pub(super) fn field_that_needs_redis(&self) -> Option<&'static str> {
        let any = |has: fn(&TenantFields) -> bool| self.tenants.values().chain([&self.every_tenant]).any(has);
        let fields = [
            ("tokensPerMonth", any(|fields| fields.tokens_per_month.is_some())),
            ("cacheFor", any(|fields| fields.cache_for.is_some())),
            ("overflow", !self.overflow.is_empty()),
        ];
        fields.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct NamedClass(pub Class);

#[derive(Clone, Copy, Debug)]
struct Span(Duration);

#[derive(Clone, Copy, Debug)]
struct Size(usize);

impl<'de> Deserialize<'de> for NamedClass {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let class = Class::named(&String::deserialize(input)?);
        class.map(Self).ok_or_else(|| Error::custom("expected interactive, standard or batch"))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_duration(&String::deserialize(input)?).map(|time| Self(time.unsigned_abs())).map_err(Error::custom)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_size(&String::deserialize(input)?).map(Self).map_err(Error::custom)
    }
}
