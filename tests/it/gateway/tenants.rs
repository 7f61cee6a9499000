//! Tenants' limits, and the count of what they use.

use super::{complete, stage, start, start_storing};
use crate::{
    command::{failure, foresail},
    proxy::stage::{Proxy, Upstream, next_frame, until},
};

const USAGE: &str = r#"{"choices": [], "usage": {"prompt_tokens": 60, "completion_tokens": 40}}"#;

async fn use_a_hundred_tokens(gateway: &Proxy, upstream: &mut Upstream, tenant: &str) {
    let client = complete(gateway, &[("x-tenant", tenant)], "{}");
    upstream.next().await.answer(200, USAGE);
    assert_eq!(client.text().await.0, 200);
}

#[tokio::test]
async fn a_tenant_over_its_rate_is_told_when_to_return_is_no_demand_and_holds_no_other_back() {
    let mut upstream = Upstream::start().await;
    let config = "everyTenant: {requestsPerMinute: 1}\ntenants: {wordy: {requestsPerMinute: 100, tokensPerMinute: 50}}";
    let gateway = start(&[&upstream], "--concurrency 1", config, &[]).await;
    for tenant in ["eager", "wordy"] {
        use_a_hundred_tokens(&gateway, &mut upstream, tenant).await;
        let refused = complete(&gateway, &[("x-tenant", tenant)], "{}").response().await;
        let seconds: u32 = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
        assert!(refused.status() == 429 && (20..=62).contains(&seconds), "{refused:?}");
    }
    assert_eq!(
        (gateway.count("arrivals_total", "").await, gateway.count("tenant_requests_total", "limited").await),
        (2, 2)
    );
    assert_eq!(complete(&gateway, &[("x-tenant", &"x".repeat(129))], "").error().await, "400 bad_request");
}

#[tokio::test]
async fn tokens_are_counted_for_a_stream_without_usage_and_a_client_that_leaves_but_not_for_an_error() {
    let mut upstream = Upstream::start().await;
    let gateway = start(&[&upstream], "--concurrency 1", "", &[]).await;
    let client = complete(&gateway, &[("x-tenant", r#"a "b" \"#)], r#"{"prompt": [1, 2, 3, 4, 5], "stream": true}"#);
    let feed = upstream.next().await.stream();
    let mut stream = client.response().await.into_body();
    for _ in 0..3 {
        feed.send("data: {\"choices\": [{\"text\": \"word\"}]}\n\n").await;
        next_frame(&mut stream).await;
    }
    drop(stream);
    gateway.reaches("tenant_tokens_total", r#"tenant="a \"b\" \\",kind="output",source="estimated""#, 3).await;
    assert_eq!(gateway.count("tenant_tokens_total", r#"kind="input""#).await, 5);

    let client = complete(&gateway, &[], r#"{"prompt": "too long"}"#);
    upstream.next().await.answer(400, USAGE);
    client.text().await;
    use_a_hundred_tokens(&gateway, &mut upstream, "b").await;
    gateway.reaches("tenant_tokens_total", "", 108).await;
}

#[tokio::test]
async fn any_number_of_tenants_has_a_bounded_number_of_series_and_a_named_one_always_has_its_own() {
    let mut upstream = Upstream::start().await;
    let gateway = start(&[&upstream], "--concurrency 1", "tenants: {named: {}}", &[]).await;
    for tenant in (0..130).map(|number| number.to_string()).chain(["named".to_owned()]) {
        use_a_hundred_tokens(&gateway, &mut upstream, &tenant).await;
    }
    gateway.reaches("tenant_tokens_total", r#"tenant="named""#, 100).await;
    assert_eq!(gateway.count("tenant_tokens_total", r#"tenant="other""#).await, 3000);
}

#[tokio::test]
async fn a_months_budget_holds_across_gateways_and_past_it_a_tenant_is_refused_or_demoted() {
    let config = "everyTenant: {tokensPerMonth: 100}\ntenants: {strict: {}, lenient: {overBudget: Demote}}";
    let (first, mut upstream, redis) = stage(config).await;
    for tenant in ["strict", "lenient"] {
        use_a_hundred_tokens(&first, &mut upstream, tenant).await;
    }
    until("the use to be shared", async || redis.ask::<Vec<String>>(&["KEYS", "*:use:*"]).len() == 2).await;
    drop(first);

    let second = start_storing(&upstream, &redis, "--concurrency 1", config).await;
    assert_eq!(complete(&second, &[("x-tenant", "strict")], "").error().await, "429 insufficient_quota");
    let _demoted = complete(&second, &[("x-tenant", "lenient"), ("x-priority", "interactive")], "");
    second.reaches("running", r#"class="batch""#, 1).await;
}

#[test]
fn a_configuration_that_cannot_be_kept_is_refused_with_its_cause() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (config, cause) in [
        ("tenants: {a: {tokensPerMonth: 5}}", "--redis"),
        ("tenants: {a: {requestPerMinute: 5}}", "requestPerMinute"),
        ("overflow: [urgent]", "interactive, standard or batch"),
        ("everyTenant: {storedBytes: 5MB}", "16Mi"),
    ] {
        std::fs::write(&file, config).unwrap();
        let flags = ["gateway", "--listen", "127.0.0.1:0", "--upstream", "http://127.0.0.1:1", "--config"];
        assert!(failure(foresail().args(flags).arg(file.path()), 1).contains(cause), "{config}");
    }
}
