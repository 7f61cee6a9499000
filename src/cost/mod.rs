//! Pools and the cost review.
