//! Every integration test, in one binary to link once.

mod capacity;
mod command;
mod forecasting;
mod gateway;
mod layout;
mod live;
mod planning;
mod proxy;
mod rig;
mod sharing;
mod simulation;
mod stored;
mod workflow;
