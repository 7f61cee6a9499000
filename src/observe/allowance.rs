//! How large a reply may be, judged while it arrives.

use super::QueryError;

/// Opens each series of a reply. Inside a string, its quotes would be escaped.
const SERIES_START: &[u8] = br#""metric":{"#;

#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    mebibytes: usize,
    series: Option<usize>,
}

impl Allowance {
    /// The live query for 10,000 pods takes about a third of it.
    pub const PRESETS: Self = Self { mebibytes: 64, series: None };
    /// Two days of one series take a tenth of it. There may be many in a row, since labels change over time.
    pub const OWN_QUERY: Self = Self { mebibytes: 1, series: Some(100) };
}

/// The body of a reply that has kept within its allowance so far.
pub(super) struct Received {
    allowance: Allowance,
    pub body: Vec<u8>,
    series: usize,
}

impl Received {
    pub fn new(allowance: Allowance) -> Self {
        Self { allowance, body: Vec::new(), series: 0 }
    }

    pub fn add(&mut self, chunk: &[u8]) -> Result<(), QueryError> {
        if self.body.len() + chunk.len() > self.allowance.mebibytes << 20 {
            return Err(QueryError::TooLarge(self.allowance.mebibytes));
        }
        let unsearched = self.body.len().saturating_sub(SERIES_START.len() - 1);
        self.body.extend_from_slice(chunk);
        let Some(most) = self.allowance.series else { return Ok(()) };
        self.series +=
            self.body[unsearched..].windows(SERIES_START.len()).filter(|bytes| *bytes == SERIES_START).count();
        if self.series > most { Err(QueryError::TooManySeries(most)) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_counted_once_however_the_reply_is_cut() {
        let series = br#"{"metric":{"a":"\"metric\":{"},"value":[1,"1"]},"#;
        for chunk_length in [1, 7, 4096] {
            let receive = |count: usize| {
                let mut received = Received::new(Allowance::OWN_QUERY);
                series.repeat(count).chunks(chunk_length).try_for_each(|chunk| received.add(chunk))
            };
            assert_eq!((receive(100), receive(101)), (Ok(()), Err(QueryError::TooManySeries(100))));
        }
    }
}
