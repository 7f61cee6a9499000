//! Whether Redis keeps what it is given, and waiting until a write is on its disk.

use std::time::Duration;

use redis::{InfoDict, RedisResult, aio::ConnectionManager};
use tokio::sync::{mpsc, oneshot};

use super::StoreError;

/// Redis syncs every second by default.
pub(super) const SYNC_TIMEOUT: Duration = Duration::from_secs(5);
/// The first with `WAITAOF`.
const OLDEST_VERSION: [u32; 2] = [7, 2];

/// Each way in which this Redis may evict or lose what it has acknowledged.
pub(super) async fn find_risks(connection: &mut ConnectionManager) -> RedisResult<Vec<String>> {
    let info: InfoDict = redis::cmd("INFO").query_async(connection).await?;
    let text = |name: &str| info.get::<String>(name).unwrap_or_default();
    let (version, policy) = (text("redis_version"), text("maxmemory_policy"));
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    let risks = [
        (text("aof_enabled") != "1", "it would lose work in a crash: set appendonly yes".to_owned()),
        (
            text("maxmemory") != "0" && policy != "noeviction",
            format!("it may evict work: set maxmemory-policy noeviction, not {policy}"),
        ),
        (numbers[..] < OLDEST_VERSION[..], format!("version {version} cannot confirm an fsync: use 7.2 or later")),
    ];
    Ok(risks.into_iter().filter_map(|(applies, risk)| applies.then_some(risk)).collect())
}

/// `WAITAOF` blocks its connection, so all callers share one wait on a connection of its own.
pub(super) struct Syncer(mpsc::UnboundedSender<oneshot::Sender<bool>>);

impl Syncer {
    /// The log is written in order, so when a write to `marker` is on disk, all before it are.
    pub fn start(mut connection: ConnectionManager, marker: String) -> Self {
        let (sender, mut callers) = mpsc::unbounded_channel::<oneshot::Sender<bool>>();
        tokio::spawn(async move {
            let mut wait = redis::pipe();
            wait.set_ex(marker, 1, 60).ignore().cmd("WAITAOF").arg(1).arg(0).arg(SYNC_TIMEOUT.as_millis() as u64);
            let mut waiting = Vec::new();
            while callers.recv_many(&mut waiting, usize::MAX).await > 0 {
                let mut reply = wait.query_async::<((u32, u32),)>(&mut connection).await;
                if reply.as_ref().is_err_and(|error| error.is_unrecoverable_error() && !error.is_timeout()) {
                    // It is seldom used, so this may be how it learns that Redis has restarted.
                    reply = wait.query_async(&mut connection).await;
                }
                let is_on_disk = matches!(reply, Ok(((1.., _),)));
                for caller in waiting.drain(..) {
                    let _has_left = caller.send(is_on_disk);
                }
            }
        });
        Self(sender)
    }

    /// A crash before this may have lost the caller's write, so it must then look that it is still there.
    pub async fn sync(&self) -> Result<(), StoreError> {
        let (sender, is_on_disk) = oneshot::channel();
        self.0.send(sender).map_err(|_| StoreError::NotOnDisk)?;
        if is_on_disk.await == Ok(true) { Ok(()) } else { Err(StoreError::NotOnDisk) }
    }
}
