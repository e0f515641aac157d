"""A home in which every optional object of the JSON output, the protocol and the databases occurs."""

import json
import time
from contextlib import ExitStack, closing
from itertools import dropwhile
from pathlib import Path

from tests.contracts.json_lines import JsonLinesProcess, StreamClient
from tests.support.fake_agents import FakeAgents
from tests.support.home import DATA_DIRECTORY
from tests.support.inbox import execute_sql, reset_rate_limits
from tests.support.terminal import TmuxServer
from tests.support.transcripts import ClaudeTranscript, CodexTranscript, PiTranscript, Transcript, format_timestamp
from tests.support.waiting import wait_until

# Transcripts of tests/data, each with a line count at which its reader holds state that the others lack.
TRUNCATED_TRANSCRIPTS = {
    "recordings/claude/question/**/adc2c159*.jsonl": 32,
    "recordings/claude/waiting-permission/**/b1ee9e25*.jsonl": 27,
    "recordings/claude/error-compaction/**/calls.jsonl.record": None,
    "regressions/claude-result-before-call/**/284a7685*.jsonl": 2,
    "regressions/claude-command-in-transcript/**/e36ab898*.jsonl": 1,
    "regressions/claude-null-stop-reason/**/914ef3c1*.jsonl": 2,
    "regressions/claude-inline-subagent-edit/**/5ad17eba*.jsonl": 4,
    "regressions/claude-us-inference-price/**/8d4bfc9e*.jsonl": 2,
    "cases/claude-damaged-lines/**/c35e79fc*.jsonl": 5,
    "cases/claude-cache-ttl-fast/**/87cf49c9*.jsonl": 13,
    "recordings/codex/subagents/**/*01a2e208-3a7f*.jsonl": 45,
    "recordings/codex/tools/**/*01a2e20b-189c*.jsonl": 28,
    "recordings/codex/tools/**/session_index.jsonl": 1,
    "recordings/codex/waiting/**/*01a2e207-e876*.jsonl": 18,
    "regressions/codex-quota-other-limit/**/*9c9d7b52*.jsonl": 8,
    "regressions/codex-patch-after-plan/**/*aee019aa*.jsonl": 14,
    "regressions/codex-unlinked-guardian/**/*3aa01c33*.jsonl": 1,
    "regressions/codex-deleted-worktrees/**/*041a2e57*.jsonl": 1,
    "cases/codex-price-tiers/**/*01a1ee19-5500*.jsonl": 18,
    "recordings/gemini/resume-switch/**/*a1ba6e1b.jsonl": 33,
    "recordings/gemini/tools/**/*6953cd71.jsonl": 30,
    "recordings/gemini/tools/**/aa2c8e0b*.jsonl": 10,
    "recordings/gemini/tools/**/.project_root": 1,
    "recordings/gemini/legacy-json/**/*ee89ffb5.json": None,
    "recordings/pi/tools/**/*01a2e206-d5c2*.jsonl": 21,
    "cases/pi-fork-branches/**/*01a0193f-b280*.jsonl": 5,
}
SETTINGS = """
alerts.command = "true"
attention.hourly_rate = 90
tests.commands = ["./verify"]
prices.claude-sonnet-5 = { input = 2, cached = 0.2, output = 10, write = 2.5 }
"""
FEED_RUN = {
    "id": "canary",
    "status": "running",
    "summary": "Rolling out",
    "stage": "Canary",
    "tests": "running",
    "testSummary": "41 of 60",
    "actionLabel": "Approve",
    "tags": ["release"],
    "failed": True,
    "progress": 40,
    "sessionUrl": "https://example.com/run/1",
    "elapsedMinutes": 30,
    "attentionMinutes": 2,
    "savedMinutes": 45,
    "inputTokens": 1200,
    "outputTokens": 300,
    "toolCalls": 7,
    "history": [0, 5],
    "nativeSessionId": "absent",
    "cost": 1.25,
    "inputCost": 0.5,
    "outputCost": 0.5,
    "toolCost": 0.25,
    "files": [{"path": "src/app.py", "additions": 3, "deletions": 1}],
    "trace": [{"stage": "Build", "minutes": 4, "message": "Built"}],
}
QUESTION = {"question": "Which checks?", "multiSelect": True, "options": [{"label": "Lint", "description": "Fast"}]}
# No single agent produces all of these fields, but a host stores any answer that a client sends.
FULL_ANSWER = {
    "ask": {
        "id": "limit",
        "kind": "failure",
        "text": "Limit",
        "choices": ["continue"],
        "tool": "Bash",
        "note": "Note",
        "usage_limit": True,
        "resets_at": 4102444800,
        "rule": "Bash(make)",
        "blocks": False,
        "diff_hash": "0a",
        "inputs": [["timeout", "5"]],
        "questions": [{"text": "Token?", "options": [{"label": "None"}], "id": "q1", "is_secret": True}],
    },
    "choice": "continue",
    "text": "Continue",
    "not_before": 4102444830,
}


def list_truncated_transcripts():
    """Yield each transcript's path relative to a home, its truncated content and its complete content."""
    for pattern, line_count in TRUNCATED_TRANSCRIPTS.items():
        [source] = DATA_DIRECTORY.glob(pattern)
        path = Path(*dropwhile(lambda part: not part.startswith("."), source.relative_to(DATA_DIRECTORY).parts))
        content = source.read_bytes()
        yield path, b"".join(content.splitlines(keepends=True)[:line_count]), content


def set_midday_time_zone(home):
    """Choose a zone in which it is about 12:00, so that no test runs across midnight."""
    home.environment["TZ"] = f"Etc/GMT{time.gmtime().tm_hour - 12:+}"


def create_session(home, name):
    return ClaudeTranscript(home, session_id=name).add_prompt(f"Session {name}", gitBranch="main", version="2.1.0")


def write_finished_session(home):
    """Write the session `finished`, with a plan, to-dos, an edit, test runs and a sub-agent."""
    session = create_session(home, "finished")
    session.add_call("ExitPlanMode", {"plan": "# Plan"}, "plan").add_result("plan")
    session.add_call("TodoWrite", {"todos": [{"content": "Fix the cart", "status": "completed"}]}, "todo").add_result(
        "todo"
    )
    session.add_edit("cart.py").add_shell_command("pytest", "1 failed in 0.1s", exit_code=1).add_shell_command(
        "./verify", "ok"
    )
    session.add_shell_command("cd tests && pytest | head -5; echo done > out.txt; make", "1 passed in 0.1s")
    session.add_shell_command("pytest; python report.py", "1 passed in 0.1s")
    session.add_shell_command("pytest > test.log", "").add_shell_command("pytest", "", backgroundTaskId="task-1")
    session.add_call("TaskOutput", {"task_id": "task-1"}, "poll")
    task = {"task_id": "task-1", "status": "completed", "exitCode": 0, "output": "1 passed in 0.1s"}
    session.add_result("poll", "1 passed in 0.1s", toolUseResult={"task": task}).add_reply("The cart is fixed.")
    sub_agent = ClaudeTranscript(home, session_id="finished")
    Transcript.__init__(sub_agent, session.path.with_suffix("") / "subagents/agent-a1.jsonl")
    sub_agent.add_prompt("Explore", agentId="a1", isSidechain=True).add_reply(agentId="a1", isSidechain=True)
    return session


def create_repository(home):
    home.write_file("shop/cart.py", "a\n")
    for arguments in ("init", "-b", "main"), ("add", "cart.py"), ("commit", "-m", "Add the cart"):
        home.run_git("shop", *arguments)
    home.write_file("shop/cart.py", "b\n")


class Scenario(ExitStack):
    """`has_approve_option` is False for the format-2 release, whose `ask` lacks `--approve`."""

    def __init__(self, home, *, has_approve_option=True):
        super().__init__()
        self.home = home
        self.post_outputs, self.answer_outputs = [], []
        self._has_approve_option = has_approve_option

    def populate_home(self):
        home = self.home
        set_midday_time_zone(home)
        home.write_settings(SETTINGS)
        create_repository(home)
        home.run_text("search", "--enable")
        self.agents = self.enter_context(closing(FakeAgents(home)))
        self.tmux = self.enter_context(closing(TmuxServer(home)))
        self._write_ended_sessions()
        self._start_live_sessions()
        self._post_items()
        self._answer_asks()
        self._mark_cards()
        self._record_alerts()
        home.run_text("search", "cart")

    def _write_ended_sessions(self):
        home = self.home
        for path, truncated, _ in list_truncated_transcripts():
            home.write_file(path, truncated)
        write_finished_session(home)
        for name in "snoozed", "archived", "renamed", "dismissed", "unread", "held", "forgotten":
            create_session(home, name).add_reply()
        create_session(home, "unpriced").add_reply(model="house-model")
        create_session(home, "stopped").add_call("Bash", {"command": "make"})
        warm_up = ClaudeTranscript(home, session_id="finished")
        warm_up.path = warm_up.path.with_name("agent-a2.jsonl")
        warm_up.add_reply(agentId="a2", isSidechain=True)
        unordered = create_session(home, "unordered").add_record("future-record")
        unordered.add_result("early-failure", is_error=True)
        unordered.add_result("early-write", "The file cart.py has been updated successfully.")
        deleter = CodexTranscript(home).add_prompt("Delete the file").add_usage()
        deleter.add_call("apply_patch", {"input": "*** Begin Patch\n*** Delete File: old.py\n*** End Patch"})
        planner = CodexTranscript(home).add_prompt("Plan the release").add_usage()
        planner.add_record("turn_context", turn_id=planner.turn_id, model=planner.model, approval_policy="never")
        planner.add_event("item_completed", item={"type": "Plan", "text": "# Plan"})
        PiTranscript(home, "game").add_prompt().add_reply(
            model="house-model", usage={"input": 9, "output": 9, "cost": {"total": 0.5}}
        )
        run = FEED_RUN | {"startedAt": format_timestamp(), "updatedAt": format_timestamp()}
        home.write_feed("shop", run, {"id": "deploy", "summary": "Ship?"}, {"id": "rollback"})
        quota = {"session_id": "s", "rate_limits": {"five_hour": {"used_percentage": 41, "resets_at": 4102444800}}}
        home.run_text("hook", "claude-status", home.data_directory, home.path / ".claude", stdin_text=json.dumps(quota))

    def _start_live_sessions(self):
        home, agents = self.home, self.agents
        edit = {"file_path": str(home.path / "shop/cart.py"), "old_string": "b", "new_string": "c"}
        calls = {
            "permission": ("Bash", {"command": "make", "description": "Build", "dangerouslyDisableSandbox": True}),
            "edit": ("Edit", edit),
            "question": ("AskUserQuestion", {"questions": [QUESTION]}),
            "plan": ("ExitPlanMode", {"plan": "# Plan"}),
        }
        for name, (tool, tool_input) in calls.items():
            session = create_session(home, name).add_edit("cart.py").add_call(tool, tool_input, f"toolu_{name}")
            registry = agents.start_claude(
                session, "waiting", "input needed" if name == "question" else "permission prompt"
            )
            if name == "permission":
                self._start_permission_hook(session, registry.pid, tool, tool_input)
        agents.start_claude(create_session(home, "dialog").add_reply(), "waiting", "dialog open")
        agents.start_claude(create_session(home, "limit").add_api_error("Usage limit reached|4102444800"))
        agents.start_claude(create_session(home, "idle").add_reply())
        working = (
            create_session(home, "working")
            .add_shell_command("pytest", "1 passed in 0.1s")
            .add_call("Bash", {"command": "make"})
        )
        agents.start_claude_in_pane(self.tmux, working)[1].set_status("busy")

    def _start_permission_hook(self, session, pid, tool, tool_input):
        command = [self.home.command, "hook", "claude-permission"]
        hook = self.enter_context(closing(JsonLinesProcess(self.home, command, CLAUDE_PID=str(pid))))
        self.callback(hook.process.terminate)
        rule = {"type": "addRules", "rules": [{"toolName": "Bash"}], "destination": "localSettings"}
        request = {"session_id": session.session_id, "transcript_path": str(session.path), "tool_name": tool}
        hook.write_message(**request, tool_input=tool_input, permission_suggestions=[rule])
        hook.process.stdin.close()
        wait_until(lambda: execute_sql(self.home, "SELECT 1 FROM listeners WHERE call NOTNULL"))

    def _post_item(self, *arguments):
        self.post_outputs.append(output := self.home.run_json(*arguments))
        reset_rate_limits(self.home)
        return output["id"]

    def _post_items(self):
        home, post_item = self.home, self._post_item
        post_item("notify", "Backup done", "--title", "Backup", "--link", "https://example.com/1", "--dedupe-key", "a")
        self.question_id = post_item("ask", "Which region?", "--choice", "East", "--choice", "West")
        labels = ("--approve", "Approve") * self._has_approve_option
        self.approval_id = post_item("ask", "Ship it?", "--action", "make deploy", "--risk", "Downtime", *labels)
        home.run_text("inbox", "withdraw", post_item("ask", "Withdrawn?"))
        home.run_text("inbox", "dismiss", post_item("notify", "Dismissed"))
        execute_sql(home, "UPDATE items SET expires = updated WHERE id = ?", post_item("ask", "Expired?"))
        for job in "true", "false":
            home.run_command("run", "--", job)
        home.run_text("inbox", "status", "Step 1 of 3")
        home.run_text("away", "on")
        for name in "idle", "held":
            event = {"session_id": name, "tool_input": {"questions": [QUESTION | {"isSecret": name == "idle"}]}}
            home.run_text("hook", "question", "claude", stdin_text=json.dumps(event))

    def _answer_asks(self):
        [(deferred_id,)] = execute_sql(self.home, "SELECT id FROM items WHERE card = 'claude:held'")
        for arguments in (
            ("answer", self.question_id, "--choice", "East"),
            ("answer", self.question_id, "--text", "Zone b"),
            ("answer", self.approval_id, "--choice", "Approve"),
            ("answer", deferred_id, "--choice", "Lint"),
            ("answer", "deploy", "--text", "Yes"),
            ("send", "claude:idle", "Add tests"),
            ("stop", "claude:working"),
        ):
            result = self.home.run_command(*arguments, "--wait", 0, "--json")
            assert result.stdout, result.stderr
            self.answer_outputs.append(json.loads(result.stdout))
        self.post_outputs.append(self.home.run_json("inbox", "wait", self.approval_id))
        execute_sql(self.home, "INSERT INTO drafts VALUES ('claude:finished', 'Half a sentence')")
        execute_sql(self.home, "INSERT INTO preferences VALUES ('away@build', 'on'), ('filter.kind', 'question')")

    def _mark_cards(self):
        with closing(StreamClient(self.home)) as stream:
            stream.open_stream()
            cards = {card["session_id"]: card for card in stream.cards.values()}
            stream.call_method("snooze", card=cards["snoozed"], until=4102444800)
            stream.call_method("archive", card=cards["archived"])
            stream.call_method("rename", card=cards["renamed"], name="Custom name")
            stream.call_method("dismiss", card=cards["dismissed"], item=cards["dismissed"]["notice"])
            stream.call_method("read", cards=[cards["unread"], cards["renamed"]])
            stream.call_method("unread", card=cards["unread"])
            for name in "stopped", "unpriced":
                arguments = {"card_id": f"claude:{name}", "answer": FULL_ANSWER, "instead_of": None, "request": name}
                receipt = stream.call_method("send", **arguments)
            # Cancelling an answer to a secret question sets `is_redacted`.
            stream.call_method("discard", card=cards["unpriced"], receipt=receipt)
            for card in cards.values():
                stream.call_method("work", card=card)
            wait_until(lambda: execute_sql(self.home, "SELECT 1 FROM waits"))
            stream.call_method("forget", card_id="claude:forgotten")

    def _record_alerts(self):
        with closing(JsonLinesProcess(self.home, [self.home.command, "watch"])) as watch:
            try:
                watch.read_line()
                self._post_item("ask", "Which zone?")
                wait_until(lambda: execute_sql(self.home, "SELECT 1 FROM alerts"))
            finally:
                watch.process.terminate()
