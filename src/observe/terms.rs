//! The quantities that a preset reads.

use super::{Labels, histogram::Histogram};
use crate::spec::{Bound, ByBound};

/// The label that says which term a series of a reply is: a [`Term`]'s number, or the name of the bound whose
/// histogram it is a bucket of.
pub(super) const TERM_LABEL: &str = "foresail_term";

/// Rates are per second. A term that an engine lacks is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Term {
    /// Present while the pod's samples are fresh and there are enough for a rate.
    Reporting,
    /// Present while the pod is scraped, though it may have no series yet.
    Scraped,
    /// Present in the first minute of a pod's samples.
    Young,

    Arrived,
    /// The part of the arrivals that was malformed, and so was no demand.
    Invalid,
    /// The interactive part of the arrivals.
    Interactive,
    Finished,
    /// Completions asked for, over requests: vLLM counts a request with `n` of them `n` times.
    Choices,
    ChoiceRequests,

    Refused,
    /// Dropped from the queue at a deadline.
    Expired,
    /// Ended by the server after it had taken them. They are part of the finished.
    Failed,
    /// Answered with such a status. The three above may or may not be among them.
    ServerErrors,
    /// Calls that ended well for the web server and that the engine never finished: their clients left.
    Unfinished,
    /// Clients that left, before their first token or after.
    Cancelled,
    /// Clients that left while they waited. Their waits are in the histogram.
    LeftQueue,

    /// Those that wait for room.
    Waiting,
    /// Of all that wait, for whatever reason.
    WaitingChange,
    /// The shortest that the queue was.
    Backlog,
    Running,
    RunningChange,
    MeanRunning,
    CacheUsage,
    /// Those of class batch, which `Waiting` leaves out.
    BatchWaiting,

    StoredDue,
    StoredDueSeconds,
    StoredServiceSeconds,

    InputTokens,
    /// The prompts that those tokens are of, where they are counted before the request ends.
    Prompts,
    OutputTokens,
    /// The output tokens of the finished.
    AnswerTokens,

    QueueSeconds,
    Queued,
    ServiceSeconds,
    Served,
    /// Waiting and service together.
    TotalSeconds,
    /// The part of that after the first token.
    DecodeSeconds,
    Timed,
    FirstTokenSeconds,
    FirstTokens,
    InterTokenSeconds,
    InterTokens,
}

const TERMS: usize = Term::InterTokens as usize + 1;

impl Term {
    /// Whether a minute's arrivals are made of it.
    pub fn counts_arrivals(self) -> bool {
        let by_counter = matches!(self, Self::Arrived | Self::Invalid);
        let served = matches!(self, Self::Finished | Self::Choices | Self::ChoiceRequests);
        let lost = matches!(self, Self::Refused | Self::Failed | Self::ServerErrors | Self::Cancelled);
        by_counter || served || lost
    }

    /// Whether the mean length of a minute's requests is made of it.
    pub fn gives_lengths(self) -> bool {
        matches!(self, Self::InputTokens | Self::Prompts | Self::AnswerTokens | Self::Served)
    }

    /// Nearly always zero, and then left out of the reply.
    pub fn is_rare(self) -> bool {
        let by_server = matches!(self, Self::Refused | Self::Expired | Self::Failed | Self::ServerErrors);
        by_server || matches!(self, Self::Invalid | Self::Cancelled | Self::LeftQueue)
    }
}

/// Where the values of one series of a reply belong.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Term(usize),
    Bucket { bound: Bound, edge: f64 },
}

impl Place {
    pub fn of_term(term: Term) -> Self {
        Self::Term(term as usize)
    }

    pub fn of(labels: &Labels) -> Option<Self> {
        let tag = labels.get(TERM_LABEL)?;
        match Bound::ALL.into_iter().find(|bound| bound.name() == tag) {
            Some(bound) => Some(Self::Bucket { bound, edge: labels.get("le")?.parse().ok()? }),
            None => tag.parse().ok().filter(|term| *term < TERMS).map(Self::Term),
        }
    }
}

/// The terms of one pod, or of a fleet in one minute.
#[derive(Clone, Debug)]
pub(super) struct Terms {
    values: [f64; TERMS],
    /// A bit for each term. Options would double the size, and a history has one of these for each minute.
    present: u64,
    pub histograms: ByBound<Histogram>,
}

impl Default for Terms {
    fn default() -> Self {
        Self { values: [0.0; TERMS], present: 0, histograms: ByBound::default() }
    }
}

impl Terms {
    pub fn add(&mut self, place: Place, value: f64) {
        match place {
            Place::Bucket { bound, edge } => self.histograms[bound].add(edge, value),
            Place::Term(term) => {
                self.values[term] += value;
                self.present |= 1 << term;
            }
        }
    }

    /// Adds another pod's terms, without its histograms.
    pub fn add_all(&mut self, other: &Self) {
        self.values.iter_mut().zip(other.values).for_each(|(sum, value)| *sum += value);
        self.present |= other.present;
    }

    pub fn has(&self, term: Term) -> bool {
        self.present & (1 << term as usize) != 0
    }

    pub fn get(&self, term: Term) -> Option<f64> {
        self.has(term).then(|| self.or_zero(term))
    }

    pub fn or_zero(&self, term: Term) -> f64 {
        self.values[term as usize]
    }

    pub fn ratio(&self, total: Term, count: Term) -> Option<f64> {
        Some(self.get(total)? / self.get(count).filter(|count| *count > 0.0)?)
    }
}
