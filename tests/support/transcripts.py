"""Builders of small transcripts in each agent's format, written one record at a time."""

import hashlib
import json
import os
import time
import unicodedata
import uuid
from datetime import UTC, datetime


def format_timestamp(timestamp=None):
    """Return `timestamp` (an ISO string, seconds since the epoch, or `None` for now) as an ISO string."""
    return (
        timestamp if isinstance(timestamp, str) else datetime.fromtimestamp(timestamp or time.time(), UTC).isoformat()
    )


class Transcript:
    def __init__(self, path):
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)

    def append(self, *records):
        with self.path.open("a") as file:
            file.write("".join(json.dumps(record) + "\n" for record in records))
        return self

    def append_truncated_record(self):
        with self.path.open("a") as file:
            file.write('{"type": "us\n')


class ClaudeTranscript(Transcript):
    display_name = "Claude"

    def __init__(self, home, project="shop", root=".claude", session_id=None):
        self.session_id = session_id or str(uuid.uuid4())
        self.id = f"claude:{self.session_id}"
        self.cwd = str(home.make_directory(project))
        super().__init__(home.path / root / "projects/-project" / f"{self.session_id}.jsonl")

    def add_record(self, kind, timestamp=None, **fields):
        common = {
            "sessionId": self.session_id,
            "uuid": str(uuid.uuid4()),
            "cwd": self.cwd,
            "timestamp": format_timestamp(timestamp),
        }
        return self.append({"type": kind, **common, **fields})

    def add_prompt(self, text="Fix the cart", timestamp=None, **fields):
        return self.add_record("user", timestamp, message={"content": text}, **{"origin": {"kind": "human"}} | fields)

    def add_reply(self, content="Done.", timestamp=None, model="claude-sonnet-5", usage=None, id=None, **fields):
        is_text = isinstance(content, str)
        message = {
            "id": id or f"msg_{uuid.uuid4().hex}",
            "model": model,
            "content": [{"type": "text", "text": content}] if is_text else content,
            "stop_reason": "end_turn" if is_text else "tool_use",
            "usage": usage or {"input_tokens": 1000, "output_tokens": 100},
        }
        return self.add_record(
            "assistant", timestamp, message=message, **{"requestId": f"req_{uuid.uuid4().hex}"} | fields
        )

    def add_turn(self, prompt="Fix the cart", reply="Done.", timestamp=None, **options):
        return self.add_prompt(prompt, timestamp).add_reply(reply, timestamp, **options)

    def add_call(self, name, arguments, id="toolu_1", timestamp=None):
        return self.add_reply([{"type": "tool_use", "id": id, "name": name, "input": arguments}], timestamp)

    def add_result(self, id="toolu_1", content="ok", timestamp=None, is_error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}
        return self.add_record("user", timestamp, message={"content": [block]}, **fields)

    def add_edit(self, name, old="a", new="b"):
        path, call_id = os.path.join(self.cwd, name), uuid.uuid4().hex
        patch = [{"oldStart": 3, "oldLines": 1, "newStart": 3, "newLines": 1, "lines": [f"-{old}", f"+{new}"]}]
        self.add_call("Edit", {"file_path": path, "old_string": old, "new_string": new}, call_id)
        return self.add_result(call_id, toolUseResult={"filePath": path, "structuredPatch": patch})

    def add_shell_command(self, command, output, exit_code=0, **fields):
        self.add_call("Bash", {"command": command}, call_id := uuid.uuid4().hex)
        if exit_code:
            return self.add_result(call_id, f"Exit code {exit_code}\n{output}", is_error=True)
        return self.add_result(call_id, output, toolUseResult={"stdout": output, **fields})

    def add_api_error(self, text="Overloaded", timestamp=None, **fields):
        return self.add_reply(text, timestamp, "<synthetic>", {"output_tokens": 0}, isApiErrorMessage=True, **fields)


class CodexTranscript(Transcript):
    display_name = "Codex"

    def __init__(self, home, project="shop", root=".codex", model="gpt-6.1-sol", timestamp=None, **meta):
        self.session_id = str(uuid.uuid4())
        self.id = f"codex:{self.session_id}"
        self.model = model
        super().__init__(home.path / root / f"sessions/2027/01/04/rollout-2027-01-04T10-00-00-{self.session_id}.jsonl")
        self.add_record(
            "session_meta",
            timestamp,
            id=self.session_id,
            cwd=str(home.make_directory(project)),
            **{"source": "cli"} | meta,
        )

    def add_record(self, kind, timestamp=None, /, **payload):
        return self.append({"timestamp": format_timestamp(timestamp), "type": kind, "payload": payload})

    def add_event(self, kind, timestamp=None, **payload):
        return self.add_record("event_msg", timestamp, type=kind, **payload)

    def add_prompt(self, text="Fix the cart", timestamp=None):
        self.turn_id = str(uuid.uuid4())
        self.add_event("task_started", timestamp, turn_id=self.turn_id)
        self.add_record("turn_context", timestamp, turn_id=self.turn_id, model=self.model)
        return self.add_event("item_completed", timestamp, item={"type": "UserMessage", "content": [{"text": text}]})

    def add_token_count(self, total, last, timestamp=None):
        """Add a cumulative usage event. `total` and `last` are `(input_tokens, output_tokens)` pairs."""
        total, last = (
            {"input_tokens": input_tokens, "output_tokens": output_tokens}
            for input_tokens, output_tokens in (total, last)
        )
        return self.add_event("token_count", timestamp, info={"total_token_usage": total, "last_token_usage": last})

    def add_usage(self, input_tokens=1000, output_tokens=100, timestamp=None):
        usage = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        return self.add_record(
            "token_usage_record", timestamp, turn_id=self.turn_id, response_id=str(uuid.uuid4()), usage=usage
        )

    def add_call(self, name, arguments, id="call_1", timestamp=None):
        return self.add_record(
            "response_item", timestamp, type="function_call", call_id=id, name=name, arguments=json.dumps(arguments)
        )

    def add_call_output(self, output, id="call_1"):
        return self.add_record("response_item", type="function_call_output", call_id=id, output=output)

    def finish_turn(self, text="Done.", timestamp=None):
        self.add_event("item_completed", timestamp, item={"type": "AgentMessage", "content": [{"text": text}]})
        return self.add_event("task_complete", timestamp, last_agent_message=text)


class PiTranscript(Transcript):
    display_name = "Pi"

    def __init__(self, home, project="shop", root=".pi/agent/sessions/--project--"):
        self.session_id = str(uuid.uuid4())
        self.id = f"pi:{self.session_id}"
        super().__init__(home.path / root / f"2027-01-04T10-00-00-000Z_{self.session_id}.jsonl")
        self.add_record("session", id=self.session_id, cwd=str(home.make_directory(project)))

    def add_record(self, kind, **fields):
        return self.append({"type": kind, "id": uuid.uuid4().hex[:8], "timestamp": format_timestamp(), **fields})

    def add_prompt(self, text="Fix the cart"):
        return self.add_record("message", message={"role": "user", "content": [{"type": "text", "text": text}]})

    def add_reply(self, text="Done.", model="claude-sonnet-5", **fields):
        message = {"role": "assistant", "content": [{"type": "text", "text": text}], "model": model}
        usage = {"input": 1000, "output": 100}
        return self.add_record("message", message=message | {"stopReason": "stop", "usage": usage} | fields)

    def add_tool_run(self, name, arguments, output="", **result_fields):
        call = {"type": "toolCall", "id": uuid.uuid4().hex, "name": name, "arguments": arguments}
        self.add_reply(content=[call], stopReason="toolUse")
        result = {"role": "toolResult", "toolCallId": call["id"], "toolName": name, "content": [{"text": output}]}
        return self.add_record("message", message=result | result_fields)


class GeminiTranscript(Transcript):
    display_name = "Gemini"

    def __init__(self, home, project="shop", root=".gemini"):
        self.session_id = str(uuid.uuid4())
        self.id = f"gemini:{self.session_id}"
        directory, marker = str(home.make_directory(project)), f"{root}/tmp/{project}/.project_root"
        if not (home.path / marker).exists():
            home.write_file(marker, directory)
        super().__init__(home.path / root / f"tmp/{project}/chats/session-2027-01-04T10-00-{self.session_id[:8]}.jsonl")
        digest = hashlib.sha256(directory.encode()).hexdigest()
        self.append(
            {"sessionId": self.session_id, "projectHash": digest, "startTime": format_timestamp(), "kind": "main"}
        )

    def add_prompt(self, text="Fix the cart"):
        return self.append({"id": str(uuid.uuid4()), "timestamp": format_timestamp(), "type": "user", "content": text})

    def add_reply(self, text="Done.", **fields):
        message = {"id": str(uuid.uuid4()), "timestamp": format_timestamp(), "type": "gemini", "content": text}
        return self.append(message | {"model": "gemini-2.5-pro", "tokens": {"input": 1000, "output": 100}} | fields)


def write_single_turn(agent, home, prompt="Fix the cart", reply="Done.", **options):
    """Write a transcript of class `agent` with one finished turn of 1,000 input and 100 output tokens."""
    transcript = agent(home, **options).add_prompt(prompt)
    return transcript.add_usage().finish_turn(reply) if agent is CodexTranscript else transcript.add_reply(reply)


TRANSCRIPT_CLASSES = (ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript)
UNSAFE_TEXT = "[red]a[/tmp/x] \x1b]52;c;aGk=\x1b\\ \x9b2J \u202eb \ud83d #(id) end"


def is_sanitized(text):
    return not any(unicodedata.category(character) in ("Cc", "Cf", "Cs") for character in text.replace("\n", ""))
