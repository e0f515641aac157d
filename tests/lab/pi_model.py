"""A scripted fake of an OpenAI-style chat completions API, on loopback, for pi.

    python3 pi_model.py PORT REQUEST_LOG

The last keyword of SCRIPTS in the newest prompt selects a list of tool calls, one per response; a final text follows.
`CALL NAME JSON` calls any tool. SLOW delays the reply by 8 seconds, and REFUSE returns HTTP 400. Every reply is
appended to REQUEST_LOG as one JSON line, so the expected token counts do not depend on what pi saves.
"""

import json
import re
import time
from typing import Any

from model_server import Json, ModelHandler


def build_call(name: str, **args: Any) -> Json:
    return {"name": name, "args": args}


READ_CALL = build_call("read", path="app.py")
SCRIPTS: dict[str, list[Json]] = {
    "READ": [READ_CALL],
    "SHELL": [build_call("bash", command="touch built.txt")],
    "FAIL": [build_call("bash", command="exit 3")],
    "SLEEP": [build_call("bash", command="sleep 8")],
    "ENV": [build_call("bash", command="env > env.txt")],
    "WRITE": [build_call("write", path="notes.md", content="# Notes\n\nOne.\nTwo.\n")],
    "EDIT": [READ_CALL, build_call("edit", path="app.py", edits=[{"oldText": "hello", "newText": "hi"}])],
}
CALL_PATTERN = re.compile(r"CALL (\S+) (\{.*?\})(?=\s|$)")
KEYWORD_PATTERN = re.compile(r"\b(" + "|".join(SCRIPTS) + r")\b")


def find_newest_prompt(messages: list[Json]) -> tuple[str, int]:
    """Return the newest prompt and how many tool results have followed it."""
    round_count = 0
    for message in reversed(messages):
        if message["role"] == "tool":
            round_count += 1
        elif message["role"] == "user":
            content = message["content"]
            if not isinstance(content, str):
                content = "".join(part.get("text", "") for part in content)
            if not content.startswith("Agent Inbox:"):
                return content, round_count
    return "", round_count


def build_usage(reply_number: int) -> dict[str, int]:
    """Return token counts that differ for each `reply_number`. `input` is uncached; `output` includes `reasoning`."""
    tokens = {
        "input": 1000 + 100 * reply_number,
        "cache_read": 50 * reply_number,
        "cache_write": 0,
        "output": 40 + 8 * reply_number,
    }
    return tokens | {"reasoning": 7 * reply_number, "total": sum(tokens.values())}


def build_log_entry(reply_number: int, body: Json) -> Json:
    """Build the log entry that describes the reply to `body`. A request without tools is a summary request."""
    is_main = bool(body.get("tools"))
    prompt, round_count = find_newest_prompt(body["messages"]) if is_main else ("", 0)
    keywords = KEYWORD_PATTERN.findall(prompt)
    steps = [build_call(name, **json.loads(arguments)) for name, arguments in CALL_PATTERN.findall(prompt)]
    calls = (steps or (SCRIPTS[keywords[-1]] if keywords else []))[round_count : round_count + 1]
    return {
        "n": reply_number,
        "kind": "main" if is_main else "summary",
        "model": body["model"],
        "prompt": prompt[-200:],
        "heard": [message["content"] for message in body["messages"] if message["role"] in ("user", "tool")],
        "text": "" if calls else f"Reply {reply_number}: done.",
        "is_instructed": "Agent Inbox reaches them" in json.dumps(body),
        "tool_calls": calls,
        "tokens": build_usage(reply_number),
    }


def build_chunks(entry: Json) -> list[Json]:
    """Return the response chunks for the log entry `entry`. The last chunk contains the usage."""
    reply_number, tokens = entry["n"], entry["tokens"]
    delta: Json = {"content": entry["text"]}
    for index, tool_call in enumerate(entry["tool_calls"]):
        function = {"name": tool_call["name"], "arguments": json.dumps(tool_call["args"])}
        encoded_call = {"index": index, "id": f"call_{reply_number}_{index}", "type": "function", "function": function}
        delta.setdefault("tool_calls", []).append(encoded_call)
    finish_reason = "tool_calls" if entry["tool_calls"] else "stop"
    counts = {
        "prompt_tokens": tokens["input"] + tokens["cache_read"],
        "prompt_tokens_details": {"cached_tokens": tokens["cache_read"]},
        "completion_tokens": tokens["output"],
        "completion_tokens_details": {"reasoning_tokens": tokens["reasoning"]},
        "total_tokens": tokens["total"],
    }
    common_fields = {"id": f"response-{reply_number}", "model": entry["model"]}
    return [
        common_fields | {"choices": [{"index": 0, "delta": {"reasoning_content": f"Planning step {reply_number}."}}]},
        common_fields | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]},
        common_fields | {"choices": [], "usage": counts},
    ]


class Handler(ModelHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = find_newest_prompt(body["messages"])[0] if body.get("tools") else ""
        if "REFUSE" in prompt:
            return self.send_text(400, "application/json", '{"error":{"message":"Scripted refusal"}}')
        if "SLOW" in prompt:
            time.sleep(8)
        entry = self.log_reply(lambda number: build_log_entry(number, body))
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in build_chunks(entry))
        return self.send_text(200, "text/event-stream", events + "data: [DONE]\n\n")


if __name__ == "__main__":
    Handler.run_server()
