//! What a store holds of one source. A query over days costs about as much for each of its operators, whether or not
//! any series reaches it, so those that can give nothing are left out.

use std::{collections::BTreeSet, ops::Range};

use jiff::Timestamp;

use super::{Prometheus, quote};

/// The default knows nothing, and so leaves nothing out.
#[derive(Clone, Debug, Default)]
pub(super) struct Census {
    absent: BTreeSet<String>,
    /// No series has a copy from another job or server.
    pub is_scraped_once: bool,
}

impl Census {
    /// Looks for the series with these `names` and `matchers`. Some stores take no pattern for a name, and then
    /// nothing is known.
    pub async fn take(
        prometheus: &Prometheus,
        names: BTreeSet<String>,
        matchers: &str,
        times: &Range<Timestamp>,
    ) -> Self {
        let pattern = quote(&names.iter().map(String::as_str).collect::<Vec<_>>().join("|"));
        let (scrapers, seconds) = (prometheus.label_names.scrapers(), times.end.duration_since(times.start).as_secs());
        let query =
            format!("count by(__name__,{scrapers}) (last_over_time({{__name__=~{pattern},{matchers}}}[{seconds}s]))");
        let Ok(reply) = prometheus.instant(&query, times.end).await else { return Self::default() };

        let (mut absent, mut scraper_labels) = (names, BTreeSet::new());
        for mut trace in reply.traces {
            let Some(name) = trace.labels.remove("__name__") else { return Self::default() };
            absent.remove(&name);
            scraper_labels.insert(trace.labels);
        }
        if scraper_labels.is_empty() || reply.warning.is_some() {
            return Self::default();
        }
        Self { absent, is_scraped_once: scraper_labels.len() == 1 }
    }

    pub fn may_hold(&self, name: &str) -> bool {
        !self.absent.contains(name)
    }
}
