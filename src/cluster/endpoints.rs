//! A Service's EndpointSlices.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort, EndpointSlice};
use kube::{Api, Client, runtime::watcher};

use super::{Key, Store};

pub fn watch_endpoints(client: Client, service: &Key) -> Store<EndpointSlice> {
    let config = watcher::Config::default().labels(&format!("kubernetes.io/service-name={}", service.name));
    Store::watch(Api::namespaced(client, &service.namespace), config, |slice: EndpointSlice| slice)
}

/// The URL of each endpoint that takes new requests, and what is wrong with the choice of port, if anything. A pod
/// with addresses of two families counts once.
pub fn serving_addresses(
    slices: &[Arc<EndpointSlice>],
    wanted_port: Option<&str>,
) -> (BTreeSet<String>, Option<String>) {
    let (mut by_pod, mut problem) = (BTreeMap::new(), None);
    let mut slices: Vec<_> = slices.iter().filter(|slice| !slice.endpoints.is_empty()).collect();
    slices.sort_by_key(|slice| &slice.address_type);
    for slice in slices {
        let ports = slice.ports.as_deref().unwrap_or_default();
        let Some((number, port)) = choose_port(ports, wanted_port).and_then(|port| Some((port.port?, port))) else {
            let names: Vec<_> = ports.iter().map(|port| port.name.as_deref().unwrap_or_default()).collect();
            problem =
                Some(format!("cannot tell its port among {names:?}; name one, as in --service NAMESPACE/NAME:PORT"));
            continue;
        };
        let scheme = if port.app_protocol.as_deref() == Some("kubernetes.io/h2c") { "h2c" } else { "http" };
        for endpoint in slice.endpoints.iter().filter(|endpoint| takes_requests(endpoint)) {
            let Some(host) = endpoint.addresses.first() else { continue };
            let url = if host.contains(':') {
                format!("{scheme}://[{host}]:{number}")
            } else {
                format!("{scheme}://{host}:{number}")
            };
            let pod = endpoint.target_ref.as_ref().and_then(|target| target.name.clone());
            by_pod.entry(pod.unwrap_or_else(|| url.clone())).or_insert(url);
        }
    }
    (by_pod.into_values().collect(), problem)
}

/// A number is the pods' port, not the Service's.
fn choose_port<'a>(ports: &'a [EndpointPort], wanted: Option<&str>) -> Option<&'a EndpointPort> {
    if let ([only], None) = (ports, wanted) {
        return Some(only);
    }
    let wanted = wanted.unwrap_or("http");
    ports.iter().find(|port| port.name.as_deref() == Some(wanted) || port.port == wanted.parse().ok())
}

/// An unknown condition counts as ready. With `publishNotReadyAddresses` only the other two tell the truth.
fn takes_requests(endpoint: &Endpoint) -> bool {
    let conditions = endpoint.conditions.clone().unwrap_or_default();
    conditions.ready != Some(false) && conditions.serving != Some(false) && conditions.terminating != Some(true)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_counts_once_while_it_serves_and_an_unclear_port_is_named() {
        let slice = |family: &str, address: &str| {
            let endpoints = json!([
                {"addresses": [address], "targetRef": {"name": "a"}},
                {"addresses": ["10.0.0.2"], "conditions": {"ready": true, "terminating": true}},
            ]);
            let ports = json!([{"name": "api", "port": 8000}, {"name": "metrics", "port": 9000}]);
            Arc::new(
                serde_json::from_value(json!({"addressType": family, "endpoints": endpoints, "ports": ports})).unwrap(),
            )
        };
        let slices = [slice("IPv6", "fd00::1"), slice("IPv4", "10.0.0.1")];
        assert_eq!(serving_addresses(&slices, Some("api")), (["http://10.0.0.1:8000".to_owned()].into(), None));
        assert_eq!(serving_addresses(&slices[..1], Some("8000")).0, ["http://[fd00::1]:8000".to_owned()].into());
        assert!(serving_addresses(&slices, None).1.unwrap().contains("metrics"));
    }
}
