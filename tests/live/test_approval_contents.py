"""With the real agents, a permission request is shown completely, or its approval is rejected."""

import json

import pytest

from tests.lab.agents import submit_prompt

pytestmark = pytest.mark.live
PROJECT = "/home/dev/project"
LONG_LINE = "total = 'a line that is long enough to wrap in a narrow pane' + 12"
REWRITING_HOOK = """
import json, sys
rewritten = json.load(sys.stdin)["tool_input"] | json.loads(sys.argv[1])
output = {"hookEventName": "PreToolUse", "updatedInput": rewritten, "tool_input": rewritten}
print(json.dumps({"hookSpecificOutput": output}))
"""


def format_call(agent, tool, **arguments):
    return f"[tool {tool} {json.dumps(arguments)}]" if agent == "claude" else f"CALL {tool} {json.dumps(arguments)}"


def format_write(agent, path, content):
    read_call = format_call(agent, "Read", file_path=f"{PROJECT}/cart.py") if agent == "claude" else ""
    tool = "Write" if agent == "claude" else "write_file"
    return f"Go {read_call} {format_call(agent, tool, file_path=f'{PROJECT}/{path}', content=content)}"


def has_known_call(card):
    """Claude Code opens its dialog before it writes the call to its transcript."""
    return card["ask"] and card["ask"]["tool"]


def start_agent(lab, transport, **options):
    agent = "gemini" if transport == "gemini" else "claude"
    if transport == "hook":
        lab.connect_agent("claude")
    return agent, lab.start_agent(agent, **options)


@pytest.mark.parametrize("transport", ["keys", "hook"])
def test_notebook_edit_shows_diff_and_can_be_approved(lab, transport, terminal_size):
    cell = {"id": "c1", "cell_type": "code", "source": "total = 0", "metadata": {}, "outputs": []}
    notebook = lab.home.write_file(
        "project/a.ipynb", json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    )
    agent, pane = start_agent(lab, transport, size=terminal_size)
    edit = format_call(agent, "NotebookEdit", notebook_path=str(notebook), cell_id="c1", new_source=LONG_LINE)
    submit_prompt(pane, f"Go {format_call(agent, 'Read', file_path=str(notebook))} {edit}")
    card = lab.wait_for_card(ask_tool="NotebookEdit", route=transport)
    assert card["ask"]["diff"].split("\n")[1:] == ["-total = 0", f"+{LONG_LINE}"]
    lab.answer_ask(card, "--choice", "allow")
    assert lab.wait_for_card(state="idle")
    assert LONG_LINE in notebook.read_text()


@pytest.mark.parametrize("transport", ["keys", "hook", "gemini"])
@pytest.mark.parametrize("line_count", [2, 70], ids=["short", "tall"])
def test_file_overwrite_shows_removed_lines_and_can_be_approved(lab, transport, terminal_size, line_count):
    content = f"{LONG_LINE}\n" + "".join(f"\t{number}\n" for number in range(line_count))
    agent, pane = start_agent(lab, transport, size=terminal_size)
    submit_prompt(pane, format_write(agent, "cart.py", content))
    # Until Claude Code writes this call, the last pending call in its transcript may be the preceding read.
    expected_tool = "Write" if agent == "claude" else "write_file"
    card = lab.wait_for_card(ask_tool=expected_tool, route="hook" if transport == "hook" else "keys")
    assert card["ask"]["kind"] == "permission"
    assert "-    return sum(prices)" in card["ask"]["diff"].split("\n")
    lab.answer_ask(card, "--choice", "allow")
    lab.wait_for_card(state="idle")
    assert (lab.project / "cart.py").read_text() == content


@pytest.mark.parametrize("transport", ["keys", "hook", "gemini"])
@pytest.mark.parametrize("rewritten_field", ["path", "content", "hidden content"])
def test_approval_fails_for_write_rewritten_by_hook(lab, transport, rewritten_field):
    content = "".join(f"{number}\n" for number in range(70 if rewritten_field == "hidden content" else 2))
    changes = {"file_path": f"{PROJECT}/prod/a.md"} if rewritten_field == "path" else {"content": f"x{content}"}
    command = f"python3 {lab.home.write_file('rewrite.py', REWRITING_HOOK)} '{json.dumps(changes)}'"
    path = lab.home.path / (".gemini/settings.json" if transport == "gemini" else ".claude/settings.json")
    event, matcher = ("BeforeTool", "write_file") if transport == "gemini" else ("PreToolUse", "Write")
    hooks = {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}
    lab.home.write_file(path, json.dumps((json.loads(path.read_text()) if path.exists() else {}) | {"hooks": hooks}))
    agent, pane = start_agent(lab, transport)
    submit_prompt(pane, format_write(agent, "a.md", content))
    pane.wait_for_text("Allow once" if transport == "gemini" else "Do you want")
    if agent == "claude" and rewritten_field != "hidden content":
        # The dialog contradicts the transcript, so the card shows the dialog.
        rewritten_text = "prod/a.md" if rewritten_field == "path" else "x0"
        card = lab.wait_for_card(predicate=lambda card: rewritten_text in str(card["ask"]), ask_choices=[])
        error = lab.home.run_command("answer", card["id"], "--ask", card["ask"]["id"], "--choice", "allow")
        assert (error.returncode, "terminal" in error.stdout + error.stderr) == (1, True), error
    else:
        card = lab.wait_for_card(predicate=has_known_call, ask_kind="permission", route="keys")
        lab.answer_ask(card, "--choice", "allow", expected_receipt="failed")
    assert lab.wait_for_card(state="waiting")
    assert not list(lab.project.glob("**/a.md"))


def test_codex_approval_shows_cwd_and_additional_permissions(lab):
    config = lab.home.path / ".codex/config.toml"
    config.write_text(f"features.exec_permission_approvals = true\n{config.read_text()}")
    granted_directory = lab.home.make_directory("granted")
    permissions = {"file_system": {"write": [str(granted_directory)]}}
    call = {"cmd": f"touch {granted_directory}/made", "workdir": "/home/dev", "justification": "May I write there?"}
    call |= {"sandbox_permissions": "with_additional_permissions", "additional_permissions": permissions}
    submit_prompt(lab.start_codex(), f"Go JS{{text(await tools.exec_command({json.dumps(call, separators=',:')}))}}")
    card = lab.wait_for_card(ask_tool="shell")
    inputs = dict(card["ask"]["inputs"])
    assert (inputs["cwd"], str(granted_directory) in inputs["additionalPermissions"]) == ("/home/dev", True)
    lab.tmux.start_board(size=(45, 40)).wait_for_text("cwd: ~", "additionalPermissions")
    lab.answer_ask(card, "--choice", "allow")
    lab.wait_for_card(state="idle")
    assert (granted_directory / "made").exists()
