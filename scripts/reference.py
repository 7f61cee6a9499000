#!/usr/bin/env python3
"""Prints docs/reference.md from a binary's own schemas and help.

scripts/reference.py target/debug/foresail > docs/reference.md
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

INTRODUCTION = """# Reference

Every field and flag, written by `scripts/reference.py` from the code. Durations are written as `500ms`, `1h30m` or `7d`,
and times as `2026-01-05T09:00:00Z`. `[]` marks a list."""


def run(binary: str, *arguments: str) -> str:
    # Help shows the values of the variables that are set.
    return subprocess.run([binary, *arguments], capture_output=True, text=True, check=True, env={}).stdout


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def fields(schema: dict[str, Any], path: str, described: dict[str, str]) -> Iterator[str]:
    """A row for each field. A group that came before is referred to, and not repeated."""
    lists_last = sorted(schema.get("properties", {}).items(), key=lambda entry: ("items" in entry[1], entry[0]))
    for name, field in lists_last:
        inner = field.get("items", field)
        place = path + name + ("[]" if "items" in field else "")
        default = "required" if name in schema.get("required", []) else ""
        if "default" in field and "properties" not in inner and field["default"] not in ([], {}, ""):
            default = f"`{field['default']}`"
        meaning = cell(field.get("description", ""))
        if "enum" in inner:
            meaning += " One of " + ", ".join(f"`{value}`" for value in inner["enum"] if value) + "."
        first = described.setdefault(json.dumps(inner.get("properties", place), sort_keys=True), place)
        if first != place:
            meaning += f" Its fields are those of `{first}`."
        yield f"| `{place}` | {default} | {meaning.strip()} |"
        if first == place:
            yield from fields(inner, place + ".", described)


def resource(binary: str, kind: str) -> str:
    definition = json.loads(run(binary, "crd", "--kind", kind, "--output", "json"))["spec"]
    spec = definition["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    rows = "\n".join(fields(spec, "", {}))
    return f"## {definition['names']['kind']}\n\n| Field of `spec` | Default | Meaning |\n|---|---|---|\n{rows}"


def commands(binary: str) -> Iterator[str]:
    """A section of flags that several commands share is given under the first."""
    listing = run(binary, "--help").split("Commands:\n")[1].split("\n\n")[0]
    shown: dict[str, str] = {}
    for name in re.findall(r"^  (?!help)(\w+)", listing, re.MULTILINE):
        sections = []
        for section in run(binary, name, "-h").strip().split("\n\n"):
            first = shown.setdefault(section, name)
            is_repeated = first != name and section.count("\n") > 2
            sections.append(f"{section.splitlines()[0]} as for {first}" if is_repeated else section)
        text = "\n".join(line.rstrip() for line in "\n\n".join(sections).splitlines())
        yield f"## `foresail {name}`\n\n```text\n{text}\n```"


if __name__ == "__main__":
    foresail = sys.argv[1]
    print("\n\n".join([INTRODUCTION, resource(foresail, "scaler"), resource(foresail, "budget"), *commands(foresail)]))
