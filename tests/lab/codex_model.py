"""A scripted Responses API for Codex: `codex_model.py PORT REQUEST_LOG`.

Each upper-case keyword in the newest prompt produces one model response, in order; a final message follows.

    RUN, FAIL     a shell command that exits 0, or 3      SH{command}  any shell command
    SLEEP         a shell command that takes 20 seconds   APPROVE      a command that needs approval
    PATCH         add a file and edit cart.py             BADPATCH     a patch that does not apply
    ASK           a question that does not block          PLANASK      a blocking question (Plan mode)
    SPAWN, NEST   a sub-agent, or two levels of them      FRESH        a sub-agent without parent history
    JS{source}    any code-mode script
    SLOW          the final message takes 20 seconds      ERROR        the final request gets HTTP 400
    DELEGATE      a sub-agent that needs approval         LIMIT        the final request exceeds a usage limit

Every request is appended to REQUEST_LOG as one JSON line, with the usage that was reported for it.
"""

import itertools
import json
import re
import select
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
Step = tuple[str, str]

BARE_KEYWORDS = "RUN|FAIL|SLEEP|APPROVE|PATCH|BADPATCH|ASK|PLANASK|SPAWN|NEST|FRESH|DELEGATE"
KEYWORD_PATTERN = re.compile(r"\b(SH|JS)\{(.*?)\}(?=\s|$)|\b(" + BARE_KEYWORDS + r")\b")
COMMANDS = {"RUN": "cat cart.py", "FAIL": "echo '1 test failed' >&2; exit 3", "SLEEP": "sleep 20"}
CHILD_TASKS = {
    "SPAWN": "Check the cart. RUN",
    "FRESH": "Check the tests. FAIL",
    "NEST": "Delegate the check. SPAWN",
    "DELEGATE": "Write the file. APPROVE",
}
QUESTION, OPTIONS = "Which currency should totals use?", ["Euro", "Dollar"]
request_numbers = itertools.count(1)
log_lock = threading.Lock()


def find_newest_prompt(items: list[Json]) -> tuple[str, int]:
    """Return the newest prompt from the user or a parent agent, and the number of tool calls after it."""
    call_count = 0
    for item in reversed(items):
        kind = item.get("type")
        text = " ".join(part.get("text") or part.get("encrypted_content") or "" for part in item.get("content") or [])
        if kind in ("function_call", "custom_tool_call"):
            call_count += item["name"] != "wait"
        elif (kind == "agent_message" and "NEW_TASK" in text) or (
            item.get("role") == "user" and not text.startswith(("<environment", "<turn_aborted", "<subagent"))
        ):
            return text, call_count
    return "", call_count


def parse_steps(prompt: str) -> list[Step]:
    steps: list[Step] = []
    for braced_keyword, argument, bare_keyword in KEYWORD_PATTERN.findall(prompt):
        steps.append((braced_keyword or bare_keyword, argument))
        if bare_keyword in CHILD_TASKS:
            steps.append(("WAIT", ""))
    return steps


def build_function_call(name: str, arguments: Json, namespace: str | None = None) -> Json:
    call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
    return call | {"namespace": namespace} if namespace else call


def build_script_call(source: str) -> Json:
    return {"type": "custom_tool_call", "name": "exec", "input": source}


def build_tool_call(step: Step, request_number: int, tools: set[str]) -> Json:
    """Return the call for `step`. `tools` is empty for code-mode models, which call tools from a script."""
    keyword, argument = step
    if keyword in CHILD_TASKS:
        task = {"task_name": f"check_{request_number}", "message": CHILD_TASKS[keyword]}
        return build_function_call(
            "spawn_agent", task | {"fork_turns": "none" if keyword == "FRESH" else "all"}, "collaboration"
        )
    if keyword == "WAIT":
        return build_function_call("wait_agent", {"timeout_ms": 30000}, "collaboration")
    if keyword == "ASK":
        return build_function_call("request_user_input_async", {"questions": [{"title": QUESTION, "options": OPTIONS}]})
    if keyword == "PLANASK":
        options = [{"label": option, "description": f"Use the {option}."} for option in OPTIONS]
        question = {"id": "currency", "header": "Currency", "question": QUESTION, "options": options}
        return build_function_call(
            "request_user_input", {"questions": [question]}, "message_user" if not tools else None
        )
    if keyword == "JS":
        return build_script_call(argument)
    if keyword in ("PATCH", "BADPATCH"):
        context_line = "def total(prices):" if keyword == "PATCH" else "no such line"
        patch = (
            f"*** Begin Patch\n*** Add File: note_{request_number}.md\n+one\n+two\n"
            f"*** Update File: cart.py\n@@\n+# revision {request_number}\n {context_line}\n*** End Patch\n"
        )
        if tools:
            return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
        return build_script_call(f"text(await tools.apply_patch({json.dumps(patch)}))")
    command = f"touch ~/approved_{request_number}" if keyword == "APPROVE" else COMMANDS.get(keyword, argument)
    approval_fields: Json = {"justification": "May I write outside the project?"} if keyword == "APPROVE" else {}
    if tools and "exec_command" not in tools:  # old releases
        approval_fields |= {"with_escalated_permissions": True} if approval_fields else {}
        if "shell_command" in tools:
            return build_function_call("shell_command", {"command": command} | approval_fields)
        return build_function_call("shell", {"command": ["bash", "-lc", command]} | approval_fields)
    approval_fields |= {"sandbox_permissions": "require_escalated"} if approval_fields else {}
    arguments = {"cmd": command, "yield_time_ms": 25000} | approval_fields
    if tools:
        return build_function_call("exec_command", arguments)
    return build_script_call(f"text(await tools.exec_command({json.dumps(arguments)}))")


def find_running_cell(items: list[Json]) -> str | None:
    """Return the cell id of a script that yielded before it finished. The model must wait for it."""
    match = re.search(r"Script running with cell ID (\w+)", json.dumps(items[-1].get("output", "")))
    return match[1] if match else None


def build_message(text: str) -> Json:
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "phase": "final_answer", "content": content}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        metadata = json.loads(self.headers.get("x-codex-turn-metadata", "{}"))
        request_number, uid = next(request_numbers), uuid.uuid4().hex
        prompt, completed_step_count = find_newest_prompt(body["input"])
        steps = parse_steps(prompt)
        entry: Json = {
            "response_id": f"resp_{uid}",
            "thread_id": metadata.get("thread_id") or self.headers.get("conversation_id"),
            "turn_id": metadata.get("turn_id"),
            "kind": metadata.get("request_kind", "turn"),
            "thread_source": metadata.get("thread_source"),
            "model": body["model"],
            "service_tier": body.get("service_tier"),
            "prompt": prompt[-200:],
            "heard": [
                input_item
                for input_item in body["input"]
                if input_item.get("role") in ("user", "developer") or "output" in input_item
            ],
            "is_instructed": "Agent Inbox reaches them" in json.dumps(body),
        }
        if "format" in body.get("text", {}):  # the only structured request is the one for a title
            entry |= {"kind": "title", "prompt": ""}
            item = build_message(json.dumps({"title": f"Cart task {request_number}"}))
        elif entry["kind"] != "turn":
            entry["prompt"] = ""
            item = build_message("Summary of the work so far.")
        elif cell := find_running_cell(body["input"]):
            item = build_function_call("wait", {"cell_id": cell, "yield_time_ms": 60000}) | {"call_id": f"call_{uid}"}
        elif completed_step_count < len(steps):
            tools = {tool.get("name", "") for tool in body.get("tools") or []}
            item = build_tool_call(steps[completed_step_count], request_number, tools) | {"call_id": f"call_{uid}"}
            entry["call"] = {"step": steps[completed_step_count], "name": item["name"], "call_id": item["call_id"]}
        elif "LIMIT" in prompt:
            self.append_log_entry(entry | {"outcome": "http_429"})
            self.start_response(429, "application/json", request_number)
            error = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": int(time.time()) + 9000}
            self.wfile.write(json.dumps({"error": error}).encode())
            return
        elif "ERROR" in prompt:
            self.append_log_entry(entry | {"outcome": "http_400"})
            self.start_response(400, "application/json", request_number)
            self.wfile.write(b'{"error": {"type": "invalid_request_error", "message": "Scripted failure."}}')
            return
        else:
            item = build_message(f"Done with request {request_number}.")
            entry["text"] = item["content"][0]["text"]
        self.start_response(200, "text/event-stream", request_number)
        self.send_event("response.created", response={"id": entry["response_id"]})
        if "SLOW" in prompt and "text" in entry and select.select([self.connection], [], [], 20)[0]:
            self.append_log_entry(entry | {"outcome": "cancelled", "text": None})  # a readable socket means EOF
            return
        usage = {
            "input_tokens": 10_000 + 1_000 * request_number,
            "input_tokens_details": {
                "cached_tokens": 4_000 + 500 * request_number,
                "cache_write_tokens": 200 + 10 * request_number,
            },
            "output_tokens": 100 + 7 * request_number,
            "output_tokens_details": {"reasoning_tokens": 20 + 3 * request_number},
            "total_tokens": 10_100 + 1_007 * request_number,
        }
        self.append_log_entry(entry | {"outcome": "completed", "usage": usage})
        reasoning_item = {"type": "reasoning", "id": f"rs_{uid}", "summary": [], "encrypted_content": "b3BhcXVl"}
        for output in (reasoning_item, item | {"id": f"item_{uid}"}):
            self.send_event("response.output_item.done", item=output)
        self.send_event("response.completed", response={"id": entry["response_id"], "usage": usage})

    def start_response(self, status: int, content_type: str, request_number: int) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        for window, percent, minutes in (
            ("primary", 10 + request_number / 2, 300),
            ("secondary", 40 + request_number / 10, 10_080),
        ):
            self.send_header(
                f"x-codex-{window}-used-percent", str(100 if (status, minutes) == (429, 300) else min(percent, 70))
            )
            self.send_header(f"x-codex-{window}-window-minutes", str(minutes))
            self.send_header(f"x-codex-{window}-reset-at", str(int(time.time()) + minutes * 30))
        self.end_headers()

    def send_event(self, kind: str, **fields: Json) -> None:
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def append_log_entry(self, entry: Json) -> None:
        with log_lock, open(sys.argv[2], "a", encoding="utf-8") as log_file:
            log_file.write(json.dumps({"at": time.time()} | entry) + "\n")


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
