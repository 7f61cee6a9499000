//! The proxy in front of a model server.
