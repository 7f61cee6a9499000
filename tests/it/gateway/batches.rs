//! The Files and Batch APIs. `live::zero` drives them with the real client.

use serde_json::{Value, json};

use super::{COMPLETIONS, body_of, call, json, stage, start_storing};
use crate::{
    proxy::stage::{Pending, Proxy, Upstream, until},
    rig::Redis,
};

fn line(id: &str) -> String {
    json!({"custom_id": id, "method": "POST", "url": COMPLETIONS, "body": {"prompt": id}}).to_string() + "\n"
}

fn send_file(gateway: &Proxy, purpose: &str, content: &[u8]) -> Pending {
    let before = "--cut\r\ncontent-disposition: form-data; name=\"file\"; filename=\"in.jsonl\"\r\n\r\n";
    let after =
        format!("\r\n--cut\r\ncontent-disposition: form-data; name=\"purpose\"\r\n\r\n{purpose}\r\n--cut--\r\n");
    let form = [before.as_bytes(), content, after.as_bytes()].concat();
    call(gateway, "POST", "/v1/files", &[("content-type", "multipart/form-data; boundary=cut")], form)
}

async fn start_batch(gateway: &Proxy, content: &[u8]) -> Value {
    let file = json(send_file(gateway, "batch", content)).await;
    let creation = json!({"input_file_id": file["id"], "endpoint": COMPLETIONS, "completion_window": "24h"});
    json(call(gateway, "POST", "/v1/batches", &[], creation.to_string())).await
}

fn path(collection: &str, id: &Value) -> String {
    format!("/v1/{collection}/{}", id.as_str().unwrap())
}

async fn when_ended(gateway: &Proxy, batch: &Value) -> Value {
    let path = path("batches", &batch["id"]);
    until("the batch to end", async || json(gateway.get(&path)).await["status"] != "in_progress").await;
    json(gateway.get(&path)).await
}

/// Each line's `custom_id`, with its status or its error's code.
async fn outcomes(gateway: &Proxy, file: &Value) -> Vec<String> {
    let content = gateway.get(&(path("files", file) + "/content")).text().await.1;
    let outcome = |line: Value| {
        let result = line["error"]["code"].as_str().map_or(line["response"]["status_code"].to_string(), str::to_owned);
        format!("{} {result}", line["custom_id"].as_str().unwrap())
    };
    content.lines().map(|line| outcome(serde_json::from_str(line).unwrap())).collect()
}

#[tokio::test]
async fn a_file_as_an_editor_saves_it_runs_and_comes_back_as_it_was_and_no_other_tenant_sees_any_of_it() {
    let (gateway, mut upstream, redis) = stage("").await;
    let content = format!("\u{feff}{}\n \n{}{}\n", line("a"), line("é"), line("c")).replace('\n', "\r\n");
    let batch = start_batch(&gateway, content.as_bytes()).await;
    let input = path("files", &batch["input_file_id"]);
    assert_eq!(gateway.get(&format!("{input}/content")).text().await.1, content);
    assert_eq!(call(&gateway, "DELETE", &input, &[], "").error().await, "409 conflict");
    for (id, status) in [("a", 200), ("é", 400), ("c", 200)] {
        let mut request = upstream.next().await;
        assert_eq!(body_of(&mut request).await, json!({"prompt": id}).to_string());
        request.answer(status, "{\n\"usage\": {\"prompt_tokens\": 2, \"completion_tokens\": 3}}");
    }
    let batch = when_ended(&gateway, &batch).await;
    assert_eq!(
        (&batch["status"], &batch["request_counts"]),
        (&json!("completed"), &json!({"total": 3, "completed": 2, "failed": 1}))
    );
    assert_eq!(outcomes(&gateway, &batch["output_file_id"]).await, ["a 200", "c 200"]);
    assert_eq!(outcomes(&gateway, &batch["error_file_id"]).await, ["é 400"]);
    gateway.reaches("tenant_tokens_total", "", 10).await;
    for key in redis.ask::<Vec<String>>(&["KEYS", "*"]) {
        assert_ne!(redis.ask::<i64>(&["TTL", &key]), -1, "{key}");
    }

    let (other, own, output) =
        ([("x-tenant", "other")], path("batches", &batch["id"]), path("files", &batch["output_file_id"]));
    let stolen = json!({"input_file_id": batch["input_file_id"], "endpoint": COMPLETIONS, "completion_window": "24h"});
    for (method, path) in [
        ("GET", &input),
        ("GET", &format!("{input}/content")),
        ("DELETE", &input),
        ("GET", &format!("{output}/content")),
        ("DELETE", &output),
        ("GET", &own),
        ("POST", &format!("{own}/cancel")),
        ("POST", &"/v1/batches".to_owned()),
    ] {
        assert_eq!(call(&gateway, method, path, &other, stolen.to_string()).error().await, "404 not_found", "{path}");
    }
    for (list, count) in [("/v1/files", 3), ("/v1/files?purpose=batch", 1), ("/v1/batches", 1)] {
        assert_eq!(json(gateway.get(list)).await["data"].as_array().unwrap().len(), count, "{list}");
        assert_eq!(json(call(&gateway, "GET", list, &other, "")).await["data"], json!([]));
    }
    for file in [input, output] {
        json(call(&gateway, "DELETE", &file, &[], "")).await;
        assert_eq!(gateway.get(&format!("{file}/content")).error().await, "404 not_found");
    }
}

#[tokio::test]
async fn each_bad_line_is_reported_with_its_number_and_none_of_the_batch_runs() {
    let (gateway, mut upstream, _redis) = stage("").await;
    let with_url = |url: &str| line(url).replace(&format!("\"url\":\"{COMPLETIONS}\""), &format!("\"url\":\"{url}\""));
    let content = [
        line("a"),
        "\n{\"custom_id\": \n".to_owned(),
        line("a"),
        with_url("http://127.0.0.1:1/v1/completions"),
        with_url("/v1/../sleep"),
        with_url("/v1/embeddings"),
        line("b").replace("POST", "GET"),
        line("c").replace("\"prompt\"", "\"stream\":true,\"prompt\""),
    ];
    let utf16: Vec<u8> = line("a").trim().encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = "3 invalid_json_line, 4 duplicate_custom_id, 5 invalid_url, 6 invalid_url, 7 mismatched_endpoint, \
                    8 invalid_method, 9 invalid_request";
    for (content, expected) in
        [(content.concat().into_bytes(), expected), (utf16, "1 invalid_json_line"), (vec![], "null empty_file")]
    {
        let batch = start_batch(&gateway, &content).await;
        let errors = batch["errors"]["data"].as_array().unwrap().iter();
        let errors: Vec<_> =
            errors.map(|error| format!("{} {}", error["line"], error["code"].as_str().unwrap())).collect();
        assert_eq!((batch["status"].as_str().unwrap(), &errors.join(", ")[..]), ("failed", expected));
    }
    assert!(upstream.calls.try_recv().is_err());
}

#[tokio::test]
async fn a_batch_that_is_cancelled_or_expires_keeps_its_answers_and_lists_what_never_ran() {
    for ending in ["cancelled", "expired"] {
        let (gateway, mut upstream, redis) = stage("").await;
        let batch = start_batch(&gateway, ["a", "b", "c"].map(line).concat().as_bytes()).await;
        let own = path("batches", &batch["id"]);
        upstream.next().await.answer(200, "{}");
        let _running = upstream.next().await;
        until("an answer", async || json(gateway.get(&own)).await["request_counts"]["completed"] == 1).await;
        if ending == "cancelled" {
            json(call(&gateway, "POST", &format!("{own}/cancel"), &[], "")).await;
        } else {
            redis.ask::<()>(&["ZADD", "foresail:v1:default:deadlines", "0", batch["id"].as_str().unwrap()]);
        }
        let batch = when_ended(&gateway, &batch).await;
        json(call(&gateway, "DELETE", &path("files", &batch["input_file_id"]), &[], "")).await;
        assert_eq!(batch["status"], ending);
        assert_eq!(outcomes(&gateway, &batch["output_file_id"]).await, ["a 200"]);
        assert_eq!(
            outcomes(&gateway, &batch["error_file_id"]).await,
            ["b", "c"].map(|id| format!("{id} batch_{ending}"))
        );
        gateway.reaches("stored_requests", "", 0).await;
    }
}

#[tokio::test]
async fn an_upload_past_a_limit_is_refused_for_that_and_leaves_nothing() {
    let (upstream, redis) = (Upstream::start().await, Redis::start());
    let gateway = start_storing(&upstream, &redis, "--concurrency 1 --max-body-bytes 1Ki", "").await;
    for (purpose, content, status, cause) in [
        ("batch", "x\n".repeat(50_001), 413, "Line 50001"),
        ("batch", line("a") + &line(&"b".repeat(600)), 413, "Line 2"),
        ("fine-tune", line("a"), 400, "purpose"),
    ] {
        let refusal = send_file(&gateway, purpose, content.as_bytes()).text().await;
        assert!(refusal.0 == status && refusal.1.contains(cause), "{refusal:?}");
    }
    let unsent = gateway
        .raw(b"POST /v1/files HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: 300000000\r\n\r\n")
        .await;
    assert!(unsent.starts_with("HTTP/1.1 413") && unsent.contains("209715200"), "{unsent}");
    assert_eq!(redis.ask::<Vec<String>>(&["KEYS", "*:file*"]), [""; 0]);
}
