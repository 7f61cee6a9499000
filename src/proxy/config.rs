//! What the operator decides.

use std::{fmt, net::SocketAddr, str::FromStr, time::Duration};

use http::{
    HeaderName, Uri,
    uri::{Authority, PathAndQuery},
};

use crate::admission::Policy;

#[derive(Debug)]
pub struct Config {
    pub listen: SocketAddr,
    pub policy: Policy,
    pub priority_header: HeaderName,
    /// Paths that skip the queue, besides the well-known ones.
    pub bypass: Vec<PathAndQuery>,
    pub max_body_bytes: usize,
    /// Also the most requests that are open at once.
    pub max_connections: usize,
    /// For a client to send its headers, to send its body, and to take any more of a response.
    pub client_timeout: Duration,
    /// For a client to begin its next request on an HTTP/1 connection.
    pub idle_timeout: Duration,
    /// For the upstream to send its headers, and then any more of its body.
    pub upstream_timeout: Duration,
    /// Without one, an upstream that accepts a connection is healthy.
    pub health_path: Option<PathAndQuery>,
}

/// `http://HOST:PORT`, or `h2c://HOST:PORT` for a server that speaks only HTTP/2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamUrl {
    pub(super) authority: Authority,
    pub(super) always_http2: bool,
}

impl UpstreamUrl {
    pub(super) fn host_and_port(&self) -> (&str, u16) {
        (self.authority.host().trim_matches(['[', ']']), self.authority.port_u16().unwrap_or(80))
    }
}

impl FromStr for UpstreamUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected http://HOST:PORT or h2c://HOST:PORT";
        let uri: Uri = text.parse().map_err(|_| FORM)?;
        let always_http2 = match uri.scheme_str() {
            Some("http") => false,
            Some("h2c") => true,
            Some("https") => return Err("TLS is not supported: use http://, and a mesh if the hop must be encrypted"),
            _ => return Err(FORM),
        };
        if uri.path() != "/" || uri.query().is_some() {
            return Err("requests keep their own paths, so give none here");
        }
        // Refuses credentials and a port out of range, which `Uri` lets through.
        let plain = |authority: &&Authority| match authority.port() {
            Some(port) => authority.as_str() == format!("{}:{port}", authority.host()),
            None => authority.as_str() == authority.host(),
        };
        let authority = uri.authority().filter(plain).filter(|authority| !authority.host().is_empty()).ok_or(FORM)?;
        Ok(Self { authority: authority.clone(), always_http2 })
    }
}

impl fmt::Display for UpstreamUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}", if self.always_http2 { "h2c" } else { "http" }, self.authority)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upstream_is_a_scheme_a_host_and_a_port_and_nothing_else() {
        assert_eq!("http://[::1]:8001/".parse::<UpstreamUrl>().unwrap().host_and_port(), ("::1", 8001));
        assert_eq!("h2c://localhost".parse::<UpstreamUrl>().unwrap().host_and_port(), ("localhost", 80));
        for text in ["localhost:8001", "https://a", "http://a/v1", "http://a:99999", "http://u:p@a", "http://:80", ""] {
            assert!(text.parse::<UpstreamUrl>().is_err(), "{text}");
        }
    }
}
