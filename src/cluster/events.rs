//! Events on a scaler or a budget.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder, Reporter},
};

use super::{
    BudgetObject, MANAGER, ScalerObject, budgets, call,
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
    pub async fn publish(&self, about: &ObjectReference, warning: bool, reason: &str, note: &str) {
        let event = Event {
            type_: if warning { EventType::Warning } else { EventType::Normal },
            reason: reason.to_owned(),
            note: Some(note[..note.floor_char_boundary(LONGEST_NOTE)].to_owned()),
            action: "Decide".to_owned(),
            secondary: None,
        };
        // A recorder that is kept would fold Events with one reason together and lose the later notes.
        let recorder = Recorder::new(self.client.clone(), self.reporter.clone());
        if let Err(error) = call(recorder.publish(&event, about)).await {
            tracing::warn!(object = about.name, %error, "cannot write an Event");
        }
    }
}

impl ScalerObject {
    pub fn reference(&self) -> ObjectReference {
        ObjectReference { namespace: Some(self.key.namespace.clone()), ..reference(KIND, &self.key.name, &self.uid) }
    }
}

impl BudgetObject {
    pub fn reference(&self) -> ObjectReference {
        reference(budgets::KIND, &self.name, &self.uid)
    }
}

fn reference(kind: &str, name: &str, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(format!("{GROUP}/{VERSION}")),
        kind: Some(kind.to_owned()),
        name: Some(name.to_owned()),
        uid: Some(uid.to_owned()),
        ..ObjectReference::default()
    }
}
