//! What a node's labels, taints and conditions say about its capacity and its end.

use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client, runtime::watcher};

use super::Store;

/// A label, and its value on spot capacity. Any other value is capacity that stays.
const SPOT_LABELS: [(&str, &[&str]); 7] = [
    ("karpenter.sh/capacity-type", &["spot"]),
    ("eks.amazonaws.com/capacityType", &["SPOT"]),
    ("cloud.google.com/gke-spot", &["true"]),
    ("cloud.google.com/gke-preemptible", &["true"]),
    ("cloud.google.com/gke-provisioning", &["spot", "preemptible"]),
    ("kubernetes.azure.com/priority", &["spot"]),
    ("kubernetes.azure.com/scalesetpriority", &["spot"]),
];
/// AKS's `scalesetpriority` taint is permanent, and a rebalance recommendation is only a forecast.
const TAINTS: [&str; 5] = [
    "karpenter.sh/disrupted",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/scheduled-maintenance",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "cloud.google.com/impending-node-termination",
];
/// AKS has one condition for all that is to happen to a machine, pauses of a few seconds too. Its message says what.
const AKS_EVENT: &str = "VMEventScheduled";
const AKS_ENDINGS: [&str; 4] = ["Preempt", "Terminate", "Redeploy", "Reboot"];
const CONDITIONS: [&str; 1] = ["PreemptScheduled"];
const SHARE_LABELS: [&str; 2] = ["nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu"];

/// The operator's additions to the signs above.
#[derive(Clone, Debug, Default)]
pub struct NodeSigns {
    pub spot_labels: Vec<(String, String)>,
    pub taints: Vec<String>,
    pub conditions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// `None` where no label tells.
    pub is_spot: Option<bool>,
    /// Its end has been announced.
    pub under_notice: bool,
    pub is_down: bool,
    pub is_cordoned: bool,
    pub gpu_model: Option<String>,
    /// How many pods may hold each of its GPUs, by time-slicing.
    pub shares_per_gpu: f64,
}

impl NodeSigns {
    pub fn watch(self, client: Client) -> Store<Node> {
        Store::watch(Api::all(client), watcher::Config::default().page_size(100), move |node| self.read(node))
    }

    fn is_notice(&self, condition: &core::NodeCondition) -> bool {
        let (kind, message) = (&condition.type_, condition.message.as_deref().unwrap_or_default());
        let ends_on_aks = kind == AKS_EVENT && AKS_ENDINGS.iter().any(|ending| message.contains(ending));
        ends_on_aks || CONDITIONS.contains(&kind.as_str()) || self.conditions.contains(kind)
    }

    fn read(&self, node: core::Node) -> Node {
        let labels = node.metadata.labels.unwrap_or_default();
        let known = SPOT_LABELS.iter().filter_map(|(key, spot)| Some(spot.contains(&labels.get(*key)?.as_str())));
        let added = self.spot_labels.iter().filter_map(|(key, spot)| Some(labels.get(key)? == spot));
        let spec = node.spec.unwrap_or_default();
        let taints = spec.taints.unwrap_or_default();
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        let tainted = taints.iter().any(|it| TAINTS.contains(&it.key.as_str()) || self.taints.contains(&it.key));
        let mut holding = conditions.iter().filter(|condition| condition.status == "True");
        let shares = SHARE_LABELS.iter().find_map(|key| labels.get(*key)?.parse::<u32>().ok());
        Node {
            shares_per_gpu: shares.unwrap_or(1).max(1).into(),
            is_spot: known.chain(added).max(),
            under_notice: tainted || holding.any(|condition| self.is_notice(condition)),
            is_cordoned: spec.unschedulable.unwrap_or(false),
            is_down: conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status != "True"),
            gpu_model: labels.get("nvidia.com/gpu.product").map(|model| model.trim_end_matches("-SHARED").to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(signs: &NodeSigns, labels: &Value, taint: &str, condition: &str) -> (Option<bool>, bool) {
        let node = json!({
            "metadata": {"labels": labels},
            "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]},
            "status": {"conditions": [{"type": condition, "status": "True"}]},
        });
        let node = signs.read(serde_json::from_value(node).unwrap());
        (node.is_spot, node.under_notice)
    }

    #[test]
    fn each_platforms_signs_are_read() {
        let read = |labels, taint, condition| read(&NodeSigns::default(), &labels, taint, condition);
        assert_eq!(
            read(json!({"karpenter.sh/capacity-type": "reserved"}), "karpenter.sh/disrupted", "Ready"),
            (Some(false), true)
        );
        let itn = "aws-node-termination-handler/spot-itn";
        assert_eq!(read(json!({"eks.amazonaws.com/capacityType": "SPOT"}), itn, "Ready"), (Some(true), true));
        assert_eq!(
            read(json!({"cloud.google.com/gke-provisioning": "preemptible"}), "other", "Ready"),
            (Some(true), false)
        );
        let (aks, permanent) =
            (json!({"kubernetes.azure.com/priority": "spot"}), "kubernetes.azure.com/scalesetpriority");
        assert_eq!(read(aks.clone(), permanent, "Ready"), (Some(true), false));
        assert_eq!(read(aks, permanent, "PreemptScheduled"), (Some(true), true));
    }

    #[test]
    fn a_scheduled_event_on_aks_is_a_notice_unless_it_is_a_pause() {
        for (message, is_notice) in [("Preempt Scheduled: 12:00:30 GMT", true), ("Freeze Scheduled", false)] {
            let condition = json!({"type": "VMEventScheduled", "status": "True", "message": message});
            let node = serde_json::from_value(json!({"metadata": {}, "status": {"conditions": [condition]}})).unwrap();
            assert_eq!(NodeSigns::default().read(node).under_notice, is_notice, "{message}");
        }
    }

    #[test]
    fn an_operator_can_add_signs() {
        let labels = json!({"example.com/cheap": "yes"});
        assert_eq!(read(&NodeSigns::default(), &labels, "example.com/ending", "Expired"), (None, false));
        let signs = NodeSigns {
            spot_labels: vec![("example.com/cheap".into(), "yes".into())],
            taints: vec!["example.com/ending".into()],
            conditions: vec!["Expired".into()],
        };
        assert_eq!(read(&signs, &labels, "example.com/ending", "Ready"), (Some(true), true));
        assert_eq!(read(&signs, &labels, "other", "Expired"), (Some(true), true));
    }
}
