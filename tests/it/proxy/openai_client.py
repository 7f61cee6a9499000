"""Streams one chat completion with the official client, and prints what it saw, a line at a time."""

import sys

import openai

base_url, retries = sys.argv[1], int(sys.argv[2])
client = openai.OpenAI(base_url=base_url, api_key="unused", max_retries=retries)
try:
    stream = client.chat.completions.create(
        model="llama",
        messages=[{"role": "user", "content": "Hello"}],
        stream=True,
        extra_headers={"X-Priority": "batch"},
    )
    for chunk in stream:
        print(chunk.choices[0].delta.content, flush=True)
except openai.RateLimitError as error:
    print(f"{error.type} {error.code}")
