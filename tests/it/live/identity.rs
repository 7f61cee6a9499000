//! Each cloud's workload identity, against a local issuer and a store that checks what it is shown.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    http::{StatusCode, request::Parts},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use foresail::internal::serve::serve_http;
use jiff::{SignedDuration, Timestamp};
use ring::hmac;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{gateway::Gateway, listen, presets::Fleet, serve_tls};
use crate::{
    command::{failure, stdout},
    rig::{Rig, block_on},
};

const POD_TOKEN: &str = "the-pods-own-token";

/// Numbers the credentials that it gives out, and honours only the newest.
#[derive(Clone, Default)]
struct Cloud(Arc<Mutex<Issued>>);

#[derive(Default)]
struct Issued {
    count: u32,
    lifetime_seconds: i64,
    refuses: bool,
}

async fn issue(State(cloud): State<Cloud>, head: Parts, body: String) -> Response {
    let (asked, mut issued) = (format!("{} {body}", head.uri), cloud.0.lock().unwrap());
    let is_aws = asked.contains("AssumeRoleWithWebIdentity") && asked.contains(POD_TOKEN) && asked.contains("reader");
    let is_google = asked.contains("monitoring.read") && head.headers.contains_key("metadata-flavor");
    let is_azure = asked.contains("/a-tenant/") && asked.contains(POD_TOKEN) && asked.contains("prometheus.monitor");
    if issued.refuses || !(is_aws || is_google || is_azure) {
        return StatusCode::FORBIDDEN.into_response();
    }
    issued.count += 1;
    let (number, seconds) = (issued.count, issued.lifetime_seconds);
    if !is_aws {
        let token = json!({"access_token": format!("token{number}"), "token_type": "Bearer", "expires_in": seconds, "ext_expires_in": seconds});
        return axum::Json(token).into_response();
    }
    let expiry = Timestamp::now() + SignedDuration::from_secs(seconds);
    let credentials = format!(
        "<AccessKeyId>key{number}</AccessKeyId><SecretAccessKey>secret{number}</SecretAccessKey>\
         <SessionToken>token{number}</SessionToken><Expiration>{expiry}</Expiration>"
    );
    let nested = ["Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse"];
    nested.into_iter().fold(credentials, |inner, tag| format!("<{tag}>{inner}</{tag}>")).into_response()
}

/// Signature Version 4, worked out from the request as it arrived.
fn is_signed_for_aws(head: &Parts, body: &Bytes, number: u32) -> Option<bool> {
    let header = |name: &str| head.headers.get(name)?.to_str().ok();
    let field = |name: &str| header("authorization")?.split([' ', ',']).find_map(|part| part.strip_prefix(name));
    let (time, signed) = (header("x-amz-date")?, field("SignedHeaders=")?);
    let headers =
        signed.split(';').map(|name| Some(format!("{name}:{}\n", header(name)?))).collect::<Option<String>>()?;
    let digest = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
    let canonical = format!("POST\n{}\n\n{headers}\n{signed}\n{}", head.uri.path(), digest(body));
    let scope = format!("{}/eu-west-1/aps/aws4_request", &time[..8]);
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", digest(canonical.as_bytes()));
    let mac = |key: Vec<u8>, part: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    };
    let signature = scope.split('/').chain([text.as_str()]).fold(format!("AWS4secret{number}").into_bytes(), mac);
    Some(
        field("Credential=")? == format!("key{number}/{scope}")
            && field("Signature=")? == hex::encode(signature)
            && signed.contains("host")
            && header("x-amz-security-token")? == format!("token{number}"),
    )
}

async fn check(State(cloud): State<Cloud>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let (body, number) = (to_bytes(body, usize::MAX).await.unwrap(), cloud.0.lock().unwrap().count);
    let has_token = head.headers.get("authorization").is_some_and(|value| *value == format!("Bearer token{number}"));
    if !has_token && is_signed_for_aws(&head, &body, number) != Some(true) {
        return StatusCode::FORBIDDEN.into_response();
    }
    next.run(Request::from_parts(head, Body::from(body))).await
}

fn serve_plain(routes: Router) -> u16 {
    let (listener, port) = listen();
    block_on(async { drop(tokio::spawn(serve_http(listener, routes))) });
    port
}

#[test]
fn each_cloud_is_signed_in_to_once_again_before_that_expires_and_named_when_it_refuses() {
    let (rig, cloud, mut fleet) = (Rig::start(), Cloud::default(), Fleet::new());
    fleet.vllm("llama", &[], 10.0);
    rig.prometheus.write(&fleet.series);
    rig.cluster.add_scaler("llama", &json!({}));
    let store =
        serve_plain(Gateway::new(rig.prometheus.url()).routes().layer(from_fn_with_state(cloud.clone(), check)));
    let issuer = Router::new().fallback(issue).with_state(cloud.clone());
    let (secure_port, port) = (serve_tls(&rig.cluster.authority, &["127.0.0.1"], issuer.clone()), serve_plain(issuer));
    let [token, authority] =
        [("pod-token", POD_TOKEN), ("issuer.pem", &rig.cluster.authority.pem)].map(|(name, text)| {
            std::fs::write(rig.cluster.folder().join(name), text).unwrap();
            rig.cluster.folder().join(name).display().to_string()
        });
    let environment = [
        ("SSL_CERT_FILE", authority),
        ("AWS_REGION", "eu-west-1".into()),
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/reader".into()),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", token.clone()),
        ("AWS_ENDPOINT_URL_STS", format!("http://127.0.0.1:{port}")),
        ("GCE_METADATA_HOST", format!("127.0.0.1:{port}")),
        ("AZURE_AUTHORITY_HOST", format!("https://127.0.0.1:{secure_port}")),
        ("AZURE_TENANT_ID", "a-tenant".into()),
        ("AZURE_CLIENT_ID", "a-client".into()),
        ("AZURE_FEDERATED_TOKEN_FILE", token),
    ];

    for (identity, name) in [("aws", "AWS"), ("google", "Google"), ("azure", "Azure")] {
        let mut history = crate::command::foresail();
        // Nothing of the developer's own identity may be found.
        history.env_clear().env("HOME", rig.cluster.folder()).env("KUBECONFIG", rig.cluster.kubeconfig());
        history.envs(environment.clone()).args(["history", "llama", "-n", "serving", "--since", "30m"]);
        history.args([
            "--prometheus-url",
            &format!("http://127.0.0.1:{store}/prom"),
            "--prometheus-identity",
            identity,
        ]);
        let mut credentials_used = |lifetime_seconds| {
            *cloud.0.lock().unwrap() = Issued { lifetime_seconds, ..Issued::default() };
            assert!(stdout(&mut history).contains(",600"), "{identity}");
            cloud.0.lock().unwrap().count
        };
        assert_eq!(credentials_used(3600), 1, "{identity}");
        assert!(credentials_used(60) > 1, "{identity}");
        cloud.0.lock().unwrap().refuses = true;
        let refusal = failure(&mut history, 1);
        assert!(
            refusal.contains(&format!("the {name} workload identity")) && !refusal.contains(POD_TOKEN),
            "{refusal}"
        );
    }
}
