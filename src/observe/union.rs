//! Expressions whose series are wanted together, in as few queries as a store will take.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::{Column, Prometheus, QueryError, Reply};

/// VictoriaMetrics refuses a longer query unless it is told otherwise.
const MOST_QUERY_BYTES: usize = 16 << 10;
const OR: &str = " or ";

/// No two of the expressions may give series with the same labels.
pub(super) struct Union {
    queries: Vec<String>,
}

impl FromIterator<String> for Union {
    fn from_iter<I: IntoIterator<Item = String>>(expressions: I) -> Self {
        let mut queries = Vec::<String>::new();
        for expression in expressions {
            match queries.last_mut().filter(|query| query.len() + OR.len() + expression.len() <= MOST_QUERY_BYTES) {
                Some(query) => query.extend([OR, &expression]),
                None => queries.push(expression),
            }
        }
        Self { queries }
    }
}

impl Union {
    /// As [`Prometheus::instant`].
    pub async fn instant(&self, prometheus: &Prometheus, at: Timestamp) -> Result<Reply, QueryError> {
        let mut whole = Reply::default();
        for query in &self.queries {
            let reply = prometheus.instant(query, at).await?;
            whole.traces.extend(reply.traces);
            whole.warning = whole.warning.or(reply.warning);
        }
        Ok(whole)
    }

    /// As [`Prometheus::series`].
    pub async fn series(
        &self,
        prometheus: &Prometheus,
        times: Range<Timestamp>,
        step: SignedDuration,
    ) -> Result<Vec<Column>, QueryError> {
        let mut columns = Vec::new();
        for query in &self.queries {
            columns.extend(prometheus.series(query, times.clone(), step).await?);
        }
        Ok(columns)
    }
}
