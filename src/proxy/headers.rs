//! Reading the headers that matter to admission, and dropping those that concern one hop only.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, EXPECT, TE, TRANSFER_ENCODING, UPGRADE},
    request::Parts,
};

use crate::admission::Class;

/// Each with the value that it has on a first attempt.
static ATTEMPT_COUNTERS: [(HeaderName, u32); 4] = [
    (HeaderName::from_static("x-stainless-retry-count"), 0),
    (HeaderName::from_static("x-envoy-attempt-count"), 1),
    (HeaderName::from_static("grpc-previous-rpc-attempts"), 0),
    (HeaderName::from_static("x-retry-count"), 0),
];
static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// The last value counts, since an ingress that appends its own puts it after the caller's.
pub fn last_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a [u8]> {
    let value = headers.get_all(name).iter().next_back()?;
    value.as_bytes().rsplit(|byte| *byte == b',').next().map(<[u8]>::trim_ascii)
}

pub(super) fn class(headers: &HeaderMap, name: &HeaderName) -> Class {
    last_value(headers, name).and_then(|name| Class::named(str::from_utf8(name).ok()?)).unwrap_or_default()
}

pub(super) fn is_retry(headers: &HeaderMap) -> bool {
    // A request has few headers, so going through them costs less than hashing each of these names.
    headers.iter().any(|(name, value)| {
        let count = || value.to_str().ok()?.parse::<u32>().ok();
        ATTEMPT_COUNTERS.iter().any(|(counter, first)| counter == name && count().is_some_and(|count| count > *first))
    })
}

/// Not gRPC-Web, which is ordinary HTTP.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    let rest = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

/// Other upgrades are declined, since HTTP/2 in particular would carry any number of requests past the queue.
pub fn is_websocket(headers: &HeaderMap) -> bool {
    tokens(headers, &UPGRADE).any(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

/// These two concern one hop, so each hop says them anew.
pub(super) fn add_websocket_upgrade(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

pub(super) fn has_grpc_error(headers: &HeaderMap) -> bool {
    headers.iter().any(|(name, status)| name == GRPC_STATUS && status != "0")
}

/// RFC 9110, 7.6.1. `TE: trailers` stays, because trailers are relayed and gRPC requires it.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let is_hop = |name: &HeaderName| {
        [CONNECTION, TRANSFER_ENCODING, TE, UPGRADE, EXPECT].contains(name)
            || matches!(name.as_str(), "keep-alive" | "proxy-connection")
    };
    let mut names: Vec<HeaderName> = headers.keys().filter(|name| is_hop(name)).cloned().collect();
    if names.is_empty() {
        return;
    }
    names.extend(tokens(headers, &CONNECTION).filter_map(|token| token.parse::<HeaderName>().ok()));
    if headers.contains_key(TRANSFER_ENCODING) {
        names.push(CONTENT_LENGTH);
    }
    let takes_trailers = tokens(headers, &TE).any(|token| token.eq_ignore_ascii_case("trailers"));
    for name in names {
        headers.remove(name);
    }
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
}

/// A parsed head points into its connection's buffer, and keeps all of that alive while the connection takes another.
pub fn copy_out_of_buffer(head: &mut Parts) {
    for value in head.headers.values_mut() {
        *value = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
    }
    if let Ok(uri) = head.uri.to_string().parse() {
        head.uri = uri;
    }
}

/// HTTP/2 may split the cookie header, and HTTP/1.1 must have it whole (RFC 9113, 8.2.3).
pub(super) fn join_cookies(headers: &mut HeaderMap) {
    let crumbs: Vec<&[u8]> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if crumbs.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}

pub fn tokens<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs.iter().map(|&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))).collect()
    }

    #[test]
    fn the_last_class_counts_and_an_unknown_one_is_standard() {
        let of = |pairs| class(&map(pairs), &HeaderName::from_static("p"));
        assert_eq!(of(&[("p", "Interactive")]), Class::Interactive);
        assert_eq!(of(&[("p", "interactive"), ("p", "batch")]), Class::Batch);
        assert_eq!(of(&[("p", "interactive, batch")]), Class::Batch);
        assert_eq!(of(&[("p", "urgent")]), Class::Standard);
        assert_eq!(of(&[]), Class::Standard);
    }

    #[test]
    fn each_client_counts_attempts_from_its_own_start() {
        assert!(!is_retry(&map(&[("x-stainless-retry-count", "0"), ("x-envoy-attempt-count", "1")])));
        assert!(!is_retry(&map(&[("x-retry-count", "many")])));
        assert!(is_retry(&map(&[("x-stainless-retry-count", "1"), ("x-envoy-attempt-count", "1")])));
        assert!(is_retry(&map(&[("x-envoy-attempt-count", "2")])));
    }

    #[test]
    fn only_end_to_end_headers_survive() {
        let mut headers = map(&[
            ("connection", "keep-alive, x-private, te"),
            ("x-private", "1"),
            ("keep-alive", "timeout=5"),
            ("transfer-encoding", "chunked"),
            ("content-length", "3"),
            ("te", "gzip, trailers"),
            ("cookie", "a=1"),
            ("cookie", "b=2"),
        ]);
        remove_hop_by_hop(&mut headers);
        join_cookies(&mut headers);
        assert_eq!(headers, map(&[("te", "trailers"), ("cookie", "a=1; b=2")]));
    }
}
