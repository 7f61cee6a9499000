//! The external metrics API, as the aggregation layer calls it.

use std::{io, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::{Path, Query, Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    authorize::{Gate, User},
    listen::{Peer, serve_https_apart},
    tls::Identity,
};
use crate::{
    cluster::{Key, METRIC, METRICS_GROUP, METRICS_VERSION, Selector},
    control::{Control, NoAnswer},
};

struct Shared {
    control: Control,
    gate: Gate,
}

/// Returns once callers can be told apart, and serves on in the background.
pub async fn serve_metrics_api(
    listener: TcpListener,
    identity: Identity,
    client: kube::Client,
    control: Control,
) -> io::Result<()> {
    let shared = Arc::new(Shared { control, gate: Gate::new(client, identity).await });
    let version = format!("/apis/{METRICS_GROUP}/{METRICS_VERSION}");
    // `/apis` is left out: a 404 there sends the aggregator to the plain discovery below.
    let routes = Router::new()
        .route(&format!("/apis/{METRICS_GROUP}"), get(group))
        .route(&version, get(resources))
        .route(&format!("{version}/namespaces/{{namespace}}/{{metric}}"), get(metric))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "there is no such path".into()))
        .layer(middleware::from_fn_with_state(Arc::clone(&shared), authenticate))
        .with_state(Arc::clone(&shared));
    serve_https_apart(listener, routes, move || Some(Arc::clone(&shared.gate.aggregator()?.tls)))
}

/// A Kubernetes Status, whose message ends up in the HPA's condition.
struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(code, message) = self;
        let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {},
            "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message,
        });
        (code, Json(status)).into_response()
    }
}

async fn authenticate(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let user = shared.gate.aggregator().and_then(|aggregator| aggregator.user(&peer, request.headers()));
    let refusal = || Refusal(StatusCode::UNAUTHORIZED, "call this API through the Kubernetes API server".into());
    request.extensions_mut().insert(user.ok_or_else(refusal)?);
    Ok(next.run(request).await)
}

async fn group() -> Json<Value> {
    let version = json!({"groupVersion": format!("{METRICS_GROUP}/{METRICS_VERSION}"), "version": METRICS_VERSION});
    Json(
        json!({"kind": "APIGroup", "apiVersion": "v1", "name": METRICS_GROUP, "versions": [version], "preferredVersion": version}),
    )
}

/// It depends on nothing: while discovery fails, no namespace in the cluster can be deleted.
async fn resources() -> Json<Value> {
    Json(json!({
        "kind": "APIResourceList",
        "apiVersion": "v1",
        "groupVersion": format!("{METRICS_GROUP}/{METRICS_VERSION}"),
        "resources": [{"name": METRIC, "singularName": "", "namespaced": true, "kind": "ExternalMetricValueList", "verbs": ["get"]}],
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    #[serde(default)]
    label_selector: String,
}

async fn metric(
    State(shared): State<Arc<Shared>>,
    Extension(user): Extension<User>,
    Path((namespace, metric)): Path<(String, String)>,
    Query(parameters): Query<Parameters>,
) -> Result<Json<Value>, Refusal> {
    if metric != METRIC {
        return Err(Refusal(StatusCode::NOT_FOUND, format!("Foresail serves only {METRIC}, not {metric}")));
    }
    match shared.gate.may_read(&user, &namespace).await {
        Ok(true) => {}
        Ok(false) => {
            return Err(Refusal(StatusCode::FORBIDDEN, format!("{} may not list {METRIC} in {namespace}", user.name)));
        }
        Err(error) => return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("cannot check access: {error}"))),
    }
    let Some(Selected { scaler, role, pool }) = selected(&parameters.label_selector) else {
        let message = "the selector must be scaler=NAME, with role=ROLE and pool=POOL if wanted";
        return Err(Refusal(StatusCode::BAD_REQUEST, message.into()));
    };
    let answer =
        shared.control.answer(&Key::new(&namespace, &scaler), role.as_deref(), pool.as_deref()).map_err(|error| {
            let absent = matches!(error, NoAnswer::NoScaler(_) | NoAnswer::NoPool(..) | NoAnswer::NoRole(..));
            Refusal(if absent { StatusCode::NOT_FOUND } else { StatusCode::SERVICE_UNAVAILABLE }, error.to_string())
        })?;
    let mut labels = json!({"scaler": scaler});
    for (name, value) in [("role", role), ("pool", pool)] {
        if let Some(value) = value {
            labels[name] = value.into();
        }
    }
    let now = format!("{:.0}", jiff::Timestamp::now());
    Ok(Json(json!({
        "kind": "ExternalMetricValueList",
        "apiVersion": format!("{METRICS_GROUP}/{METRICS_VERSION}"),
        "metadata": {},
        "items": [{"metricName": METRIC, "metricLabels": labels, "timestamp": now, "value": answer.published.to_string()}],
    })))
}

struct Selected {
    scaler: String,
    role: Option<String>,
    pool: Option<String>,
}

/// An HPA adds up whatever it is given, so a selector that could mean two things means none.
fn selected(selector: &str) -> Option<Selected> {
    let (mut scaler, mut role, mut pool) = (None, None, None);
    for requirement in Selector::parse(selector)?.0 {
        let [value] = <[String; 1]>::try_from(requirement.values?).ok()?;
        let slot = match requirement.key.as_str() {
            "scaler" => &mut scaler,
            "role" => &mut role,
            "pool" => &mut pool,
            _ => return None,
        };
        if requirement.negated || slot.replace(value).is_some() {
            return None;
        }
    }
    Some(Selected { scaler: scaler?, role, pool })
}
