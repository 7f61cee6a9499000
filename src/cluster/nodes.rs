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
/// AKS's `VMEventScheduled` is left out, as it also announces pauses of a few seconds.
const CONDITIONS: [&str; 1] = ["PreemptScheduled"];

/// The operator's additions to the signs above.
#[derive(Clone, Debug, Default)]
pub struct NodeSigns {
    pub spot_labels: Vec<(String, String)>,
    pub taints: Vec<String>,
    pub conditions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// `None` where no label tells.
    pub is_spot: Option<bool>,
    /// Its end has been announced.
    pub under_notice: bool,
    pub is_down: bool,
    pub gpu_model: Option<String>,
}

impl NodeSigns {
    pub fn watch(self, client: Client) -> Store<Node> {
        Store::watch(Api::all(client), watcher::Config::default().page_size(100), move |node| self.read(node))
    }

    fn read(&self, node: core::Node) -> Node {
        let labels = node.metadata.labels.unwrap_or_default();
        let known = SPOT_LABELS.iter().filter_map(|(key, spot)| Some(spot.contains(&labels.get(*key)?.as_str())));
        let added = self.spot_labels.iter().filter_map(|(key, spot)| Some(labels.get(key)? == spot));
        let taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        let tainted = taints.iter().any(|it| TAINTS.contains(&it.key.as_str()) || self.taints.contains(&it.key));
        let mut holding = conditions.iter().filter(|condition| condition.status == "True");
        Node {
            is_spot: known.chain(added).max(),
            under_notice: tainted
                || holding.any(|it| CONDITIONS.contains(&it.type_.as_str()) || self.conditions.contains(&it.type_)),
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
