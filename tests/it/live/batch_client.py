"""Runs a batch of 1,000 with the official client, and prints its progress and then each answer's id."""

import json
import sys
import time

import openai

client = openai.OpenAI(base_url=sys.argv[1], api_key="none", max_retries=0)
body = {"prompt": [70] * 8, "max_tokens": 4, "ignore_eos": True}
lines = [{"custom_id": str(number), "method": "POST", "url": "/v1/completions", "body": body} for number in range(1000)]
file = client.files.create(file=("in.jsonl", "\n".join(map(json.dumps, lines)).encode()), purpose="batch")
batch = client.batches.create(input_file_id=file.id, endpoint="/v1/completions", completion_window="24h")
while batch.status == "in_progress":
    time.sleep(0.05)
    try:
        batch = client.batches.retrieve(batch.id)
    except (openai.APIConnectionError, openai.InternalServerError):
        continue
    print("progress", batch.request_counts.completed, flush=True)

assert [listed.id for listed in client.batches.list()] == [batch.id]
for line in client.files.content(batch.output_file_id).iter_lines():
    answer = json.loads(line)
    print("answer", answer["custom_id"], answer["response"]["body"]["usage"]["completion_tokens"])
print("ended", batch.status, batch.error_file_id, client.files.delete(file.id).deleted)
