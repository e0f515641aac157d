"""When a turn has ended, and when a session stopped unexpectedly."""

import pytest

from tests.support.transcripts import ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript
from tests.support.waiting import wait_until

START_TIMESTAMP = 1_780_000_000


def write_unmarked_reply(session, block, timestamp=None, message_id="msg_1"):
    message = {"id": message_id, "model": "claude-sonnet-5", "content": [block], "stop_reason": None}
    return session.add_record(
        "assistant", timestamp, message=message | {"usage": {"output_tokens": 5}}, requestId=message_id
    )


def write_unmarked_text(session, timestamp=None, message_id="msg_1"):
    return write_unmarked_reply(session, {"type": "text", "text": "Done."}, timestamp, message_id)


def test_reply_without_a_stop_reason_determines_the_work_time(home):
    session = ClaudeTranscript(home).add_prompt(timestamp=START_TIMESTAMP)
    write_unmarked_text(session, START_TIMESTAMP + 30).add_prompt("Again", START_TIMESTAMP + 1000)
    write_unmarked_text(session, START_TIMESTAMP + 1012, "msg_2")
    time_report = home.run_json("usage", "--show", "time")["time"]
    assert (time_report["work_seconds"], time_report["turns_of_unknown_length"]) == (42, 0)


def test_later_record_continues_a_reply_without_a_stop_reason(home):
    session = write_unmarked_text(ClaudeTranscript(home).add_prompt())
    assert not home.get_only_card()["stopped_unexpectedly"]
    write_unmarked_reply(session, {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "ls"}})
    assert home.get_only_card()["stopped_unexpectedly"]
    write_unmarked_text(session.add_result(), message_id="msg_2")
    details = home.run_json("show", session.id)["session"]
    assert (details["stopped_unexpectedly"], details["turns"]) == (False, 1)


def test_thinking_block_is_not_a_final_reply(home):
    write_unmarked_reply(ClaudeTranscript(home).add_prompt(), {"type": "thinking", "thinking": "Hm"})
    assert home.get_only_card()["stopped_unexpectedly"]


def test_interrupted_reply_is_not_a_finished_turn(home):
    home.list_cards()
    write_unmarked_text(ClaudeTranscript(home).add_prompt()).add_prompt("[Request interrupted by user]")
    card = home.get_only_card()
    assert (card["unread"], card["stopped_unexpectedly"]) == (False, False)
    assert "interrupted" in card["evidence"]


def test_final_reply_ends_a_turn_with_a_missing_tool_result(home):
    ClaudeTranscript(home).add_prompt().add_call("Bash", {"command": "ls"}).add_reply()
    assert not home.get_only_card()["stopped_unexpectedly"]


@pytest.mark.parametrize("origin", [None, {"kind": "task-notification"}])
def test_unanswered_notification_starts_no_turn(home, origin):
    ClaudeTranscript(home).add_turn().add_prompt(
        "<task-notification>\n<task-id>b1</task-id>\n</task-notification>", origin=origin
    )
    assert not home.get_only_card()["stopped_unexpectedly"]


def test_slash_command_is_timed_from_its_submission(home):
    session = ClaudeTranscript(home).add_prompt(
        "<command-message>audit</command-message>\n<command-name>/audit</command-name>", START_TIMESTAMP
    )
    session.add_reply(timestamp=START_TIMESTAMP + 20)
    assert home.run_json("usage", "--show", "time")["time"]["work_seconds"] == 20


def test_gemini_shell_command_starts_no_turn(home):
    text = "I ran the following shell command:\n```sh\nls\n```\n\nThis produced the following result:\n```\na.py\n```"
    session = GeminiTranscript(home).add_prompt().add_reply().add_prompt(text)
    details = home.run_json("show", session.id)["session"]
    assert not details["stopped_unexpectedly"]
    assert [step["text"] for step in details["transcript"]["steps"][2:]] == ["!ls", "ls"]


def test_codex_final_answer_needs_no_completion_event(home):
    CodexTranscript(home).add_prompt().add_usage().add_event("agent_message", message="Done.", phase="final_answer")
    assert not home.get_only_card()["stopped_unexpectedly"]


@pytest.mark.parametrize(
    ("tool", "live_state", "has_crashed"), [("submit", "unknown", False), ("bash", "working", True)]
)
def test_only_an_extension_tool_can_end_a_pi_turn(home, fake_agents, tool, live_state, has_crashed):
    process = fake_agents.start_process("pi")
    PiTranscript(home).add_prompt().add_tool_run(tool, {})
    assert home.get_only_card()["state"] == live_state
    fake_agents.kill_process(process.pid)
    card = home.get_only_card()
    assert (card["state"], card["stopped_unexpectedly"]) == ("ended", has_crashed)


def test_pi_turn_is_unread_only_if_it_had_a_terminal(home, fake_agents):
    home.list_cards()
    process = fake_agents.start_process("pi")
    session = PiTranscript(home).add_prompt()
    assert home.get_only_card()["state"] == "working"
    session.add_reply()
    fake_agents.kill_process(process.pid)
    assert not home.get_only_card()["unread"]
    fake_agents.start_in_terminal("pi")
    session.add_prompt("Continue by hand").add_reply()
    assert home.get_only_card()["unread"]


def test_gemini_run_without_a_terminal_is_not_unread(home, fake_agents):
    home.list_cards()
    launcher = fake_agents.start_node_pair()
    session = GeminiTranscript(home).add_prompt()
    wait_until(lambda: home.get_only_card()["state"] == "unknown")
    session.add_reply()
    fake_agents.kill_process(launcher.pid)
    wait_until(lambda: home.get_only_card()["state"] == "ended")
    assert not home.get_only_card()["unread"]
