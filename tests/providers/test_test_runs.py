"""Detection of test runs and stale results in each agent's transcript format."""

import json

import pytest

from tests.support.transcripts import ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript

PASSED_OUTPUT, FAILED_OUTPUT = "3 passed in 0.12s", "1 failed, 2 passed in 0.12s"


def add_shell_command(session, command, output=""):
    call_id = f"call_{session.path.stat().st_size}"
    if isinstance(session, ClaudeTranscript):
        return session.add_shell_command(command, output)
    if isinstance(session, PiTranscript):
        return session.add_tool_run("bash", {"command": command}, output)
    if isinstance(session, CodexTranscript):
        output_json = json.dumps({"output": output, "metadata": {"exit_code": 0}})
        return session.add_call("shell", {"command": ["bash", "-lc", command]}, call_id).add_call_output(
            output_json, call_id
        )
    result = [{"functionResponse": {"response": {"output": f"Output: {output}\nProcess Group PGID: 1"}}}]
    call = {"id": call_id, "name": "run_shell_command", "args": {"command": command}, "status": "success"}
    return session.add_reply("", toolCalls=[call | {"result": result}])


def get_outcomes(home, session):
    details = home.run_json("show", session.id)["session"]
    return details["tested"], [run["outcome"] for run in details["test_runs"]]


@pytest.mark.parametrize("agent", [ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript])
def test_only_test_run_or_edit_changes_result(home, agent):
    session = add_shell_command(agent(home).add_prompt(), "./ci.sh", f"Starting\n{FAILED_OUTPUT}")
    for command, output in [("pytest -V", "pytest 9.0"), ("cat old.log", PASSED_OUTPUT), ("ls > /tmp/files", "")]:
        add_shell_command(session, command, output)
    assert get_outcomes(home, session) == ("failed", ["failed"])
    add_shell_command(session, "sed -i s/a/b/ cart.py && just check | tee out.txt", PASSED_OUTPUT)
    assert get_outcomes(home, session) == ("passed", ["passed", "failed"])
    add_shell_command(session, "sed -i s/b/c/ cart.py")
    assert get_outcomes(home, session)[0] == "edited"


def test_write_after_tests_in_same_command_makes_result_stale(home):
    session = ClaudeTranscript(home).add_prompt().add_shell_command("pytest | tee result.txt", PASSED_OUTPUT)
    assert get_outcomes(home, session)[0] == "passed"
    assert get_outcomes(home, session.add_shell_command("pytest && ruff format .", PASSED_OUTPUT))[0] == "edited"


def test_only_successful_shell_edit_makes_result_stale(home):
    session = (
        ClaudeTranscript(home)
        .add_prompt()
        .add_shell_command("pytest", PASSED_OUTPUT)
        .add_shell_command("sed -i s/a/b/ missing.py", "No such file", 2)
    )
    assert get_outcomes(home, session)[0] == "passed"
    session.add_shell_command("./generate", "", bashEditDiff={"changedFiles": [f"{session.cwd}/api.py"]})
    assert get_outcomes(home, session)[0] == "edited"


def test_rejected_command_is_not_a_test_run(home):
    session = (
        ClaudeTranscript(home)
        .add_prompt()
        .add_shell_command("pytest", FAILED_OUTPUT, 1)
        .add_call("Bash", {"command": "pytest"})
    )
    session.add_result(content="The user doesn't want to proceed with this tool use.", is_error=True)
    assert get_outcomes(home, session) == ("failed", ["failed"])


def test_claude_background_run_completes_when_output_is_fetched(home):
    session = (
        ClaudeTranscript(home)
        .add_prompt()
        .add_shell_command("npm test", "Command running in background with ID: b1", backgroundTaskId="b1")
    )
    assert get_outcomes(home, session) == ("unknown", ["unknown"])
    session.add_call("TaskOutput", {"task_id": "b1"})
    session.add_result(
        content="<retrieval_status>success</retrieval_status>\n<exit_code>0</exit_code>\n# pass 3\n# fail 0"
    )
    assert get_outcomes(home, session) == ("passed", ["passed"])


def test_codex_run_is_tracked_across_polls(home):
    session = CodexTranscript(home).add_prompt().add_call("exec_command", {"cmd": "go test ./..."})
    session.add_call_output("Chunk ID: 1\nProcess running with session ID 7\nOutput:\nok  \tshop/a\t0.1s\n")
    assert get_outcomes(home, session) == ("unknown", ["unknown"])
    session.add_call("write_stdin", {"session_id": 7}, "call_2")
    session.add_call_output("Chunk ID: 2\nProcess exited with code 0\nOutput:\n", "call_2")
    assert get_outcomes(home, session) == ("passed", ["passed"])


@pytest.mark.parametrize("is_event_first", [False, True])
def test_codex_run_with_output_and_event_counts_once(home, is_event_first):
    session = CodexTranscript(home).add_prompt().add_call("exec_command", {"cmd": "pytest"})
    event = {"call_id": "call_1", "command": ["sh", "-c", "pytest"], "exit_code": 1, "aggregated_output": FAILED_OUTPUT}
    writers = [
        lambda: session.add_call_output(f"Exit code: 1\nOutput:\n{FAILED_OUTPUT}"),
        lambda: session.add_event("exec_command_end", **event),
    ]
    for write_record in reversed(writers) if is_event_first else writers:
        write_record()
    assert get_outcomes(home, session) == ("failed", ["failed"])
    assert len(home.run_json("show", session.id)["session"]["transcript"]["steps"]) == 2


def test_write_after_wrapper_script_or_in_tested_checkout_makes_result_stale(home):
    session = ClaudeTranscript(home).add_prompt().add_shell_command("black . && ./ci.sh", PASSED_OUTPUT)
    assert get_outcomes(home, session)[0] == "passed"
    assert get_outcomes(home, session.add_shell_command("./ci.sh && black .", PASSED_OUTPUT))[0] == "edited"
    session.add_shell_command(
        "pytest && ./generate", PASSED_OUTPUT, bashEditDiff={"changedFiles": [f"{session.cwd}/api.py"]}
    )
    assert get_outcomes(home, session)[0] == "edited"
    assert get_outcomes(home, session.add_shell_command("cd ../worktree && pytest", PASSED_OUTPUT))[0] == "passed"
    assert get_outcomes(home, session.add_edit("../worktree/cart.py"))[0] == "edited"


def test_redirected_run_gets_result_when_log_is_printed(home):
    session = ClaudeTranscript(home).add_prompt().add_shell_command("pytest > /tmp/run.log 2>&1", "")
    assert get_outcomes(home, session.add_shell_command("tail /tmp/other.log", PASSED_OUTPUT)) == (
        "unknown",
        ["unknown"],
    )
    assert get_outcomes(home, session.add_shell_command("tail -3 /tmp/run.log", PASSED_OUTPUT)) == (
        "passed",
        ["passed"],
    )
