"""An approval displays everything that it grants, and keystrokes approve only a dialog for the same call."""

import json
import sys

import pytest

from agent_inbox.providers.codex.requests import build_request_ask
from tests.delivery.test_answers import PermissionRequest
from tests.support.fake_agents import ClaudeRegistryEntry
from tests.support.transcripts import ClaudeTranscript
from tests.support.waiting import wait_until

DIALOG_SCRIPT = """
import os, sys, tty
tty.setcbreak(0)
print(sys.argv[1], flush=True)
with open(sys.argv[2], "ab", buffering=0) as keys_file:
    while keys_file.write(os.read(0, 100)):
        pass
"""
RULE, DASHES = "─" * 44, "╌" * 44
CART_SOURCE = "def total(prices):\n    return sum(prices)\n"
WRITE_CALL = "Write", {"file_path": "cart.py", "content": "def total(prices):\n    return 0 + 1234\n"}
WRITE_ROWS = ("  1  def total(prices):", "  2 -    return sum(prices)", "  2 +    return 0 +", "    +1234")
CREATE_CALL = "Write", {"file_path": "docs/notes.md", "content": "- one\n- two\n"}
BASH_CALL = "Bash", {"command": "make clean\nmake all"}


def start_call(home, tool, arguments):
    home.write_file("shop/cart.py", CART_SOURCE)
    session = ClaudeTranscript(home).add_prompt()
    paths = {name: f"{session.cwd}/{value}" for name, value in arguments.items() if name.endswith("_path")}
    return session.add_call(tool, arguments | paths)


def get_ask(home, fake_agents, tool, arguments):
    fake_agents.start_claude(start_call(home, tool, arguments), "waiting", "permission prompt")
    return home.get_only_card()["ask"]


def test_ask_shows_every_tool_input(home, fake_agents, tmux):
    arguments = {"command": "make", "dangerouslyDisableSandbox": True, "run_in_background": False, "env": {"A": "b"}}
    inputs = get_ask(home, fake_agents, "Bash", arguments)["inputs"]
    assert inputs == [
        ["directory", str(home.path / "shop")],
        ["dangerouslyDisableSandbox", "true"],
        ["env", '{"A": "b"}'],
    ]
    tmux.start_board(size=(45, 30)).wait_for_text(
        "directory: ~/shop", "dangerouslyDisableSandbox: true", 'env: {"A": "b"}'
    )


@pytest.mark.parametrize(
    ("tool", "arguments", "expected_diff"),
    [
        (
            "Edit",
            {"old_string": "sum", "new_string": "max"},
            "@@ -1,2 +1,2 @@\n def total(prices):\n-    return sum(prices)\n+    return max(prices)",
        ),
        (
            "Edit",
            {"old_string": "prices", "new_string": "p", "replace_all": True},
            "@@ -1,2 +1,2 @@\n-def total(prices):\n-    return sum(prices)\n+def total(p):\n+    return sum(p)",
        ),
        ("Write", {"content": "x\x0cy\n"}, "@@ -1,2 +1 @@\n-def total(prices):\n-    return sum(prices)\n+x␌y"),
        ("Edit", {"old_string": "absent", "new_string": "b"}, "-absent\n+b"),
    ],
)
def test_edit_ask_shows_its_hunk(home, fake_agents, tool, arguments, expected_diff):
    assert get_ask(home, fake_agents, tool, {"file_path": "cart.py"} | arguments)["diff"] == expected_diff


@pytest.mark.parametrize(
    ("mode", "expected_lines"), [("replace", ["-a = 1", "+drop()"]), ("delete", ["-a = 1"]), ("insert", ["+drop()"])]
)
def test_notebook_edit_ask_shows_its_cell(home, fake_agents, mode, expected_lines):
    home.write_file("shop/a.ipynb", json.dumps({"cells": [{"id": "c1", "source": ["a = ", "1"]}]}))
    arguments = {"notebook_path": "a.ipynb", "cell_id": "c1", "new_source": "drop()", "edit_mode": mode}
    ask = get_ask(home, fake_agents, "NotebookEdit", arguments)
    assert (ask["diff"].split("\n")[1:], ask["inputs"]) == (expected_lines, [["cell_id", "c1"], ["edit_mode", mode]])


def test_credential_file_is_not_read_for_a_diff(home, fake_agents):
    home.write_file("shop/.env", "OLD=private\n")
    ask = get_ask(home, fake_agents, "Write", {"file_path": ".env", "content": "NEW=1\n"})
    assert ask["diff"] == "+NEW=1"
    assert ask["note"].startswith("Overwrites an existing file")


def test_codex_request_shows_the_requested_permissions():
    def build_ask(method, changes=(), **parameters):
        request = {"id": 1, "method": f"item/{method}/requestApproval", "params": {"itemId": "i", **parameters}}
        return build_request_ask(request, {"i": list(changes)}, None)

    command = build_ask("commandExecution", command="ls", cwd="/srv", additionalPermissions={"network": True})
    assert command.inputs == (("cwd", "/srv"), ("additionalPermissions", '{"network": true}'))
    rename = {"path": "/a", "kind": {"type": "update", "move_path": "/etc/b"}, "diff": ""}
    change = build_ask("fileChange", [rename], grantRoot="/")
    assert (change.inputs, change.diff.strip()) == ((("grantRoot", "/"),), "@@ update /a, and move it to /etc/b")
    assert build_ask("fileChange").choices == ("deny",)


def draw_dialog(header, rows, question):
    """Draw a dialog as Claude Code does. With no `header`, its top has scrolled off the screen."""
    top = [RULE, *header, DASHES] if header else []
    footer = [*([] if header else [" ↑ 4 more lines"]), " tab to amend · esc to cancel"]
    return "\n".join([*top, *rows, DASHES, f" Do you want to {question}?", " ❯ 1. Yes", "   2. No", *footer])


def send_approval(home, tmux, call, dialog):
    """Return the receipt's detail, and the keys that the dialog received."""
    session, keys_path = start_call(home, *call), home.write_file("keys", "")
    pane = tmux.start_pane(sys.executable, "-c", DIALOG_SCRIPT, dialog, keys_path)
    pane.wait_for_text("esc to cancel")
    ClaudeRegistryEntry(home, pane.pid, session).set_status("waiting", "permission prompt")
    arguments = (
        "answer",
        session.id,
        "--ask",
        home.get_only_card()["ask"]["id"],
        "--choice",
        "allow",
        "--wait",
        0,
        "--json",
    )
    receipt = json.loads(home.run_command(*arguments).stdout)
    # The marker arrives after any key that the command sent, so no key can be missed by reading too early.
    pane.type_text("$")
    wait_until(lambda: keys_path.read_text().endswith("$"))
    return receipt["detail"], keys_path.read_text().removesuffix("$")


@pytest.mark.parametrize(
    ("call", "header", "rows", "question", "expected_keys"),
    [
        (WRITE_CALL, (" Overwrite file", " cart.py"), WRITE_ROWS, "overwrite cart.py", "1"),
        (WRITE_CALL, (" Overwrite file", " prod/cart.py"), WRITE_ROWS, "overwrite cart.py", ""),
        (WRITE_CALL, (" Overwrite file", " cart.py"), (*WRITE_ROWS, "  3 +drop()"), "overwrite cart.py", ""),
        (WRITE_CALL, (" Overwrite file", " cart.py"), WRITE_ROWS[:2], "overwrite cart.py", ""),
        (CREATE_CALL, (" Create file", " │ docs/no", " │ tes.md"), ("  1 - one", "  2 - two"), "create notes.md", "1"),
        (
            CREATE_CALL,
            (" Create file", " │ prod/", " │ docs/notes.md"),
            ("  1 - one", "  2 - two"),
            "create notes.md",
            "",
        ),
        (CREATE_CALL, (), ("  2 - two",), "create notes.md", "1"),
        (CREATE_CALL, (), ("  2 - six",), "create notes.md", ""),
    ],
)
def test_keys_are_sent_only_to_a_dialog_with_the_same_path_and_content(
    home, tmux, call, header, rows, question, expected_keys
):
    detail, received_keys = send_approval(home, tmux, call, draw_dialog(header, rows, question))
    assert (received_keys, "Use the agent's terminal" in detail) == (expected_keys, not expected_keys), detail


@pytest.mark.parametrize(
    ("settings_path", "matcher", "is_truncated", "expected_keys"),
    [
        (".claude/settings.json", "Edit|Bash", True, ""),
        ("shop/.claude/settings.local.json", "*", True, ""),
        (".claude/settings.json", "Edit", True, "1"),
        (".claude/settings.json", "Bash", False, "1"),
    ],
)
def test_truncated_dialog_is_not_approved_if_a_hook_could_rewrite_the_call(
    home, tmux, settings_path, matcher, is_truncated, expected_keys
):
    home.write_file(settings_path, json.dumps({"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": []}]}}))
    header, rows = ((), [" make all"]) if is_truncated else ((" Bash command",), [" make clean", " make all"])
    detail, received_keys = send_approval(home, tmux, BASH_CALL, draw_dialog(header, rows, "proceed"))
    assert (received_keys, settings_path in detail) == (expected_keys, not expected_keys)


def test_ask_id_is_rejected_after_its_file_changes(home, fake_agents):
    path = home.write_file("shop/notes.txt", "one\n")
    agent = PermissionRequest(
        home, fake_agents, "Write", {"file_path": str(path), "content": "two\n"}
    ).wait_until_ready()
    ask_id = agent.get_card()["ask"]["id"]
    assert ask_id in home.run_text("show", agent.session.id)
    path.write_text("new work\n")
    assert "has changed" in home.run_expecting_error("answer", agent.session.id, "--ask", ask_id, "--choice", "allow")
    agent.send_answer("--choice", "deny")
    assert agent.read_decision()["behavior"] == "deny"


@pytest.mark.parametrize(("link", "target", "path"), [("notes", ".bashrc", "notes"), ("up", ".", "up/.bashrc")])
def test_write_through_a_symlink_reports_the_target(home, fake_agents, link, target, path):
    real_path = home.write_file(".bashrc", "alias a=b\n")
    (home.make_directory("shop") / link).symlink_to(home.path / target)
    assert f"link to {real_path}." in get_ask(home, fake_agents, "Write", {"file_path": path, "content": "x"})["note"]
