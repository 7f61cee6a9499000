//! Jobs: stored requests with one deadline, and their answers. A batch is a job, and so is a single request.
//!
//! A gateway claims one request at a time under a lease. If that runs out, any gateway runs the request again.

use std::{collections::HashMap, ops::Range, time::Duration};

use redis::AsyncCommands;
use sha2::{Digest, Sha256};

use super::{Owner, Store, StoreError, within_limits};

pub const LEASE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Open,
    Done,
    Cancelled,
    Expired,
    /// It had nothing that could run.
    Invalid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Completed,
    Failed,
}

impl Outcome {
    pub const ALL: [Self; 2] = [Self::Completed, Self::Failed];

    fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Failed => "failed",
        }
    }
}

/// A job's answers of one outcome.
#[derive(Clone, Copy, Debug)]
pub struct Answers {
    pub count: usize,
    pub bytes: usize,
    pub are_deleted: bool,
}

#[derive(Debug)]
pub struct Job {
    pub id: String,
    pub record: Vec<u8>,
    pub state: State,
    pub total: usize,
    answers: [Answers; 2],
    /// In Unix seconds.
    pub created: i64,
    pub deadline: i64,
    pub ended: i64,
    pub expires: i64,
    /// Its end is known to be on disk.
    is_on_disk: bool,
}

impl Job {
    pub fn answers(&self, outcome: Outcome) -> Answers {
        self.answers[outcome as usize]
    }
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Body(&'a [u8]),
    File { id: &'a str, requests: usize },
}

pub struct Submission<'a> {
    pub id: &'a str,
    pub owner: &'a Owner,
    pub most_bytes: usize,
    pub window: Duration,
    pub retention: Duration,
    pub idempotency_key: Option<&'a [u8]>,
    pub record: &'a [u8],
    pub input: Input<'a>,
}

/// One request of a job, while its lease lasts.
pub struct Claim {
    pub job: String,
    pub index: usize,
    pub failures: u32,
    owner: Owner,
    input: String,
    record: Vec<u8>,
    part: Vec<u8>,
}

/// For each deadline, the seconds until it and the requests that are due by then, in order.
pub type Backlog = Vec<(i64, u64)>;

impl Store {
    /// The job once it is on disk: for a repeated idempotency key, the first call's. `None` if its file is gone.
    pub async fn submit(&self, submission: Submission<'_>) -> Result<Option<Job>, StoreError> {
        self.check_writable()?;
        let Submission { id, owner, most_bytes, window, retention, .. } = submission;
        let (total, input, body) = match submission.input {
            Input::Body(body) => (1, id, self.seal(owner, id, 0, body)?),
            Input::File { id, requests } => (requests, id, Vec::new()),
        };
        let once = submission.idempotency_key.map(|key| hex::encode(Sha256::digest(key))).unwrap_or_default();
        let record = self.seal(owner, id, "record", submission.record)?;
        let arguments =
            (id, &owner.0, most_bytes, window.as_secs(), retention.as_secs(), once, record, total, input, body);
        let id = within_limits(self.call("submit", arguments).await?, most_bytes)?;
        if id == "missing" {
            return Ok(None);
        }
        self.sync().await?;
        self.read_job(owner, &id).await?.map(Some).ok_or(StoreError::NotOnDisk)
    }

    /// `None` for another's too. One that has ended is shown so only once that is on disk, or a crash could change an
    /// answer that its caller has seen.
    pub async fn job(&self, owner: &Owner, id: &str) -> Result<Option<Job>, StoreError> {
        let job = self.read_job(owner, id).await?;
        if job.as_ref().is_none_or(|job| job.state == State::Open || job.is_on_disk) {
            return Ok(job);
        }
        self.sync().await?;
        let job = self.read_job(owner, id).await?;
        if job.as_ref().is_some_and(|job| job.state != State::Open) {
            self.call::<()>("note_on_disk", id).await?;
        }
        Ok(job)
    }

    /// As it is now, on disk or not.
    async fn read_job(&self, owner: &Owner, id: &str) -> Result<Option<Job>, StoreError> {
        let fields: HashMap<String, Vec<u8>> = self.connection.clone().hgetall(self.key(&["job", id])).await?;
        let text = |name: &str| fields.get(name).and_then(|value| str::from_utf8(value).ok()).unwrap_or_default();
        let number = |name: &str| text(name).parse::<i64>().unwrap_or(0);
        let Some(sealed) = fields.get("record").filter(|_| text("owner") == owner.0) else { return Ok(None) };
        let answers = Outcome::ALL.map(Outcome::name).map(|outcome| Answers {
            count: number(outcome) as usize,
            bytes: number(&format!("{outcome}_bytes")) as usize,
            are_deleted: number(&format!("{outcome}_deleted")) > 0,
        });
        Ok(Some(Job {
            id: id.to_owned(),
            record: self.open_sealed(owner, id, "record", sealed)?,
            state: match text("state") {
                "open" => State::Open,
                "done" => State::Done,
                "cancelled" => State::Cancelled,
                "expired" => State::Expired,
                _ => State::Invalid,
            },
            total: number("total") as usize,
            answers,
            created: number("created"),
            deadline: number("deadline"),
            ended: number("ended"),
            expires: number("expires"),
            is_on_disk: number("on_disk") > 0,
        }))
    }

    /// `None` for each request that has no answer of this outcome.
    pub async fn answers(
        &self,
        owner: &Owner,
        id: &str,
        outcome: Outcome,
        range: Range<usize>,
    ) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.numbered(owner, &self.key(&["job", id, outcome.name()]), id, "answer ", range).await
    }

    /// Whether each request had an answer of either outcome, though that may have been deleted since.
    pub async fn answered(&self, job: &Job, range: Range<usize>) -> Result<Vec<bool>, StoreError> {
        let mut bits = redis::cmd("BITFIELD_RO");
        bits.arg(self.key(&["job", &job.id, "answered"]));
        for index in range {
            bits.arg("GET").arg("u1").arg(index);
        }
        Ok(bits.query_async(&mut self.connection.clone()).await?)
    }

    /// Those of the file that the batch read, which may be gone.
    pub async fn custom_ids(&self, owner: &Owner, id: &str, file: &str) -> Result<Vec<u8>, StoreError> {
        let sealed: Vec<u8> = self.connection.clone().get(self.key(&["job", id, "ids"])).await?;
        self.open_sealed(owner, file, "ids", &sealed)
    }

    pub async fn cancel(&self, job: &Job) -> Result<(), StoreError> {
        self.call("cancel", &job.id).await
    }

    pub async fn delete_answers(&self, job: &Job, outcome: Outcome) -> Result<(), StoreError> {
        self.call("delete_answers", (&job.id, outcome.name())).await
    }

    pub async fn claim(&self) -> Result<Option<Claim>, StoreError> {
        type Claimed = (String, usize, String, Vec<u8>, String, Vec<u8>, u32);
        self.keys()?;
        let claimed: Option<Claimed> = self.call("claim", LEASE.as_secs()).await?;
        Ok(claimed.map(|(job, index, owner, record, input, part, failures)| Claim {
            job,
            index,
            failures,
            owner: Owner(owner),
            input,
            record,
            part,
        }))
    }

    /// Its job's record, and its own part of the input.
    pub fn open_claim(&self, claim: &Claim) -> Result<(Vec<u8>, Vec<u8>), StoreError> {
        let record = self.open_sealed(&claim.owner, &claim.job, "record", &claim.record)?;
        Ok((record, self.open_sealed(&claim.owner, &claim.input, claim.index, &claim.part)?))
    }

    /// Lets the lease run for `time` from now: to renew it, or to have the request run again then.
    pub async fn lease(&self, claim: &Claim, time: Duration, has_failed: bool) -> Result<(), StoreError> {
        self.call("lease", (&claim.job, claim.index, time.as_secs(), u8::from(has_failed))).await
    }

    /// False if it had an answer already, or its job has ended.
    pub async fn answer(&self, claim: &Claim, outcome: Outcome, answer: &[u8]) -> Result<bool, StoreError> {
        let sealed = self.seal(&claim.owner, &claim.job, format!("answer {}", claim.index), answer)?;
        Ok(self.call::<String>("answer", (&claim.job, claim.index, outcome.name(), sealed, answer.len())).await?
            == "ok")
    }

    /// Ends the jobs whose deadline has passed. Returns how many requests that left unanswered, and what remains.
    pub async fn sweep(&self) -> Result<(u64, Backlog), StoreError> {
        let (expired, mut backlog): (u64, Backlog) = self.call("sweep", None::<u8>).await?;
        backlog.sort_unstable();
        let mut due = 0;
        for (_, requests) in &mut backlog {
            due += *requests;
            *requests = due;
        }
        Ok((expired, backlog))
    }
}
