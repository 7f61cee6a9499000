//! The Prometheus HTTP API.

use std::{collections::BTreeMap, error::Error, ops::Range, path::PathBuf, time::Duration};

use jiff::{SignedDuration, Timestamp};
use reqwest::header::HeaderMap;

use super::{
    Column, Credentials, LabelNames, Labels, Reply, ReplyError, Trace,
    allowance::{Allowance, Received},
    reply::brief,
    sign_in::SignIn,
};

/// Two days of minutes: far under Prometheus's 11,000 points, and light on its sample limit.
pub(super) const STEPS_PER_CHUNK: i64 = 2880;

/// Makes ring the TLS provider of the process. Calling it again does nothing.
pub fn install_tls_provider() {
    #[expect(deprecated, reason = "the alternative provider needs a C toolchain and CMake")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
}

#[derive(Clone, Debug, Default)]
pub struct PrometheusOptions {
    /// May carry a path prefix.
    pub url: String,
    /// Trusted in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub credentials: Option<Credentials>,
    /// Such as a tenant's.
    pub headers: HeaderMap,
    pub timeout: Option<Duration>,
    pub label_names: LabelNames,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueryError {
    #[error("cannot use {what}: {cause}")]
    Setup { what: String, cause: String },
    #[error("cannot reach Prometheus: {0}")]
    Unreachable(String),
    #[error("Prometheus did not answer within {0:?}")]
    Timeout(Duration),
    #[error("Prometheus answered {status}: {message}")]
    Refused { status: u16, message: String },
    #[error("Prometheus's reply is larger than {0} MiB")]
    TooLarge(usize),
    #[error("the query gives over {0} series and must give one; wrap it in sum()")]
    TooManySeries(usize),
    #[error("the reply is not Prometheus's: {0}")]
    Malformed(String),
    #[error("Prometheus gave only part of the data: {0}")]
    Partial(String),
    #[error("the query gives {0} series and must give one; wrap it in sum()")]
    ManySeries(usize),
}

#[derive(Clone)]
pub struct Prometheus {
    http: reqwest::Client,
    /// Without a slash at the end.
    url: String,
    sign_in: Option<SignIn>,
    timeout: Duration,
    allowance: Allowance,
    pub label_names: LabelNames,
}

impl Prometheus {
    pub fn new(options: PrometheusOptions) -> Result<Self, QueryError> {
        install_tls_provider();
        let mut http = reqwest::Client::builder().default_headers(options.headers);
        // A redirect would carry the tenant header somewhere that the operator did not name.
        http = http.redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(5));
        if let Some(path) = &options.ca_file {
            let pem = std::fs::read(path).map_err(|error| setup(path.display(), &error))?;
            let roots = reqwest::Certificate::from_pem_bundle(&pem).map_err(|error| setup(path.display(), &error))?;
            if roots.is_empty() {
                return Err(QueryError::Setup { what: path.display().to_string(), cause: "no PEM certificate".into() });
            }
            http = http.tls_certs_only(roots);
        } else if options.url.starts_with("http://") {
            // Plain HTTP must work on a host with no system authorities.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| setup("TLS", &error))?;
        let url = reqwest::Url::parse(&options.url).map_err(|error| setup("the Prometheus URL", &error))?;
        let sign_in = options.credentials.map(|credentials| SignIn::new(credentials, &url)).transpose()?;
        let timeout = options.timeout.unwrap_or(Duration::from_mins(1));
        Ok(Self {
            http,
            url: options.url.trim_end_matches('/').to_owned(),
            sign_in,
            timeout,
            allowance: Allowance::PRESETS,
            label_names: options.label_names,
        })
    }

    /// The same server, with a deadline for each query that is no longer than `timeout`.
    pub fn within(&self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(self.timeout), ..self.clone() }
    }

    /// The same server, for PromQL that a tenant wrote.
    pub(super) fn for_own_queries(&self) -> Self {
        Self { allowance: Allowance::OWN_QUERY, ..self.clone() }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    pub async fn instant(&self, query: &str, at: Timestamp) -> Result<Reply, QueryError> {
        self.ask("query", query, &[("time", at.as_second())]).await
    }

    /// Each series over the whole steps of `times`. A step is evaluated at its end, since rates and means look back.
    pub async fn series(
        &self,
        query: &str,
        times: Range<Timestamp>,
        step: SignedDuration,
    ) -> Result<Vec<Column>, QueryError> {
        let steps = (times.end.duration_since(times.start).as_secs() / step.as_secs()).max(0);
        let first_end = times.start + step;
        let traces = self.range(query, first_end..first_end + step * steps as i32, step).await?;
        Ok(traces.into_iter().map(|trace| Column::on_grid(trace, first_end, step, steps as usize)).collect())
    }

    /// Evaluates at every `step` from `times.start` up to but not at `times.end`, in chunks.
    /// A partial answer is an error, since it would pass for low demand.
    pub async fn range(
        &self,
        query: &str,
        times: Range<Timestamp>,
        step: SignedDuration,
    ) -> Result<Vec<Trace>, QueryError> {
        let (step, end) = (step.as_secs().max(1), times.end.as_second());
        let mut series = BTreeMap::<Labels, Vec<_>>::new();
        for first in (times.start.as_second()..end).step_by((step * STEPS_PER_CHUNK) as usize) {
            let last = first + step * ((end - 1 - first) / step).min(STEPS_PER_CHUNK - 1);
            let reply = self.ask("query_range", query, &[("start", first), ("end", last), ("step", step)]).await?;
            if let Some(warning) = reply.warning {
                return Err(QueryError::Partial(warning));
            }
            for trace in reply.traces {
                series.entry(trace.labels).or_default().extend(trace.points);
            }
        }
        Ok(series.into_iter().map(|(labels, points)| Trace { labels, points }).collect())
    }

    async fn ask(&self, endpoint: &str, query: &str, seconds: &[(&str, i64)]) -> Result<Reply, QueryError> {
        let mut form = vec![("query", query.to_owned()), ("timeout", format!("{}ms", self.timeout.as_millis()))];
        form.extend(seconds.iter().map(|(name, seconds)| (*name, seconds.to_string())));
        let request = self.http.post(format!("{}/api/v1/{endpoint}", self.url)).form(&form).build();
        let mut request = request.map_err(|error| setup("the Prometheus URL", &error))?;
        let exchange = async {
            if let Some(sign_in) = &self.sign_in {
                // Boxed, or the future of every query would carry the largest way to sign in.
                Box::pin(sign_in.sign(&mut request)).await?;
            }
            let mut response =
                self.http.execute(request).await.map_err(|error| QueryError::Unreachable(root_cause(&error)))?;
            let mut received = Received::new(self.allowance);
            while let Some(chunk) =
                response.chunk().await.map_err(|error| QueryError::Unreachable(root_cause(&error)))?
            {
                received.add(&chunk)?;
            }
            decode(response.status().as_u16(), &received.body)
        };
        tokio::time::timeout(self.timeout, exchange).await.unwrap_or(Err(QueryError::Timeout(self.timeout)))
    }
}

pub(super) fn setup(what: impl std::fmt::Display, error: &dyn Error) -> QueryError {
    QueryError::Setup { what: what.to_string(), cause: root_cause(error) }
}

/// The outer errors only repeat the URL, which tenants should not see in their status.
fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

fn decode(status: u16, body: &[u8]) -> Result<Reply, QueryError> {
    match (status, Reply::decode(body)) {
        (200, Ok(reply)) => Ok(reply),
        (200, Err(error)) => Err(QueryError::Malformed(error.to_string())),
        (_, Err(ReplyError::Failed(message))) => Err(QueryError::Refused { status, message }),
        (_, _) => Err(QueryError::Refused { status, message: brief(&String::from_utf8_lossy(body)) }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_store_is_a_warning_and_a_remark_on_the_query_is_not() {
        let with = |extra: &str| {
            let body = format!(r#"{{"status":"success",{extra},"data":{{"resultType":"vector","result":[]}}}}"#);
            decode(200, body.as_bytes()).unwrap().warning
        };
        assert_eq!(with(r#""warnings":["remote_read: refused"]"#).unwrap(), "remote_read: refused");
        assert!(with(r#""isPartial":true"#).is_some());
        assert_eq!(with(r#""warnings":["PromQL info: metric might not be a counter"]"#), None);
    }

    #[test]
    fn a_refusal_keeps_the_servers_words_whatever_their_form() {
        let message = |status, body: &str| decode(status, body.as_bytes()).unwrap_err().to_string();
        assert_eq!(message(401, "no org id\n"), "Prometheus answered 401: no org id");
        assert_eq!(message(422, r#"{"errorType":"limit","error":"too many"}"#), "Prometheus answered 422: too many");
        assert!(message(200, "<html>").contains("not Prometheus's"));
    }

    #[test]
    fn a_scalar_is_one_series_and_a_native_histogram_is_no_points() {
        let scalar = decode(200, br#"{"data":{"resultType":"scalar","result":[1.5,"+Inf"]}}"#).unwrap();
        assert_eq!(scalar.traces[0].last(), Some(f64::INFINITY));
        let native = br#"{"data":{"resultType":"vector","result":[{"metric":{},"histogram":[1,{"count":"2"}]}]}}"#;
        assert_eq!(decode(200, native).unwrap().traces[0].last(), None);
    }
}
