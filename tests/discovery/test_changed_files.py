"""The files that a session changed, and their diffs, in every form in which agents record an edit."""

import json
import os

import pytest

from tests.support.transcripts import (
    ClaudeTranscript,
    CodexTranscript,
    GeminiTranscript,
    PiTranscript,
    format_timestamp,
)

PATCH = "*** Begin Patch\n*** Update File: cart.py\n@@\n-a = 1\n+a = 2\n+b = 3\n*** End Patch"
PATCH_OUTPUT = "Success. Updated the following files:\nM cart.py\n"
HUNK = {"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1, "lines": ["-a", "+b"]}


def get_changes(home, session):
    """Return line counts by relative path, after checking that each diff has those lines."""
    details = home.run_json("show", session.id)["session"]
    for file in details["diffs"]:
        line_prefixes = [line[:1] for line in file["diff"].split("\n")]
        assert (line_prefixes.count("+"), line_prefixes.count("-")) == (file["added"] or 0, file["removed"] or 0)
    return {
        os.path.relpath(file["path"], home.path / "shop"): (file["added"], file["removed"]) for file in details["files"]
    }


def test_shell_edits_without_hunks_have_unknown_line_counts(home):
    session = ClaudeTranscript(home).add_prompt()
    first_path, second_path, binary_path = (f"{session.cwd}/{name}" for name in ("a.py", "b.py", "logo.png"))
    files = [
        {"filePath": first_path, "hunks": [HUNK]},
        {"filePath": second_path, "hunks": [HUNK | {"lines": ["-x"]}], "deleted": True},
    ]
    session.add_shell_command(
        "./generate",
        "",
        bashEditDiff={"files": files, "changedFiles": [first_path, second_path, binary_path], "moreFiles": 1},
    )
    assert get_changes(home, session) == {"a.py": (1, 1), "b.py": (0, 1), "logo.png": (None, None)}


@pytest.mark.parametrize("is_indexed_between", [False, True])
@pytest.mark.parametrize(
    ("tool", "arguments", "output", "expected_counts"),
    [
        ("Edit", {"old_string": "a\nb", "new_string": "a\nc\nd"}, "The file x has been updated.", (2, 1)),
        ("MultiEdit", {"edits": [{"old_string": "a", "new_string": "b"}] * 2}, "Applied 2 edits", (2, 2)),
        ("Write", {"content": "a\nb\n"}, "The file x has been updated successfully.", (2, None)),
        ("NotebookEdit", {"new_source": "a", "edit_mode": "insert"}, "Inserted cell", (1, 0)),
    ],
)
def test_edit_without_result_details_is_counted_from_arguments(
    home, tool, arguments, output, expected_counts, is_indexed_between
):
    session = ClaudeTranscript(home).add_prompt()
    session.add_call(tool, arguments | {"file_path": f"{session.cwd}/cart.py"})
    if is_indexed_between:
        assert get_changes(home, session) == {}
    assert get_changes(home, session.add_result(content=output)) == {"cart.py": expected_counts}


def test_failed_edits_do_not_count(home):
    session = ClaudeTranscript(home).add_prompt()
    path = f"{session.cwd}/cart.py"
    session.add_call("Write", {"file_path": path, "content": "a"}, "1").add_result("1", "Denied", is_error=True)
    session.add_call("NotebookEdit", {"notebook_path": path, "new_source": "a"}, "2")
    session.add_result("2", toolUseResult={"notebook_path": path, "new_source": "a", "error": "No such cell"})
    session.add_result("3", "Denied", is_error=True).add_call("Write", {"file_path": path, "content": "a"}, "3")
    assert get_changes(home, session) == {}


def test_result_indexed_before_its_call_is_matched(home):
    session = ClaudeTranscript(home).add_prompt()
    path = f"{session.cwd}/cart.py"
    assert get_changes(home, session.add_result(toolUseResult={"filePath": path, "structuredPatch": [HUNK]})) == {}
    session.add_call("Edit", {"file_path": path, "old_string": "a", "new_string": "b"})
    assert get_changes(home, session) == {"cart.py": (1, 1)}
    assert home.run_json("show", session.id)["session"]["transcript"]["steps"][-1]["output"].endswith("-a\n+b")


def test_plan_files_are_excluded_from_changed_files(home):
    session = ClaudeTranscript(home).add_prompt().add_shell_command("pytest", "1 passed in 0.1s")
    custom_plan_path = f"{session.cwd}/docs/plans/next.md"
    session.add_record("attachment", attachment={"type": "plan_mode", "planFilePath": custom_plan_path})
    session.add_edit(custom_plan_path).add_edit(str(home.path / ".claude/plans/next.md"))
    assert get_changes(home, session) == {}
    assert home.run_json("show", session.id)["session"]["tested"] == "passed"
    assert get_changes(home, session.add_edit("docs/plans/roadmap.md")) == {"docs/plans/roadmap.md": (1, 1)}


@pytest.mark.parametrize("has_sub_agent_file", [False, True])
def test_sub_agent_edit_in_progress_records_counts_once(home, has_sub_agent_file):
    session = ClaudeTranscript(home).add_prompt().add_call("Task", {"prompt": "Edit it"})
    sub_agent = ClaudeTranscript(home)
    sub_agent.session_id, sub_agent.path = session.session_id, session.path.with_name("agent-a1.jsonl")
    sub_agent.add_prompt("Edit it").add_edit("cart.py").add_shell_command("pytest", "1 passed in 0.1s")
    for line in sub_agent.path.read_text().splitlines():
        session.add_record("progress", data={"type": "agent_progress", "agentId": "a1", "message": json.loads(line)})
    if not has_sub_agent_file:
        sub_agent.path.unlink()
    assert get_changes(home, session.add_result().add_reply()) == {"cart.py": (1, 1)}
    details = home.run_json("show", session.id)["session"]
    assert {tool["name"]: tool["calls"] for tool in details["tools"]} == {"Task": 1, "Edit": 1, "Bash": 1}
    assert (details["tokens"]["input"], len(details["test_runs"])) == (4000, 1)
    assert home.run_json("search", "cart.py")["sessions"][0]["matched_files"] == [f"{session.cwd}/cart.py"]


@pytest.mark.parametrize(
    ("tool", "arguments", "path"),
    [
        ("shell", {"command": ["apply_patch", PATCH]}, "cart.py"),
        ("apply_patch", {"input": PATCH}, "cart.py"),
        ("shell_command", {"command": f"cd api && apply_patch <<'EOF'\n{PATCH}\nEOF"}, "api/cart.py"),
        ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{PATCH}\nEOF", "workdir": "web"}, "web/cart.py"),
    ],
)
def test_codex_patch_counts_only_if_applied(home, tool, arguments, path):
    session = CodexTranscript(home).add_prompt()
    for call_id, output in enumerate(
        ["patch rejected by user", "Exit code: 1\nOutput:\nFailed to find expected lines"]
    ):
        session.add_call(tool, arguments, f"call_{call_id}").add_call_output(output, f"call_{call_id}")
    assert get_changes(home, session) == {}
    session.add_call(tool, arguments, "call_9").add_call_output(PATCH_OUTPUT, "call_9")
    assert get_changes(home, session) == {path: (2, 1)}


def test_patch_text_written_to_file_is_not_an_edit(home):
    session = CodexTranscript(home).add_prompt().add_call("exec_command", {"cmd": f"cat > notes <<'EOF'\n{PATCH}\nEOF"})
    assert get_changes(home, session.add_call_output("Exit code: 0\nOutput:\n")) == {}


@pytest.mark.parametrize(("has_succeeded", "expected_counts"), [(None, (2, 1)), (True, (1, 0)), (False, None)])
def test_scripted_patch_event_supersedes_script_source(home, has_succeeded, expected_counts):
    session, source = CodexTranscript(home).add_prompt(), f"await tools.apply_patch(`{PATCH}`)"
    session.add_record("response_item", type="custom_tool_call", call_id="call_1", name="exec", input=source)
    if has_succeeded is not None:
        change = {str(home.path / "shop/cart.py"): {"type": "add", "content": "a\n"}}
        session.add_event("patch_apply_end", call_id="exec-1", success=has_succeeded, changes=change)
    session.add_call_output("Script completed\nWall time 0.1 seconds\nOutput:\n{}")
    assert get_changes(home, session) == ({"cart.py": expected_counts} if expected_counts else {})


@pytest.mark.parametrize("is_document", [False, True])
def test_earliest_codex_rollout_formats_are_parsed(home, is_document):
    session = CodexTranscript(home)
    header = {"id": session.session_id, "timestamp": format_timestamp()}
    items = [
        {"type": "message", "role": "user", "content": [{"text": text}]}
        for text in (f"<environment_context>\n<cwd>{home.path}/shop</cwd>\n</environment_context>", "Fix the cart")
    ] + [
        {
            "type": "function_call",
            "call_id": "1",
            "name": "shell",
            "arguments": json.dumps({"command": ["apply_patch", PATCH]}),
        },
        {"type": "function_call_output", "call_id": "1", "output": json.dumps({"output": PATCH_OUTPUT})},
        {"type": "message", "role": "assistant", "content": [{"text": "Fixed."}]},
    ]
    session.path.unlink()
    if is_document:
        session.path.with_suffix(".json").write_text(json.dumps({"session": header, "items": items}, indent=2))
    else:
        session.append(header, {"record_type": "state"}, *items)
    assert get_changes(home, session) == {"cart.py": (2, 1)}
    details = home.run_json("show", session.id)["session"]
    assert (details["title"], details["last_message"], details["stopped_unexpectedly"]) == (
        "Fix the cart",
        "Fixed.",
        False,
    )
    assert (details["tokens"], home.get_diagnostics()) == (None, {})


def test_gemini_edits_without_result_display_are_counted_from_arguments(home):
    def build_call(call_id, name, path, status="success", **arguments):
        return {"id": call_id, "name": name, "status": status, "args": {"file_path": path, **arguments}}

    plan_path = str(home.path / ".gemini/tmp/shop/1234/plans/next.md")
    calls = [
        build_call("1", "replace", "cart.py", old_string="a", new_string="b\nc"),
        build_call("2", "write_file", "denied.py", "cancelled", content="a"),
        build_call("3", "write_file", plan_path, content="# Plan"),
    ]
    assert get_changes(home, GeminiTranscript(home).add_prompt().add_reply("", toolCalls=calls).add_reply()) == {
        "cart.py": (2, 1)
    }


def test_pi_path_prefixes_are_resolved(home):
    session = PiTranscript(home).add_prompt().add_tool_run("write", {"path": "@cart.py", "content": "a\n"})
    session.add_tool_run("edit", {"path": "~/shop/api/../cart.py"}, details={"diff": "-1 a\n+1 @@ b"})
    assert get_changes(home, session) == {"cart.py": (2, 1)}


def test_only_patches_listed_in_output_count(home):
    command = "\n".join(f"apply_patch <<'EOF'\n{patch}\nEOF" for patch in (PATCH, PATCH.replace("cart", "till")))
    session = CodexTranscript(home).add_prompt().add_call("exec_command", {"cmd": command})
    session.add_call_output(f"Exit code: 1\nOutput:\n{PATCH_OUTPUT}Failed to find expected lines in till.py")
    assert get_changes(home, session) == {"cart.py": (2, 1)}


def test_overwrite_without_previous_content_has_unknown_removal_count(home):
    pi = PiTranscript(home).add_prompt().add_tool_run("write", {"path": "a.py", "content": "a"})
    assert get_changes(home, pi.add_tool_run("write", {"path": "a.py", "content": "b"})) == {"a.py": (2, None)}
    claude = ClaudeTranscript(home).add_prompt()
    details = {"type": "update", "filePath": f"{claude.cwd}/a.py", "structuredPatch": [], "originalFile": None}
    claude.add_call("Write", {"file_path": details["filePath"], "content": "a"}).add_result(toolUseResult=details)
    assert get_changes(home, claude) == {"a.py": (1, None)}
