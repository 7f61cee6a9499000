//! Whether a vLLM pod that is let go finishes its streams. At SIGTERM it aborts them all, unless it is given a timeout.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::Api;
use regex::Regex;

use super::{Findings, scaler::Subject};
use crate::cluster::call;

const DEFAULT_GRACE_SECONDS: i64 = 30;

pub(super) async fn examine(scaler: &Subject<'_>, pod_name: &str, findings: &mut Findings) {
    let api = Api::<Pod>::namespaced(scaler.client.clone(), &scaler.object.key.namespace);
    let read = call(api.get_opt(pod_name)).await;
    // A pod that has just gone is no finding.
    let Some(Pod { spec: Some(pod), .. }) = findings.read("drain", read).flatten() else { return };
    match why_streams_are_cut(&pod) {
        Some((finding, remedy)) => findings.warn("drain", finding, remedy),
        None => findings.ok("drain", "a pod that is let go has time to finish its streams"),
    }
}

fn why_streams_are_cut(pod: &PodSpec) -> Option<(String, String)> {
    let hooks = || pod.containers.iter().filter_map(|container| container.lifecycle.as_ref()?.pre_stop.as_ref());
    let pause = hooks().filter_map(|hook| Some(hook.sleep.as_ref()?.seconds)).max().unwrap_or(0);
    let has_own_hook = hooks().any(|hook| hook.sleep.is_none());
    let timeout = pod.containers.iter().find_map(shutdown_timeout).unwrap_or(0);
    let grace = pod.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
    if timeout == 0 && !has_own_hook {
        let finding = format!("no --shutdown-timeout is seen, so vLLM aborts its streams {pause} s into a scale-down");
        return Some((finding, "give vLLM --shutdown-timeout with the seconds of the longest stream".to_owned()));
    }
    let needed = pause.saturating_add(timeout);
    (needed > grace).then(|| {
        let finding = format!("a pod may need {needed} s to drain, and is killed after {grace}");
        (finding, format!("raise terminationGracePeriodSeconds above {needed}"))
    })
}

fn shutdown_timeout(container: &Container) -> Option<i64> {
    static FLAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"--shutdown[-_]timeout[=\s]+(\d+)").expect("the pattern is a constant"));
    // The command may be one line for a shell.
    let words: Vec<&str> = container.command.iter().chain(&container.args).flatten().map(String::as_str).collect();
    FLAG.captures(&words.join(" "))?[1].parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn finding(args: &[&str], hook: &Value, grace: i64) -> String {
        let container = json!({"name": "vllm", "args": args, "lifecycle": {"preStop": hook}});
        let pod = json!({"containers": [container], "terminationGracePeriodSeconds": grace});
        why_streams_are_cut(&serde_json::from_value(pod).unwrap()).map(|(finding, _)| finding).unwrap_or_default()
    }

    #[test]
    fn a_drain_needs_a_timeout_and_a_grace_period_that_covers_it() {
        let pause = json!({"sleep": {"seconds": 10}});
        assert!(finding(&[], &pause, 600).contains("aborts its streams 10 s"));
        assert!(finding(&["--shutdown-timeout", "100"], &pause, 100).contains("110 s"));
        assert_eq!(finding(&["vllm serve llama --shutdown-timeout=100"], &pause, 115), "");
        assert_eq!(finding(&[], &json!({"exec": {"command": ["wait-until-idle"]}}), 600), "");
    }

    #[test]
    fn the_example_drains() {
        let objects: Vec<Value> =
            serde_saphyr::from_str_multiple(include_str!("../../deploy/examples/pools.yaml")).unwrap();
        let pods = objects.iter().filter_map(|object| object.pointer("/spec/template/spec"));
        let findings: Vec<_> =
            pods.map(|pod| why_streams_are_cut(&serde_json::from_value(pod.clone()).unwrap())).collect();
        assert_eq!(findings, [None, None, None]);
    }
}
