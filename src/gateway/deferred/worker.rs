//! Runs stored requests in the room that live ones leave.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Collected};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    lines::Line,
    outputs,
    records::{self, Record},
    requests,
};
use crate::{
    admission::{STORED_SERVICE_MEMORY, hardest_deadline},
    gateway::{
        Gateway,
        error::ApiError,
        meter::{Tally, estimate_prompt},
        store::{Claim, LEASE, Outcome, Store, StoreError},
        tenants::Account,
    },
    proxy::{
        Call, Rejection, Reply, Spare, UpstreamError,
        probe::{self, ProbeError},
    },
};

const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(50);
const LOOK_FOR_WORK_EVERY: Duration = Duration::from_millis(250);
/// The slot stays taken meanwhile, or the whole store would be tried at once.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// A request that fails this often is taken to be at fault itself, and its last failure is its answer.
const MOST_FAILURES: u32 = 5;
const MOST_ANSWER_BYTES: usize = 64 << 20;
/// An answer that Redis has not taken by then is dropped, and its request runs again.
const OFFER_ANSWER_FOR: Duration = Duration::from_mins(1);

pub async fn run(gateway: &Arc<Gateway>, store: &Arc<Store>) {
    tokio::join!(work(gateway, store), sweep(gateway, store));
}

async fn sweep(gateway: &Gateway, store: &Store) {
    let metrics = &gateway.metrics.store;
    loop {
        metrics.available.set(store.inspect().await.into());
        // While Redis is away, the backlog is as it was.
        if let Ok((expired, backlog)) = store.sweep().await {
            let by_deadline = backlog.iter().map(|(seconds, requests)| (*seconds as f64, *requests as f64));
            let (seconds, due) = hardest_deadline(by_deadline).unwrap_or_default();
            metrics.expired.inc_by(expired);
            metrics.backlog.set(backlog.last().map_or(0.0, |(_, requests)| *requests as f64));
            metrics.due.set(due);
            metrics.due_seconds.set(seconds.max(0.0));
        }
        sleep(SWEEP_EVERY).await;
    }
}

async fn work(gateway: &Arc<Gateway>, store: &Arc<Store>) {
    let mut running = JoinSet::new();
    while !gateway.proxy.is_draining() {
        let pause = match gateway.proxy.gate.lend() {
            None => LOOK_FOR_ROOM_EVERY,
            Some(spare) => match store.claim().await {
                Ok(Some(claim)) => {
                    running.spawn(run_claim(Arc::clone(gateway), Arc::clone(store), claim, spare));
                    continue;
                }
                _ => LOOK_FOR_WORK_EVERY,
            },
        };
        tokio::select! {
            Some(_) = running.join_next() => {}
            () = sleep(pause) => {}
        }
    }
    running.join_all().await;
}

/// A claimed request, opened.
struct Work {
    account: Arc<Account>,
    request: Request<Bytes>,
    /// Set for a line of a batch.
    custom_id: Option<String>,
}

enum Attempt {
    Answered(Response<Bytes>),
    Again { after: Duration, has_failed: bool },
}

async fn run_claim(gateway: Arc<Gateway>, store: Arc<Store>, claim: Claim, mut spare: Spare) {
    let work = match open(&gateway, &store, &claim) {
        Ok(work) => work,
        // Its lease runs out, and a gateway that has its key may take it.
        Err(error) => {
            tracing::warn!(job = claim.job, "cannot run a stored request: {error}");
            return sleep(PAUSE_AFTER_REFUSAL).await;
        }
    };
    let keep_lease = async {
        loop {
            sleep(LEASE / 3).await;
            let _renewed = store.lease(&claim, LEASE, false).await;
        }
    };
    let upstream = Arc::clone(&spare.upstream);
    let attempt = tokio::select! {
        biased;
        () = spare.recalled() => {
            gateway.metrics.store.recalled.inc();
            Attempt::Again { after: Duration::ZERO, has_failed: false }
        }
        attempt = attempt(&gateway, &upstream, &work, claim.failures) => attempt,
        () = keep_lease => unreachable!("renewing never ends"),
    };
    match &attempt {
        Attempt::Answered(response) => spare.record(response.status().is_server_error()),
        Attempt::Again { has_failed: true, .. } => spare.record(true),
        Attempt::Again { .. } => {}
    }
    drop(spare);
    match attempt {
        Attempt::Answered(response) => keep_answer(&store, &claim, &work, &response).await,
        // If this fails, the lease runs out by itself.
        Attempt::Again { after, has_failed } => drop(store.lease(&claim, after, has_failed).await),
    }
}

fn open(gateway: &Gateway, store: &Store, claim: &Claim) -> Result<Work, ApiError> {
    let (record, part) = store.open_claim(claim)?;
    let record: Record = records::decode(&record)?;
    let (body, custom_id) = if record.batch.is_some() {
        let line = Line::parse(&part).map_err(|_| StoreError::Unreadable)?;
        (Bytes::from(line.body.get().to_owned()), Some(line.custom_id))
    } else {
        (part.into(), None)
    };
    let request = Request::builder().method(record.method.as_str()).uri(&record.target).body(body);
    let mut request = request.map_err(|_| StoreError::Unreadable)?;
    *request.headers_mut() = record.headers.to_map();
    Ok(Work { account: gateway.tenants.named(&record.tenant).ok_or(Rejection::TooManyOpen)?, request, custom_id })
}

async fn attempt(gateway: &Gateway, upstream: &crate::proxy::Upstream, work: &Work, failures: u32) -> Attempt {
    let within_budget = work.account.quota().check_budget();
    if let Err(refusal) = within_budget {
        return Attempt::Answered(whole(ApiError::Quota(refusal).to_reply(false)).await);
    }
    let (began, again) =
        (Instant::now(), |seconds, has_failed| Attempt::Again { after: Duration::from_secs(seconds), has_failed });
    let failure = match probe::exchange(upstream, work.request.clone(), MOST_ANSWER_BYTES).await {
        Err(ProbeError::Upstream(error @ UpstreamError::Connect(_))) => {
            gateway.proxy.gate.set_aside(upstream.id, &error);
            return again(0, false);
        }
        Ok(response)
            if matches!(response.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) =>
        {
            sleep(PAUSE_AFTER_REFUSAL).await;
            return again(0, false);
        }
        Ok(response) if !response.status().is_server_error() => {
            if response.status().is_success() {
                let (mean, took) = (&gateway.metrics.store.service_seconds, began.elapsed().as_secs_f64());
                mean.set(if mean.get() > 0.0 {
                    mean.get() + (took - mean.get()) / STORED_SERVICE_MEMORY
                } else {
                    took
                });
            }
            return Attempt::Answered(response);
        }
        Ok(response) => response,
        Err(error) => {
            let message = format!("The model server gave no whole answer: {error}.");
            whole(crate::proxy::error_reply(StatusCode::BAD_GATEWAY, "upstream_unavailable", &message, None, false))
                .await
        }
    };
    if failures + 1 >= MOST_FAILURES { Attempt::Answered(failure) } else { again(1 << failures, true) }
}

async fn whole(own: Response<Reply>) -> Response<Bytes> {
    let (head, body) = own.into_parts();
    Response::from_parts(head, body.collect().await.map(Collected::to_bytes).unwrap_or_default())
}

/// The tenant pays only for the answer that is kept.
async fn keep_answer(store: &Store, claim: &Claim, work: &Work, response: &Response<Bytes>) {
    let outcome = if response.status().is_success() { Outcome::Completed } else { Outcome::Failed };
    let answer = match &work.custom_id {
        Some(custom_id) => outputs::answered_line(&claim.job, claim.index, custom_id, response),
        None => requests::to_stored(response),
    };
    let began = Instant::now();
    let is_kept = loop {
        match store.answer(claim, outcome, &answer).await {
            Err(_) if began.elapsed() < OFFER_ANSWER_FOR => sleep(Duration::from_secs(1)).await,
            result => break result.unwrap_or(false),
        }
    };
    if is_kept && outcome == Outcome::Completed {
        let mut tally = Tally::begin(response.headers());
        tally.see(response.body());
        let tokens = tally.tokens(estimate_prompt(&Call::read(work.request.uri().path(), work.request.body())));
        work.account.metrics.stored.inc();
        work.account.count(tokens);
        work.account.quota().end_stored(tokens.total());
    }
}
