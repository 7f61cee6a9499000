//! The keys by which a request is kept on the replica that has its prefix in the cache.

use std::hash::{Hash, Hasher};

use http::{HeaderMap, HeaderName};
use twox_hash::XxHash64;

static SESSION: HeaderName = HeaderName::from_static("x-session-id");
/// A shorter prefix saves less than an uneven load costs.
const SHORTEST_PREFIX: usize = 512;
const LONGEST_PREFIX: usize = 64 << 10;

/// One for the session, or else one for each prefix of the prompt, in lengths that double. A conversation then finds
/// the replica of its own last turn before that of a system prompt which all share.
pub(super) fn keys(tenant: u64, headers: &HeaderMap, prompt: &str) -> Vec<u64> {
    let mut hasher = XxHash64::default();
    tenant.hash(&mut hasher);
    if let Some(session) = headers.get(&SESSION) {
        session.hash(&mut hasher);
        return vec![hasher.finish()];
    }
    let (mut keys, mut piece) = (Vec::new(), 0..SHORTEST_PREFIX);
    while piece.end <= prompt.len().min(LONGEST_PREFIX) {
        hasher.write(&prompt.as_bytes()[piece.clone()]);
        keys.push(hasher.finish());
        piece = piece.end..2 * piece.end;
    }
    keys
}
