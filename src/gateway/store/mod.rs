//! What outlives a gateway, in Redis. It takes and gives plain text, and holds it only sealed.

mod durability;
mod files;
mod jobs;
mod seal;

use std::{
    fmt,
    sync::{Mutex, PoisonError},
    time::Duration,
};

pub(super) use files::FileWriter;
use jiff::Timestamp;
pub(super) use jobs::{Claim, Input, Job, LEASE, Outcome, State, Submission};
use redis::{
    AsyncCommands, FromRedisValue, RedisError, RedisResult, Script, ToRedisArgs,
    aio::{ConnectionManager, ConnectionManagerConfig},
};
pub use seal::{KEY_VARIABLE, Keys, OLD_KEYS_VARIABLE};
use sha2::{Digest, Sha256};

use self::durability::{SYNC_TIMEOUT, Syncer};
use crate::admission::Use;

/// The version of the keys' layout and of the records in them.
const FORMAT: &str = "v1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A month's use is kept until the next is over.
const USE_KEPT_SECONDS: i64 = 62 * 86_400;

pub struct StoreConfig {
    pub url: String,
    /// Gateways that have one name share their work.
    pub name: String,
    pub keys: Option<Keys>,
    /// Work is taken even if Redis cannot promise to keep it.
    pub accepts_loss: bool,
}

/// The text goes to the client, so only the log names the cause of an outage.
#[derive(Debug, thiserror::Error)]
pub(super) enum StoreError {
    #[error("Nothing can be stored: the gateway has no {KEY_VARIABLE} to encrypt it with.")]
    NoKey,
    #[error("The store cannot be reached.")]
    Away(#[from] RedisError),
    #[error("Nothing is stored, since Redis could lose it: {0}.")]
    Unsafe(String),
    #[error("The store could not confirm that it has kept this.")]
    NotOnDisk,
    #[error("What is stored does not open with this gateway's keys.")]
    Unreadable,
    #[error("The tenant's stored bytes would be over its limit of {0}.")]
    Full(usize),
    #[error("The tenant has 10,000 of these already.")]
    TooMany,
}

/// A tenant as the store knows it, which is not by its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Owner(String);

impl Owner {
    pub fn of(tenant: &str) -> Self {
        Self(hex::encode(&Sha256::digest(tenant)[..16]))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Ids of one kind sort by when they were made.
pub(super) fn new_id(kind: &str) -> String {
    format!("{kind}{:012x}{}", Timestamp::now().as_millisecond(), hex::encode(seal::random::<12>()))
}

/// Only such text goes into a key's name.
pub(super) fn is_id(kind: &str, text: &str) -> bool {
    text.strip_prefix(kind).is_some_and(|rest| rest.len() == 36 && rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub(super) struct Store {
    connection: ConnectionManager,
    script: Script,
    prefix: String,
    keys: Option<Keys>,
    syncer: Syncer,
    accepts_loss: bool,
    /// As last found. `None` while Redis is away.
    risks: Mutex<Option<Vec<String>>>,
}

impl Store {
    /// It fails only for a bad URL: Redis may come later.
    pub async fn open(config: StoreConfig) -> RedisResult<Self> {
        crate::observe::install_tls_provider();
        let client = redis::Client::open(config.url)?;
        let patience = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(SYNC_TIMEOUT + CONNECT_TIMEOUT));
        let connect = || ConnectionManager::new_lazy_with_config(client.clone(), patience.clone());
        let prefix = format!("foresail:{FORMAT}:{}:", config.name);
        if config.keys.is_none() {
            tracing::warn!("{KEY_VARIABLE} is not set, so no file, batch or answer will be stored");
        }
        let store = Self {
            connection: connect()?,
            script: Script::new(include_str!("store.lua")),
            syncer: Syncer::start(connect()?, format!("{prefix}sync")),
            prefix,
            keys: config.keys,
            accepts_loss: config.accepts_loss,
            risks: Mutex::new(Some(Vec::new())),
        };
        store.inspect().await;
        Ok(store)
    }

    /// Finds out whether work can be stored now, and logs each change.
    pub async fn inspect(&self) -> bool {
        let found = durability::find_risks(&mut self.connection.clone()).await;
        let mut known = self.risks.lock().unwrap_or_else(PoisonError::into_inner);
        match (&found, &*known) {
            (Err(error), Some(_)) => tracing::warn!(%error, "Redis is away; live requests are not affected"),
            (Ok(risks), before) if before.as_ref() != Some(risks) => {
                let effect = if self.accepts_loss {
                    ""
                } else {
                    ". Until then nothing is stored, unless you give --redis-may-lose-work"
                };
                for risk in risks {
                    tracing::warn!("Redis: {risk}{effect}");
                }
                if risks.is_empty() {
                    tracing::info!("Redis is ready");
                }
            }
            _ => {}
        }
        *known = found.ok();
        self.keys.is_some() && known.as_ref().is_some_and(|risks| risks.is_empty() || self.accepts_loss)
    }

    /// Adds each tenant's use to this month's, and returns the totals.
    pub async fn add_use(&self, uses: &[(&Owner, Use)]) -> RedisResult<Vec<Use>> {
        if uses.is_empty() {
            return Ok(Vec::new());
        }
        let (month, mut calls) = (Timestamp::now().strftime("%Y-%m").to_string(), redis::pipe());
        for (owner, used) in uses {
            let key = self.key(&["use", &month, &owner.0]);
            if !used.is_nothing() {
                calls.hincr(&key, "requests", used.requests).ignore().hincr(&key, "tokens", used.tokens).ignore();
                calls.hincr(&key, "stored_tokens", used.stored_tokens).ignore().expire(&key, USE_KEPT_SECONDS).ignore();
            }
            calls.hmget(&key, &["requests", "tokens", "stored_tokens"]);
        }
        let totals: Vec<(Option<u64>, Option<u64>, Option<u64>)> =
            calls.query_async(&mut self.connection.clone()).await?;
        let count = Option::unwrap_or_default;
        let as_use = |(requests, tokens, stored)| Use {
            requests: count(requests),
            tokens: count(tokens),
            stored_tokens: count(stored),
        };
        Ok(totals.into_iter().map(as_use).collect())
    }

    /// `None` without a key.
    pub fn cache_id(&self, owner: &Owner, request: &[&[u8]]) -> Option<String> {
        Some(self.keys.as_ref()?.name_for(&[&[owner.0.as_bytes()], request].concat()))
    }

    pub async fn cached(&self, owner: &Owner, id: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let sealed: Option<Vec<u8>> = self.connection.clone().get(self.key(&["cache", &owner.0, id])).await?;
        sealed.map(|sealed| self.open_sealed(owner, id, "cache", &sealed)).transpose()
    }

    pub async fn cache(
        &self,
        owner: &Owner,
        limit: usize,
        id: &str,
        answer: &[u8],
        time: Duration,
    ) -> Result<(), StoreError> {
        self.call("cache", (id, &owner.0, limit, time.as_secs(), self.seal(owner, id, "cache", answer)?)).await
    }

    /// Newest first. `kind` is `files` or `batches`.
    pub async fn list(&self, owner: &Owner, kind: &str) -> Result<Vec<String>, StoreError> {
        let mut ids: Vec<String> = self.connection.clone().zrange(self.key(&[kind, &owner.0]), 0, -1).await?;
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    /// Whether new work may be promised to anyone.
    pub fn check_writable(&self) -> Result<(), StoreError> {
        self.keys()?;
        let risks = self.risks.lock().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_default();
        if risks.is_empty() || self.accepts_loss { Ok(()) } else { Err(StoreError::Unsafe(risks.join("; "))) }
    }

    /// Waits until every write so far is on Redis's disk, if it has one.
    async fn sync(&self) -> Result<(), StoreError> {
        self.syncer.sync().await.or_else(|error| if self.accepts_loss { Ok(()) } else { Err(error) })
    }

    async fn call<T: FromRedisValue>(&self, operation: &str, arguments: impl ToRedisArgs) -> Result<T, StoreError> {
        let mut call = self.script.arg(&self.prefix);
        Ok(call.arg(operation).arg(arguments).invoke_async(&mut self.connection.clone()).await?)
    }

    fn key(&self, parts: &[&str]) -> String {
        self.prefix.clone() + &parts.join(":")
    }

    fn keys(&self) -> Result<&Keys, StoreError> {
        self.keys.as_ref().ok_or(StoreError::NoKey)
    }

    fn seal(&self, owner: &Owner, id: &str, field: impl fmt::Display, text: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(self.keys()?.seal(&format!("{owner}/{id}/{field}"), text))
    }

    fn open_sealed(
        &self,
        owner: &Owner,
        id: &str,
        field: impl fmt::Display,
        sealed: &[u8],
    ) -> Result<Vec<u8>, StoreError> {
        self.keys()?.open(&format!("{owner}/{id}/{field}"), sealed)
    }
}

/// The script's word for a limit that was met.
fn within_limits(reply: String, most_bytes: usize) -> Result<String, StoreError> {
    match reply.as_str() {
        "full" => Err(StoreError::Full(most_bytes)),
        "too many" => Err(StoreError::TooMany),
        _ => Ok(reply),
    }
}
