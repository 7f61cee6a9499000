//! The gRPC port: Foresail's own API, KEDA's external scaler, health and reflection.

mod api;
mod keda;
mod proto;

use std::{path::PathBuf, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
};
use proto::{foresail::foresail_server::ForesailServer, keda::external_scaler_server::ExternalScalerServer};
use tokio::net::TcpListener;
use tonic::{Code, Status, service::Routes};

use super::{
    serve_http, serve_https,
    tls::{Identity, TlsError, follow_files},
};
use crate::control::{Control, NoAnswer};

/// A request is two names and a trigger's metadata, which may hold certificates.
const MOST_REQUEST_BYTES: usize = 64 << 10;
/// Answers come from memory, so this only ends a call whose request never finishes arriving.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Who may call.
pub enum Access {
    /// Whoever reaches the port, with no TLS.
    Anyone,
    /// Callers with a certificate from the PEM authorities in this file. `identity` is the serving certificate.
    Certified { authorities: PathBuf, identity: Identity },
}

/// Serves the port in the background.
pub async fn serve(listener: TcpListener, access: Access, control: Control) -> Result<(), TlsError> {
    let routes = routes(control).await;
    match access {
        Access::Anyone => {
            tracing::warn!("the gRPC port is open to anyone who reaches it");
            tokio::spawn(serve_http(listener, routes));
        }
        Access::Certified { authorities, identity } => {
            let config = follow_files([authorities], move |pem| identity.server_config(Some(&pem[0])))?;
            tokio::spawn(serve_https(listener, routes, move || Some(config.load_full())));
        }
    }
    Ok(())
}

async fn routes(control: Control) -> Router {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<ForesailServer<api::Api>>().await;
    health.set_serving::<ExternalScalerServer<keda::Keda>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::foresail::DESCRIPTORS)
            .register_encoded_file_descriptor_set(proto::keda::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let valid = "the descriptors were compiled with the services";
    Routes::new(ForesailServer::new(api::Api(control.clone())).max_decoding_message_size(MOST_REQUEST_BYTES))
        .add_service(ExternalScalerServer::new(keda::Keda(control)).max_decoding_message_size(MOST_REQUEST_BYTES))
        .add_service(health_service.max_decoding_message_size(MOST_REQUEST_BYTES))
        .add_service(reflection().build_v1().expect(valid).max_decoding_message_size(MOST_REQUEST_BYTES))
        // Many clients, Python's among them, know only the older version.
        .add_service(reflection().build_v1alpha().expect(valid).max_decoding_message_size(MOST_REQUEST_BYTES))
        .into_axum_router()
        .layer(middleware::from_fn_with_state(CALL_TIMEOUT, within_deadline))
}

/// A stream is not cut short: its response begins at once.
async fn within_deadline(State(limit): State<Duration>, request: Request, next: Next) -> Response {
    let late = |_| Status::deadline_exceeded(format!("the request did not arrive within {limit:?}")).into_http();
    tokio::time::timeout(limit, next.run(request)).await.unwrap_or_else(late)
}

fn refusal(why: &NoAnswer) -> Status {
    let code = match why {
        NoAnswer::NoScaler(_) | NoAnswer::NoPool(..) | NoAnswer::NoRole(..) => Code::NotFound,
        NoAnswer::Shadow(_) => Code::FailedPrecondition,
        NoAnswer::Undecided(..) | NoAnswer::Stale => Code::Unavailable,
    };
    Status::new(code, why.to_string())
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, routing::post};
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_request_that_never_finishes_arriving_is_ended() {
        let deadline = middleware::from_fn_with_state(Duration::from_millis(1), within_deadline);
        let routes = Router::new().route("/", post(async |_: bytes::Bytes| ())).layer(deadline);
        let endless = Body::from_stream(futures::stream::pending::<std::io::Result<Vec<u8>>>());
        let response = routes.oneshot(Request::post("/").body(endless).unwrap()).await.unwrap();
        assert_eq!(Status::from_header_map(response.headers()).unwrap().code(), Code::DeadlineExceeded);
    }
}
