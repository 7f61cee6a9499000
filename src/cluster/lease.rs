//! The Lease that picks the one replica that writes. Every deadline is on the local clock, so neither
//! skew nor an absent API server can make two holders.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use tokio::{sync::watch, time::Instant};

use super::{ClusterError, call};

pub const LEASE: &str = "foresail";
/// Another replica takes over once the Lease has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// The holder stops writing this long after it sent its last good renewal, well before that.
const HOLD: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(2);
/// With no renewal for this long, nobody is deciding and the status is stale.
const STALE: Duration = Duration::from_mins(1);

/// What this replica knows of the Lease.
#[derive(Clone, Debug, Default)]
pub struct Leadership {
    pub holder: Option<String>,
    held_until: Option<Instant>,
    /// When a holder was last seen to renew. Taking over does not count: a new holder has yet to
    /// replace whatever an old one left in the status.
    renewed: Option<Instant>,
}

impl Leadership {
    pub fn is_held(&self) -> bool {
        self.held_until.is_some_and(|until| Instant::now() < until)
    }

    /// Whether any replica is keeping the status up to date.
    pub fn is_fresh(&self) -> bool {
        self.renewed.is_some_and(|at| at.elapsed() < STALE)
    }
}

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// The Lease as last read or written, and since when it has been so.
    seen: Option<(Lease, Instant)>,
    state: watch::Sender<Leadership>,
}

impl Election {
    /// In the client's own namespace.
    pub fn new(client: Client, identity: &str) -> (Self, watch::Receiver<Leadership>) {
        let (state, leadership) = watch::channel(Leadership::default());
        (Self { api: Api::default_namespaced(client), identity: identity.to_owned(), seen: None, state }, leadership)
    }

    /// Follows the Lease for ever, and takes or keeps it only while `is_working`.
    pub async fn run(&mut self, is_working: impl Fn() -> bool) {
        let mut failing = false;
        loop {
            let outcome = self.poll(is_working()).await;
            if let (Err(error), false) = (&outcome, failing) {
                tracing::warn!(%error, "cannot read or renew the Lease");
            }
            failing = outcome.is_err();
            tokio::time::sleep(POLL).await;
        }
    }

    /// Hands over at once, so that the next holder need not wait out the duration.
    pub async fn release(mut self) {
        self.state.send_modify(|state| state.held_until = None);
        if let Ok(mut lease) = call(self.api.get(LEASE)).await
            && holder(&lease) == Some(&self.identity)
        {
            lease.spec.get_or_insert_default().holder_identity = None;
            if let Err(error) = self.write(&lease).await {
                tracing::warn!(%error, "cannot release the Lease");
            }
        }
    }

    async fn poll(&mut self, is_working: bool) -> Result<(), ClusterError> {
        let unclaimed =
            || Lease { metadata: ObjectMeta { name: Some(LEASE.into()), ..ObjectMeta::default() }, spec: None };
        let mut lease = call(self.api.get_opt(LEASE)).await?.unwrap_or_else(unclaimed);
        let unchanged_for = self.note(&lease);
        let ours = holder(&lease) == Some(&self.identity);
        if !is_working || !(ours || holder(&lease).is_none() || unchanged_for >= DURATION) {
            return Ok(());
        }
        let (sent, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        let before = lease.spec.take().unwrap_or_default();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: if ours { before.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(before.lease_transitions.map_or(0, |count| count + i32::from(!ours))),
            ..LeaseSpec::default()
        });
        match self.write(&lease).await {
            Ok(()) => self.state.send_modify(|state| state.held_until = Some(sent + HOLD)),
            // Another replica was quicker.
            Err(error) if error.is(409) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn write(&mut self, lease: &Lease) -> Result<(), ClusterError> {
        let written = match lease.metadata.resource_version {
            Some(_) => call(self.api.replace(LEASE, &PostParams::default(), lease)).await?,
            None => call(self.api.create(&PostParams::default(), lease)).await?,
        };
        self.note(&written);
        Ok(())
    }

    /// Returns how long the Lease has been as it is.
    fn note(&mut self, lease: &Lease) -> Duration {
        let (now, current) = (Instant::now(), holder(lease));
        if let Some((_, since)) = self.seen.as_ref().filter(|(seen, _)| seen.spec == lease.spec) {
            return now - *since;
        }
        let same_holder = current.is_some() && self.seen.as_ref().is_some_and(|(seen, _)| holder(seen) == current);
        if let Some(holder) = current.filter(|_| !same_holder) {
            tracing::info!(holder, this_replica = *holder == self.identity, "the Lease is held");
        }
        self.state.send_modify(|state| {
            state.holder = current.cloned();
            state.renewed = if same_holder { Some(now) } else { state.renewed };
            state.held_until = state.held_until.filter(|_| current == Some(&self.identity));
        });
        self.seen = Some((lease.clone(), now));
        Duration::ZERO
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}
