"""A scripted fake of the Anthropic Messages API, on loopback only.

    claude_model.py PORT REQUEST_LOG

Each [keyword] in the newest prompt is one reply, sent in order; a final text ends the turn.

    [read] [edit] [bash] [ask] [plan] …   the tool calls in TOOL_CALLS
    [draft]            in plan mode, write the plan file that [plan] then submits
    [run CMD]          Bash with that command
    [tool NAME JSON]   any tool, such as an MCP one (write a list as <…>)
    [agent a b:N]      a Haiku sub-agent whose prompt is "[a] [b N]"
    [slow N]           a text reply that streams for N seconds
    [error STATUS]     an HTTP error
    [limit]            a subscription's usage limit, which resets in an hour
    [say TEXT]         a text reply

Every request appends one JSON line to REQUEST_LOG, so the expected usage does not depend on a transcript.
"""

import itertools
import json
import re
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
APP_PATH = "/home/dev/project/app.py"
PLAN = "# Plan\n\n1. Rename greet.\n2. Add a test.\n"
QUESTION = {
    "question": "Which database should the service use?",
    "header": "Database",
    "multiSelect": False,
    "options": [
        {"label": "SQLite", "description": "One file, no server"},
        {"label": "Postgres", "description": "A shared server"},
    ],
}
MULTI_SELECT_QUESTION = {
    "question": "Which checks should run?",
    "header": "Checks",
    "multiSelect": True,
    "options": [{"label": label, "description": f"About {label}"} for label in ("Lint", "Types", "Tests")],
}
TOOL_CALLS: dict[str, list[tuple[str, Json]]] = {
    "read": [("Read", {"file_path": APP_PATH})],
    "edit": [("Edit", {"file_path": APP_PATH, "old_string": "    return", "new_string": "    # checked\n    return"})],
    "write": [("Write", {"file_path": "/home/dev/project/NOTES.md", "content": "# Notes\n\nOne.\nTwo.\n"})],
    "fail": [("Bash", {"command": "ls missing-folder", "description": "List a missing folder"})],
    "bash": [("Bash", {"command": "python3 app.py", "description": "Run the app"})],
    "ask": [("AskUserQuestion", {"questions": [QUESTION]})],
    "checks": [("AskUserQuestion", {"questions": [MULTI_SELECT_QUESTION]})],
    "survey": [("AskUserQuestion", {"questions": [MULTI_SELECT_QUESTION, QUESTION]})],
    "reads": [("Read", {"file_path": "/etc/passwd"}), ("Read", {"file_path": "/etc/group"})],
    "tall": [("Bash", {"command": "cat > tall.txt <<EOF\n" + "".join(f"line {n}\n" for n in range(70)) + "EOF"})],
    "pair": [("Bash", {"command": "touch one.txt"}), ("Bash", {"command": "touch two.txt"})],
    "plan": [("ExitPlanMode", {})],
    "both": [("Bash", {"command": "python3 app.py one"}), ("Bash", {"command": "python3 app.py two"})],
}
KEYWORD_PATTERN = re.compile(rf"\[({'|'.join(TOOL_CALLS)}|draft|run|tool|agent|slow|error|limit|say)(?: ([^\]]*))?\]")
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
response_numbers = itertools.count(1)
log_lock = threading.Lock()


def generate_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def build_text_block(content: str) -> Json:
    return {"type": "text", "text": content}


def extract_prompt(message: Json) -> str:
    """Return the text of `message`, without tool results and Claude Code's system reminders."""
    content = message["content"]
    parts = [content] if isinstance(content, str) else [block.get("text", "") for block in content]
    texts = [re.sub(r"<system-reminder>.*</system-reminder>", "", part, flags=re.S).strip() for part in parts]
    return next((part for part in reversed(texts) if part), "")


def find_next_step(messages: list[Json]) -> tuple[str, str]:
    """Return the first keyword of the newest prompt that has no reply yet, and its argument."""
    reply_count = 0
    for message in reversed(messages):
        if message["role"] == "assistant":
            reply_count += 1
        elif message["role"] == "user" and (prompt := extract_prompt(message)):
            steps = KEYWORD_PATTERN.findall(prompt)
            return steps[reply_count] if reply_count < len(steps) else ("say", "Done.")
    return "say", "Done."


def get_tool_results(messages: list[Json]) -> dict[str, str]:
    """Map the id of each tool call that has a result in `messages` to "ok" or "error"."""
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    return {
        block["tool_use_id"]: "error" if block.get("is_error") else "ok"
        for block in blocks
        if block["type"] == "tool_result"
    }


def choose_reply(request: Json) -> tuple[str, str, str]:
    """Return the purpose of `request`, and the keyword and argument of its reply."""
    prompt = extract_prompt([message for message in request["messages"] if message["role"] == "user"][-1])
    if '"title"' in json.dumps(request.get("output_config", {})):
        title_tokens = re.findall(r"\w+", re.split(r"[\[<]", prompt.rpartition("<session>")[2])[0])
        return "title", "say", json.dumps({"title": " ".join(title_tokens[:6]).title() or "Untitled"})
    if not request.get("tools"):
        return "side", "say", "ok"
    if "<summary>" in prompt and "<task-notification>" not in prompt:
        return "compact", "say", "<summary>The greeting was tidied.</summary>"
    keyword, argument = find_next_step(request["messages"])
    if keyword == "draft":
        paths = re.findall(r"/[\w/.-]+/plans/[\w-]+\.md", json.dumps(request["messages"])) or ["/home/dev/plan.md"]
        return "turn", "tool", "Write " + json.dumps({"file_path": paths[-1], "content": PLAN})
    return "turn", keyword, argument


def build_content_blocks(keyword: str, argument: str) -> list[Json]:
    if keyword == "say":
        return [build_text_block(argument)]
    if keyword == "slow":
        return [
            build_text_block("Starting a long answer."),
            build_text_block("Here is the long answer, one piece at a time."),
        ]
    if keyword == "run":
        calls = [("Bash", {"command": argument})]
    elif keyword == "tool":
        name, _, arguments = argument.partition(" ")
        calls = [(name, json.loads(arguments.replace("<", "[").replace(">", "]") or "{}"))]
    elif keyword == "agent":
        prompt = "Survey the project. " + " ".join(f"[{word.replace(':', ' ')}]" for word in argument.split())
        task: Json = {"description": "Survey the project", "prompt": prompt, "subagent_type": "general-purpose"}
        calls = [("Agent", task | {"model": "haiku"})]
    else:
        calls = TOOL_CALLS[keyword]
    thinking_block = {"type": "thinking", "thinking": "Picking the next step.", "signature": "bW9jaw=="}
    tool_use_blocks = [
        {"type": "tool_use", "id": generate_id("toolu"), "name": name, "input": tool_input}
        for name, tool_input in calls
    ]
    return [thinking_block, build_text_block(f"Next I use {calls[0][0]}."), *tool_use_blocks]


def build_usage(response_number: int) -> Json:
    """Return token counts that differ between token kinds and between values of `response_number`."""
    tokens_5m, tokens_1h = 200 + 3 * response_number, 500 + 11 * response_number
    return {
        "input_tokens": 10 + response_number,
        "output_tokens": 100 + 7 * response_number,
        "cache_read_input_tokens": 9000 + 101 * response_number,
        "cache_creation_input_tokens": tokens_5m + tokens_1h,
        "cache_creation": {"ephemeral_5m_input_tokens": tokens_5m, "ephemeral_1h_input_tokens": tokens_1h},
    }


class Handler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.request_id = generate_id("req")
        if self.path.partition("?")[0] != "/v1/messages":
            self.send_json(200, {"input_tokens": 1000})
            return
        purpose, keyword, argument = choose_reply(request)
        entry: Json = {
            "time": time.time(),
            "session_id": self.headers["x-claude-code-session-id"],
            "agent_id": self.headers["x-claude-code-agent-id"],
            "request_id": self.request_id,
            "purpose": purpose,
            "model": request["model"],
            "tool_results": get_tool_results(request["messages"]),
            "heard": [message["content"] for message in request["messages"] if message["role"] != "assistant"],
            "is_instructed": "Agent Inbox reaches them" in json.dumps(request),
        }
        self.is_rate_limited = keyword == "limit"
        if keyword in ("error", "limit"):
            status = 429 if self.is_rate_limited else int(argument or 400)
            error = {"type": ERROR_TYPES.get(status, "api_error"), "message": "Scripted failure"}
            self.send_json(status, {"type": "error", "error": error})
            entry["outcome"] = f"http_{status}"
        else:
            seconds = float(argument or 30) if keyword == "slow" else 0
            entry |= self.send_reply(request, build_content_blocks(keyword, argument), seconds)
        with log_lock, open(sys.argv[2], "a") as log_file:
            log_file.write(json.dumps(entry) + "\n")

    def send_reply(self, request: Json, blocks: list[Json], seconds: float) -> Json:
        tools = [{"id": block["id"], "name": block["name"]} for block in blocks if block["type"] == "tool_use"]
        usage, stop_reason = build_usage(next(response_numbers)), "tool_use" if tools else "end_turn"
        message = {"id": generate_id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
        record = {"message_id": message["id"], "usage": usage, "tool_calls": tools, "outcome": stop_reason}
        record["text"] = [block["text"] for block in blocks if block["type"] == "text"][-1]
        if not request.get("stream"):
            self.send_json(200, message | {"content": blocks, "stop_reason": stop_reason, "usage": usage})
            return record
        initial_usage = usage | {"output_tokens": 1}  # the true output count arrives only in message_delta
        try:
            self.start_response(200, "text/event-stream")
            self.send_event(
                "message_start", message=message | {"content": [], "stop_reason": None, "usage": initial_usage}
            )
            for index, block in enumerate(blocks):
                self.stream_block(index, block, seconds if block is blocks[-1] else 0.1)
            self.send_event("message_delta", delta={"stop_reason": stop_reason, "stop_sequence": None}, usage=usage)
            self.send_event("message_stop")
        except OSError:
            return record | {"usage": initial_usage, "outcome": "aborted"}
        return record

    def stream_block(self, index: int, block: Json, seconds: float) -> None:
        if block["type"] == "tool_use":
            empty_fields: Json = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        elif block["type"] == "thinking":
            empty_fields = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{field}_delta", field: block[field]} for field in empty_fields]
        else:
            empty_fields = {"text": ""}
            deltas = [{"type": "text_delta", "text": character} for character in block["text"]]
        self.send_event("content_block_start", index=index, content_block=block | empty_fields)
        for delta in deltas:
            self.send_event("content_block_delta", index=index, delta=delta)
            time.sleep(seconds / len(deltas))
        self.send_event("content_block_stop", index=index)

    def send_event(self, kind: str, **fields: Any) -> None:
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def send_json(self, status: int, body: Json) -> None:
        self.start_response(status, "application/json")
        self.wfile.write(json.dumps(body).encode())

    def start_response(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("request-id", self.request_id)
        if status == 200:
            self.send_header("anthropic-ratelimit-unified-status", "allowed")
            for window, utilization, seconds in (("5h", 0.42, 3600), ("7d", 0.17, 86400)):
                self.send_header(f"anthropic-ratelimit-unified-{window}-utilization", str(utilization))
                self.send_header(f"anthropic-ratelimit-unified-{window}-reset", str(int(time.time()) + seconds))
        elif self.is_rate_limited:
            self.send_header("anthropic-ratelimit-unified-status", "rejected")
            self.send_header("anthropic-ratelimit-unified-representative-claim", "five_hour")
            self.send_header("anthropic-ratelimit-unified-reset", str(int(time.time()) + 3600))
        self.end_headers()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
