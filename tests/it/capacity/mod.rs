//! The GPU agent, pools and the cost review.
