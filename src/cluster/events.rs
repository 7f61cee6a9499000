//! Events on a scaler.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder, Reporter},
};

use super::{
    MANAGER, ScalerObject, call,
    scalers::{GROUP, KIND, VERSION},
};

/// The API server refuses a longer note.
const LONGEST_NOTE: usize = 1024;

pub struct Events {
    client: Client,
    reporter: Reporter,
}

impl Events {
    pub fn new(client: Client, instance: &str) -> Self {
        Self { client, reporter: Reporter { controller: MANAGER.into(), instance: Some(instance.into()) } }
    }

    /// An Event that cannot be written is only logged: the status holds the same facts.
    pub async fn publish(&self, scaler: &ScalerObject, warning: bool, reason: &str, note: &str) {
        let event = Event {
            type_: if warning { EventType::Warning } else { EventType::Normal },
            reason: reason.to_owned(),
            note: Some(note[..note.floor_char_boundary(LONGEST_NOTE)].to_owned()),
            action: "Decide".to_owned(),
            secondary: None,
        };
        let reference = ObjectReference {
            api_version: Some(format!("{GROUP}/{VERSION}")),
            kind: Some(KIND.to_owned()),
            namespace: Some(scaler.key.namespace.clone()),
            name: Some(scaler.key.name.clone()),
            uid: Some(scaler.uid.clone()),
            ..ObjectReference::default()
        };
        // A recorder that is kept would fold Events with one reason together and lose the later notes.
        let recorder = Recorder::new(self.client.clone(), self.reporter.clone());
        if let Err(error) = call(recorder.publish(&event, &reference)).await {
            tracing::warn!(scaler = %scaler.key, %error, "cannot write an Event");
        }
    }
}
