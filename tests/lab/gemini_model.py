"""A scripted fake of the Gemini API, on loopback.

    python3 gemini_model.py PORT REQUEST_LOG

The last keyword of SCRIPTS in the newest prompt selects a list of steps. Each tool result advances one step, and a
final text follows the last. `CALL NAME JSON` calls any tool. SLOW delays the reply by 8 seconds. Every reply is
appended to REQUEST_LOG as one JSON line, so the expected token counts do not depend on what the CLI saves.
"""

import json
import re
import time
from typing import Any

from model_server import Json, ModelHandler


def build_call(name: str, **args: Any) -> Json:
    return {"name": name, "args": args}


def build_shell_call(command: str) -> Json:
    return build_call("run_shell_command", command=command, description="Run a project command")


def build_replace_call(old: str, new: str) -> Json:
    return build_call("replace", file_path="app.py", instruction="Reword", old_string=old, new_string=new)


QUESTION: Json = {
    "question": "Which database should the service use?",
    "header": "Database",
    "type": "choice",
    "options": [
        {"label": "SQLite", "description": "One file"},
        {"label": "Postgres", "description": "A server"},
    ],
}

MULTI_SELECT_QUESTION: Json = {
    "question": "Which checks should run?",
    "header": "Checks",
    "type": "choice",
    "multiSelect": True,
    "options": [{"label": label, "description": f"About {label}"} for label in ("Lint", "Types", "Tests")],
}
TEXT_QUESTION: Json = {"question": "What is the service called?", "header": "Name", "type": "text"}
YES_NO_QUESTION: Json = {"question": "Is it public?", "header": "Public", "type": "yesno"}
# keyword -> steps; a step is the tool calls of one response
SCRIPTS: dict[str, list[list[Json]]] = {
    "READ": [[build_call("read_file", file_path="app.py")]],
    "MISSING": [[build_call("read_file", file_path="nowhere.py")]],
    "SHELL": [[build_shell_call("touch built.txt")]],
    "PAIR": [[build_shell_call("touch one.txt"), build_shell_call("touch two.txt")]],
    "FAIL": [[build_shell_call("python3 -c 'raise SystemExit(3)'")]],
    "SLEEP": [[build_shell_call("sleep 8")]],
    "ENV": [[build_shell_call("env > env.txt")]],
    "WRITE": [[build_call("write_file", file_path="notes.md", content="# Notes\n\nOne.\nTwo.\n")]],
    "EDIT": [[build_call("read_file", file_path="app.py")], [build_replace_call("hello", "hello, world")]],
    "ASK": [[build_call("ask_user", questions=[QUESTION])]],
    "CHECKS": [[build_call("ask_user", questions=[MULTI_SELECT_QUESTION])]],
    "SURVEY": [[build_call("ask_user", questions=[MULTI_SELECT_QUESTION, QUESTION, TEXT_QUESTION, YES_NO_QUESTION])]],
    "TALL": [
        [
            build_shell_call(
                "cat > tall.txt <<EOF\n" + "".join(f"line {reply_number}\n" for reply_number in range(70)) + "EOF"
            )
        ]
    ],
    "DELEGATE": [[build_call("invoke_agent", agent_name="generalist", prompt="READ the app.")]],
}
CALL_PATTERN = re.compile(r"CALL (\S+) (\{.*?\})(?=\s|$)")
KEYWORD_PATTERN = re.compile(r"\b(" + "|".join(SCRIPTS) + r")\b")
# One answer for every JSON-mode helper request (model router, next speaker, loop check).
UTILITY_RESPONSE: Json = {
    "reasoning": "scripted",
    "model_choice": "flash",
    "complexity_reasoning": "scripted",
    "complexity_score": 10,
    "next_speaker": "user",
}


def find_newest_prompt(contents: list[Json]) -> tuple[str, int]:
    """Return the newest prompt and how many tool rounds have followed it."""
    round_count = 0
    for turn in reversed(contents):
        parts = turn.get("parts", [])
        if turn.get("role") != "user":
            continue
        texts = [part["text"] for part in parts if "text" in part and not part["text"].startswith("<hook_context>")]
        if any("functionResponse" in part for part in parts) and not texts:
            round_count += 1
        elif texts:
            return texts[-1], round_count
    return "", round_count


def build_usage(reply_number: int, has_thoughts: bool) -> dict[str, int]:
    """Return token counts that differ for each `reply_number`. `input` includes `cached`; `thoughts` is separate."""
    tokens = {"input": 1000 + 100 * reply_number, "cached": 50 * reply_number, "output": 20 + reply_number}
    tokens |= {"thoughts": 7 * reply_number if has_thoughts else 0, "tool": 0}
    return tokens | {"total": tokens["input"] + tokens["output"] + tokens["thoughts"]}


def build_log_entry(reply_number: int, model: str, body: Json, is_streamed: bool) -> Json:
    """Build the log entry that describes the reply to `body`."""
    prompt, round_count = find_newest_prompt(body.get("contents", []))
    tools = {
        declaration["name"] for tool in body.get("tools", []) for declaration in tool.get("functionDeclarations", [])
    }
    kind = "utility" if not is_streamed else "subagent" if "complete_task" in tools else "main"
    text, calls = f"Reply {reply_number}: done.", []
    if kind == "utility":
        expects_json = body.get("generationConfig", {}).get("responseMimeType") == "application/json"
        text = json.dumps(UTILITY_RESPONSE) if expects_json else f"Summary {reply_number} of the work so far."
        prompt = ""
    else:
        keywords = KEYWORD_PATTERN.findall(prompt)
        steps = SCRIPTS[keywords[-1]] if keywords else []
        steps = [
            [build_call(name, **json.loads(arguments))] for name, arguments in CALL_PATTERN.findall(prompt)
        ] or steps
        if round_count < len(steps):
            text, calls = "", steps[round_count]
        elif kind == "subagent":
            text, calls = "", [build_call("complete_task", result={"response": "The app prints a word."})]
    return {
        "n": reply_number,
        "kind": kind,
        "model": model,
        "prompt": prompt[-200:],
        "heard": [turn["parts"] for turn in body.get("contents", []) if turn.get("role") == "user"],
        "is_instructed": "Agent Inbox reaches them" in json.dumps(body),
        "text": text,
        "tool_calls": calls,
        "tokens": build_usage(reply_number, has_thoughts=is_streamed),
    }


def build_chunks(entry: Json) -> list[Json]:
    """Return the response chunks for the log entry `entry`. The last chunk contains the usage."""
    tokens = entry["tokens"]
    parts = [{"functionCall": tool_call} for tool_call in entry["tool_calls"]] or [{"text": entry["text"]}]
    thought = {"text": f"**Planning step {entry['n']}**\nChoosing what to do.", "thought": True}
    last_chunk = {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "modelVersion": entry["model"],
        "responseId": f"response-{entry['n']}",
        "usageMetadata": {
            "promptTokenCount": tokens["input"],
            "cachedContentTokenCount": tokens["cached"],
            "candidatesTokenCount": tokens["output"],
            "thoughtsTokenCount": tokens["thoughts"],
            "totalTokenCount": tokens["total"],
        },
    }
    return [{"candidates": [{"content": {"role": "model", "parts": [thought]}}]}, last_chunk]


class Handler(ModelHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model, _, method = self.path.split("?")[0].rpartition("/")[2].partition(":")
        if method == "countTokens":
            return self.send_text(200, "application/json", '{"totalTokens": 100}')
        is_streamed = method == "streamGenerateContent"
        prompt, _ = find_newest_prompt(body.get("contents", []))
        if is_streamed and "REFUSE" in prompt:
            error = {"code": 400, "message": "Scripted refusal", "status": "INVALID_ARGUMENT"}
            return self.send_text(400, "application/json", json.dumps({"error": error}))
        if is_streamed and "SLOW" in prompt:
            time.sleep(8)
        entry = self.log_reply(lambda number: build_log_entry(number, model, body, is_streamed))
        if is_streamed:
            events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in build_chunks(entry))
            return self.send_text(200, "text/event-stream", events)
        return self.send_text(200, "application/json", json.dumps(build_chunks(entry)[-1]))


if __name__ == "__main__":
    Handler.run_server()
