//! The cache of a tenant's identical deterministic requests. It is never in a request's way: any fault is a miss.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_ENCODING},
    request::Parts,
};
use tokio::time::timeout;

use super::{store::Store, tenants::Account};
use crate::proxy::{Reply, headers};

const MOST_BYTES: usize = 1 << 20;
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) enum Lookup {
    Hit(Box<Response<Reply>>),
    Miss(Option<Box<Filling>>),
}

/// The caller's credentials are part of the key, so that no answer goes to one whom the engine would refuse.
pub(super) async fn look_up(store: &Arc<Store>, account: &Arc<Account>, head: &Parts, body: &[u8]) -> Lookup {
    let is_declined = headers::tokens(&head.headers, &CACHE_CONTROL).any(|it| matches!(it, "no-cache" | "no-store"));
    let credentials = head.headers.get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    let id = store.cache_id(&account.owner, &[target.as_bytes(), credentials, body]);
    let Some(id) = id.filter(|_| !is_declined) else { return Lookup::Miss(None) };
    if let Ok(Ok(Some(answer))) = timeout(LOOKUP_TIMEOUT, store.cached(&account.owner, &id)).await {
        account.metrics.cached.inc();
        let mut response = Reply::own(StatusCode::OK, "application/json", answer);
        response.headers_mut().insert("cache-status", HeaderValue::from_static("foresail; hit"));
        return Lookup::Hit(Box::new(response));
    }
    Lookup::Miss(Some(Box::new(Filling {
        store: Arc::clone(store),
        account: Arc::clone(account),
        id,
        body: Vec::new(),
    })))
}

/// An answer on its way into the cache.
pub(super) struct Filling {
    store: Arc<Store>,
    account: Arc<Account>,
    id: String,
    body: Vec<u8>,
}

impl Filling {
    pub fn is_fit(response: &Response<Reply>) -> bool {
        response.status() == StatusCode::OK && !response.headers().contains_key(CONTENT_ENCODING)
    }

    /// False once it is too large.
    pub fn add(&mut self, data: &Bytes) -> bool {
        let fits = self.body.len() + data.len() <= MOST_BYTES;
        if fits {
            self.body.extend_from_slice(data);
        }
        fits
    }

    pub fn finish(self) {
        let Self { store, account, id, body } = self;
        let time = account.settings.cache_for.unwrap_or_default();
        tokio::spawn(async move { store.cache(&account.owner, account.settings.stored_bytes, &id, &body, time).await });
    }
}
