"""Session details, compared with the ground truth in `truth.json` of each recording of a real agent."""

import json
from collections import Counter

import pytest

from tests.support.fake_agents import ClaudeRegistryEntry
from tests.support.home import DATA_DIRECTORY
from tests.support.transcripts import ClaudeTranscript


def list_recordings(agent):
    return sorted(
        str(path.parent.relative_to(DATA_DIRECTORY)) for path in DATA_DIRECTORY.glob(f"recordings/{agent}/*/truth.json")
    )


def load_ground_truth(home, recording):
    return json.loads((home.copy_test_data(recording).path / "truth.json").read_text())


def get_call_counts(session):
    return {tool["name"]: tool["calls"] for tool in session["tools"]}


def get_line_counts(session):
    return {file["path"].rpartition("/")[2]: (file["added"], file["removed"]) for file in session["files"]}


def get_failure_counts(session):
    return Counter({tool["name"]: tool["failures"] for tool in session["tools"] if tool["failures"]})


def assert_diffs_match_line_counts(session):
    """Assert that each diff, read from the transcript, matches its line counts, read from the index."""
    for file in session["diffs"]:
        line_prefixes = [line[:1] for line in file["diff"].split("\n")]
        assert (line_prefixes.count("+"), line_prefixes.count("-")) == (file["added"], file["removed"])


CODEX_TOOLS = {"shell": "shell", "patch": "apply_patch", "mcp": "mcp__inbox__ask"}
CLAUDE_STATES = {
    "idle": ("idle", None),
    "interrupted": ("idle", None),
    "working": ("working", None),
    "api_error": ("waiting", "failure"),
    "waiting_permission": ("waiting", "permission"),
    "waiting_question": ("waiting", "question"),
    "waiting_plan": ("waiting", "plan"),
    "killed": ("ended", "permission"),
    "ended": ("ended", None),
}


@pytest.mark.parametrize("recording", list_recordings("claude"))
def test_claude_sessions_match_ground_truth(home, fake_agents, recording):
    sessions = load_ground_truth(home, recording)["sessions"]
    for path in list(home.path.glob(".claude/sessions/*.json")):
        recorded_entry = json.loads(path.read_text())
        path.unlink()
        registry_entry = ClaudeRegistryEntry(
            home,
            fake_agents.start_process("claude").pid,
            ClaudeTranscript(home, session_id=recorded_entry["sessionId"]),
        )
        registry_entry.set_status(
            recorded_entry["status"],
            recorded_entry.get("waitingFor"),
            statusUpdatedAt=recorded_entry["statusUpdatedAt"],
        )
        if not sessions[recorded_entry["sessionId"]]["process_alive"]:
            fake_agents.kill_process(registry_entry.pid)
    for session_id, expected in sessions.items():
        details = home.run_json("show", session_id)["session"]
        state, kind = CLAUDE_STATES[expected["final_state"]]
        # The fake agent starts after the recording, and a failure before a process started is not attributed to it.
        state, kind = ("idle", None) if kind == "failure" else (state, kind)
        assert (details["state"], details["ask"] and details["ask"]["kind"]) == (state, kind)
        assert details["stopped_unexpectedly"] == (expected["final_state"] == "killed")
        assert (details["title"], details["workspace"]) == (expected["title"], expected["cwd"])
        assert get_call_counts(details) == expected["tool_call_counts"]
        calls = [call for response in expected["responses"] for call in response["tool_calls"]]
        # The ground truth has no outcome for a call whose result never reached the model.
        failed, unreported = (
            Counter(call["name"] for call in calls if call["result"] == kind) for kind in ("error", "unseen")
        )
        assert failed <= get_failure_counts(details) <= failed + unreported
        assert_diffs_match_line_counts(details)
        for path, line_counts in expected.get("files_changed", {}).items():
            assert {"path": path, **line_counts} in details["files"]


@pytest.mark.parametrize("recording", list_recordings("codex"))
def test_codex_sessions_match_ground_truth(home, recording):
    threads = load_ground_truth(home, recording)["threads"]
    for thread_id, expected in threads.items():
        if expected["parent_thread_id"]:
            continue
        details = home.run_json("show", thread_id)["session"]
        is_open = expected["final_state"] in ("killed", "working", "waiting_approval", "waiting_question")
        assert (details["state"], details["stopped_unexpectedly"]) == ("ended", is_open)
        assert details["title"] == (expected["title"] or details["title"])
        assert details["last_message"] == expected["last_message"]
        assert details["sub_agents"] == sum(bool(thread["parent_thread_id"]) for thread in threads.values())
        thread_tree = [expected, *(thread for thread in threads.values() if thread["parent_thread_id"])]
        calls = [call for thread in thread_tree for call in thread["tool_calls"] if call["kind"] in CODEX_TOOLS]
        completed_calls = [call for call in calls if call["outcome"] in ("ok", "failed", "declined")]
        call_counts = {name: count for name, count in get_call_counts(details).items() if name in CODEX_TOOLS.values()}
        assert call_counts == Counter(CODEX_TOOLS[call["kind"]] for call in completed_calls)
        assert get_failure_counts(details) == Counter(
            CODEX_TOOLS[call["kind"]] for call in completed_calls if call["outcome"] != "ok"
        )
        assert_diffs_match_line_counts(details)


@pytest.mark.parametrize("recording", list_recordings("gemini") + list_recordings("pi"))
def test_gemini_and_pi_sessions_match_ground_truth(home, recording):
    sessions = load_ground_truth(home, recording)["sessions"]
    for session_id, expected in sessions.items():
        if expected.get("kind") == "subagent":
            continue
        details = home.run_json("show", session_id)["session"]
        sub_agents = [session for session in sessions.values() if session.get("kind") == "subagent"]
        assert get_call_counts(details) == Counter(
            call["name"] for session in (expected, *sub_agents) for call in session["tool_calls"]
        )
        assert get_line_counts(details) == {
            file["path"]: (file["added"], file["removed"]) for file in expected["files_changed"]
        }
        calls = [call for session in (expected, *sub_agents) for call in session["tool_calls"]]
        failed = (call["name"] for call in calls if call["outcome"] in ("error", "exit_3", "denied", "cancelled"))
        assert get_failure_counts(details) == Counter(failed)
        assert_diffs_match_line_counts(details)
        # The oldest files identify their directory by a hash, which no other file of this recording resolves.
        assert details["workspace"] == (None if session_id.startswith("ee89ffb5") else expected["cwd"])
        assert details["sub_agents"] == len(sub_agents)
