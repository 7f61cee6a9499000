//! Each tenant's account: its limits, and its use here and through other gateways.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use http::{HeaderMap, HeaderName};

use super::{
    Settings,
    error::ApiError,
    meter::Tokens,
    metrics::{TenantFamilies, TenantMetrics},
    settings::TenantSettings,
    store::{Owner, Store},
};
use crate::{
    admission::{Quota, QuotaLimits},
    proxy::headers,
};

static TENANT: HeaderName = HeaderName::from_static("x-tenant");
/// Whose a request without the header is.
const NAMELESS: &str = "default";
const LONGEST_NAME: usize = 128;
/// Besides those that the configuration names, this many have series of their own. The rest share `other`.
const MOST_LABELS: usize = 100;
const OTHER: &str = "other";
const MOST_ACCOUNTS: usize = 20_000;
const SETTLE_EVERY: Duration = Duration::from_secs(1);
/// By then its buckets have filled, unless it was deep in debt.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(10);

pub(super) fn check_name(name: &[u8]) -> Result<&str, String> {
    let is_fit =
        |name: &&str| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(|c: char| c.is_control() || c == ',');
    let problem =
        || format!("a tenant's name is 1 to {LONGEST_NAME} bytes of UTF-8, with no comma or control character");
    str::from_utf8(name).ok().filter(is_fit).ok_or_else(problem)
}

pub(super) struct Account {
    pub name: String,
    /// What stands for it in the queue, and in the store.
    pub number: u64,
    pub owner: Owner,
    pub settings: TenantSettings,
    pub metrics: TenantMetrics,
    quota: Mutex<Quota>,
    opened: Instant,
}

impl Account {
    /// Counts a request against the limits, with the tokens that its prompt is taken to have.
    pub fn admit(&self, prompt_tokens: u64) -> Result<(), ApiError> {
        let admitted = self.quota().admit(self.opened.elapsed(), prompt_tokens);
        admitted.map_err(|refusal| {
            self.metrics.limited.inc();
            ApiError::Quota(refusal)
        })
    }

    pub fn count(&self, tokens: Tokens) {
        for (series, count) in self.metrics.tokens.iter().zip([tokens.input, tokens.output]) {
            series[usize::from(count.is_estimate)].inc_by(count.value);
        }
    }

    pub fn quota(&self) -> MutexGuard<'_, Quota> {
        self.quota.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Known {
    /// Each with when it was last asked for.
    accounts: HashMap<String, (Arc<Account>, Instant)>,
    labels: HashSet<String>,
}

pub(super) struct Tenants {
    settings: Settings,
    families: TenantFamilies,
    numbers: RandomState,
    known: Mutex<Known>,
}

impl Tenants {
    pub fn new(settings: &Settings, families: TenantFamilies) -> Self {
        let known = Mutex::new(Known { accounts: HashMap::new(), labels: HashSet::new() });
        let tenants = Self { settings: settings.clone(), families, numbers: RandomState::new(), known };
        for name in settings.tenants.keys().map(String::as_str).chain([NAMELESS]) {
            tenants.named(name);
        }
        tenants
    }

    pub fn of(&self, headers: &HeaderMap) -> Result<Arc<Account>, ApiError> {
        let name = headers::last_value(headers, &TENANT).map_or(Ok(NAMELESS), check_name);
        let name = name.map_err(|problem| ApiError::Invalid(format!("X-Tenant: {problem}.")))?;
        self.named(name).ok_or(ApiError::Proxy(crate::proxy::Rejection::TooManyOpen))
    }

    /// `None` while too many others are active.
    pub fn named(&self, name: &str) -> Option<Arc<Account>> {
        let (mut known, now) = (self.known(), Instant::now());
        if let Some((account, asked_for)) = known.accounts.get_mut(name) {
            *asked_for = now;
            return Some(Arc::clone(account));
        }
        let is_configured = self.is_configured(name);
        if known.accounts.len() >= MOST_ACCOUNTS && !is_configured {
            return None;
        }
        if !is_configured && known.labels.len() < MOST_LABELS {
            known.labels.insert(name.to_owned());
        }
        let settings = self.settings.of_tenant(name);
        let account = Arc::new(Account {
            name: name.to_owned(),
            number: self.numbers.hash_one(name),
            owner: Owner::of(name),
            metrics: self.families.of(if is_configured || known.labels.contains(name) { name } else { OTHER }),
            quota: Mutex::new(Quota::new(settings.quota)),
            settings,
            opened: now,
        });
        known.accounts.insert(name.to_owned(), (Arc::clone(&account), now));
        Some(account)
    }

    /// Shares each tenant's use with the other gateways, and forgets idle tenants.
    pub async fn keep(&self, store: Option<&Store>) {
        loop {
            tokio::time::sleep(SETTLE_EVERY).await;
            if let Some(store) = store {
                self.settle(store).await;
            }
            self.known().accounts.retain(|name, (account, asked_for)| {
                let owes_the_store = store.is_some() && !account.quota().unsettled().is_nothing();
                let is_in_use = asked_for.elapsed() < FORGOTTEN_AFTER || Arc::strong_count(account) > 1;
                is_in_use || owes_the_store || self.is_configured(name)
            });
        }
    }

    /// With Redis away, use adds up here until it is back.
    pub async fn settle(&self, store: &Store) {
        let mut accounts: Vec<_> = self.known().accounts.values().map(|(account, _)| Arc::clone(account)).collect();
        accounts.retain(|account| {
            account.settings.quota != QuotaLimits::default() || !account.quota().unsettled().is_nothing()
        });
        let uses: Vec<_> = accounts.iter().map(|account| (&account.owner, account.quota().unsettled())).collect();
        if let Ok(totals) = store.add_use(&uses).await {
            for ((account, (_, reported)), total) in accounts.iter().zip(&uses).zip(totals) {
                account.quota().settle(*reported, total);
            }
        }
    }

    fn is_configured(&self, name: &str) -> bool {
        name == NAMELESS || self.settings.tenants.contains_key(name)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
