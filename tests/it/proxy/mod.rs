//! The sidecar as a process, between scripted clients and a scripted upstream.

mod chaos;
mod crowds;
mod lifecycle;
mod limits;
mod openai;
mod queueing;
mod relaying;
mod scaling;
pub mod stage;
mod websocket;
