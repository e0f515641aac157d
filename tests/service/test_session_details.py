"""A session's diffs, tests, to-dos, transcript and working tree, in `show --json` and in the inspector's tabs."""

import json
import os
import shutil

import psutil
import pytest

from tests.support.transcripts import UNSAFE_TEXT, ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript
from tests.support.waiting import wait_until


def get_details(home, session, *arguments):
    return home.run_json("show", session.id, *arguments)["session"]


def list_step_texts(home, session):
    return [step["text"] for step in get_details(home, session)["transcript"]["steps"]]


def press_key_and_wait(board, key, text):
    board.press_keys(key)
    board.wait_for_text(text)


@pytest.fixture
def session(home):
    home.list_cards()
    return ClaudeTranscript(home).add_prompt()


def test_card_shows_the_status_of_the_last_test_run(home, session):
    def get_test_status():
        assert home.get_only_card()["tested"] == get_details(home, session)["tested"]
        return home.get_only_card()["tested"]

    session.add_edit("cart.py").add_reply("All tests pass.")
    assert get_test_status() is None
    session.add_prompt().add_shell_command("pytest -q", "1 failed in 0.1s", 1).add_reply()
    assert get_test_status() == "failed"
    session.add_prompt().add_shell_command("pytest -q", "2 passed in 0.1s").add_reply()
    assert get_test_status() == "passed"
    session.add_prompt().add_edit("/elsewhere/plan.md").add_reply()
    assert get_test_status() == "passed"
    session.add_prompt().add_edit("cart.py").add_reply()
    assert get_test_status() == "edited"
    session.add_prompt().add_shell_command("pytest | head -1", "collected 2 items").add_reply()
    assert get_test_status() == "unknown"
    session.add_prompt().add_shell_command("pytest", "", backgroundTaskId="b1").add_shell_command(
        "./verify", "", 2
    ).add_reply()
    assert get_test_status() == "unknown"
    home.write_settings('tests.commands = ["./verify"]')
    assert get_test_status() == "failed"
    runs = get_details(home, session)["test_runs"]
    assert [(run["outcome"], run["exit_code"]) for run in runs[:4]] == [
        ("failed", 2),
        ("unknown", None),
        ("unknown", 0),
        ("passed", 0),
    ]
    assert runs[3]["last_lines"] == "2 passed in 0.1s"


def test_commands_and_todos_are_read_for_each_agent(home):
    codex = CodexTranscript(home).add_prompt()
    item = {
        "type": "CommandExecution",
        "id": "e1",
        "command": ["/bin/bash", "-lc", "go test ./..."],
        "status": "failed",
    }
    codex.add_event("item_completed", item=item | {"exit_code": 1, "aggregated_output": "Boom"})
    codex.add_call("update_plan", {"plan": [{"step": "Fix", "status": "in_progress"}]})
    codex.add_record("response_item", type="function_call_output", call_id="call_1", output="Plan updated")
    result = [{"functionResponse": {"response": {"output": "Output: Boom\nExit Code: 1"}}}]
    calls = [
        {
            "id": "1",
            "name": "run_shell_command",
            "args": {"command": "npm test"},
            "status": "success",
            "result": result,
        },
        {
            "id": "2",
            "name": "write_todos",
            "args": {"todos": [{"description": "Fix", "status": "in_progress"}]},
            "status": "success",
        },
    ]
    gemini = GeminiTranscript(home).add_prompt().add_reply(toolCalls=calls)
    pi = (
        PiTranscript(home)
        .add_prompt()
        .add_reply(content=[{"type": "toolCall", "id": "1", "name": "bash", "arguments": {"command": "cargo test"}}])
    )
    text = [{"type": "text", "text": "Boom\n\nCommand exited with code 1"}]
    pi.add_record(
        "message",
        message={"role": "toolResult", "toolCallId": "1", "toolName": "bash", "content": text, "isError": True},
    )
    for transcript in (codex, gemini, pi):
        [run] = get_details(home, transcript)["test_runs"]
        assert (run["outcome"], run["exit_code"], "Boom" in run["last_lines"]) == ("failed", 1, True)
    for transcript in (codex, gemini):
        assert [(todo["text"], todo["status"]) for todo in get_details(home, transcript)["todos"]] == [
            ("Fix", "in_progress")
        ]


def test_task_calls_are_merged_into_one_list(home, session):
    for number, subject in enumerate(("Read", "Write", "Drop"), 1):
        session.add_call("TaskCreate", {"subject": subject}, f"c{number}").add_result(
            f"c{number}", toolUseResult={"task": {"id": str(number)}}
        )
    for number, status in ((1, "completed"), (3, "deleted")):
        session.add_call("TaskUpdate", {"taskId": str(number), "status": status}, f"u{number}").add_result(f"u{number}")
    assert "To do · 1 of 2 done" in (text := home.run_text("show", session.id))
    assert "✓ Read\n○ Write\n" in text


def test_binary_large_deleted_and_renamed_files_have_notes(home):
    codex, directory = CodexTranscript(home).add_prompt().add_usage(), home.make_directory("shop")
    changes = {
        f"{directory}/logo.png": {"type": "add", "content": "\0PNG"},
        f"{directory}/huge.txt": {"type": "add", "content": "line\n" * 100_000},
        f"{directory}/old.py": {"type": "delete", "content": "a\n"},
        f"{directory}/a.py": {
            "type": "update",
            "unified_diff": "@@ -1 +1 @@\n-a\n+b\n",
            "move_path": f"{directory}/b.py",
        },
    }
    codex.add_event("item_completed", item={"type": "FileChange", "id": "1", "changes": changes, "status": "completed"})
    for name in ("logo.png", "huge.txt"):
        home.write_file(f"shop/{name}", "")
    details = get_details(home, codex)
    assert {diff["path"].rpartition("/")[2]: diff["notes"] for diff in details["diffs"]} == {
        "logo.png": ["A binary file"],
        "huge.txt": ["An edit of 600,020 characters is cut short"],
        "old.py": ["Deleted"],
        "b.py": [f"Renamed from {directory}/a.py", "This file is no longer there"],
    }
    assert details["working_tree"]["problem"] == "The directory is not in a git repository."
    shutil.rmtree(directory)
    assert get_details(home, codex)["working_tree"]["problem"] == "The directory no longer exists."


def test_repository_inspection_runs_no_configured_program_and_writes_nothing(home, session):
    for name in ("a.py", "gone.py", "moved.py", "touched.py", 'odd "é".py'):
        home.write_file(f"shop/{name}", f"{name}\n" * 5)
    home.write_file("shop/logo.png", b"\0one")
    home.write_file("shop/.gitattributes", "*.py diff=trap filter=trap\n")
    for arguments in ("init", "-b", "main"), ("add", "."), ("commit", "-m", "Start"), ("mv", "moved.py", "new.py"):
        home.run_git("shop", *arguments)
    for name, content in {"a.py": "changed\n", "logo.png": b"\0two", "notes.md": "", 'odd "é".py': ""}.items():
        home.write_file(f"shop/{name}", content)
    (home.path / "shop/gone.py").unlink()
    os.utime(home.path / "shop/touched.py", (1, 1))
    (
        marker_script := home.write_file("shop/.git/hooks/post-index-change", f"#!/bin/sh\ntouch {home.path}/sprung\n")
    ).chmod(0o755)
    for key in (
        "core.fsmonitor",
        "diff.external",
        "diff.trap.textconv",
        "diff.trap.command",
        "filter.trap.clean",
        "filter.trap.process",
        "core.pager",
    ):
        home.run_git("shop", "config", key, marker_script)
    index = (home.path / "shop/.git/index").read_bytes()
    tree = get_details(home, session, "--git-diff")["working_tree"]
    assert (tree["problem"], tree["branch"], len(tree["changes"])) == (None, "main", 6)
    assert {
        diff["path"].rpartition("/")[2]: (diff["added"], diff["removed"], *diff["notes"]) for diff in tree["diffs"]
    } == {
        "a.py": (1, 5),
        "gone.py": (0, 5, "Deleted"),
        "logo.png": (None, None, "A binary file"),
        "new.py": (0, 0, "Renamed from moved.py"),
        'odd "é".py': (0, 5),
        "notes.md": (None, None, "Untracked"),
    }
    assert not (home.path / "sprung").exists()
    assert (home.path / "shop/.git/index").read_bytes() == index


def test_live_sessions_that_edit_one_file_both_report_a_conflict(home, fake_agents):
    first_session, second_session = (
        ClaudeTranscript(home).add_prompt(title).add_edit("cart.py").add_edit(f"{title}.py").add_reply()
        for title in ("One", "Two")
    )
    fake_agents.start_claude(first_session)
    assert [card["clashes"] for card in home.list_cards()] == [[], []]
    fake_agents.start_claude(second_session)
    assert "cart.py is also changed by “Two”" in home.run_text("show", first_session.id)
    assert [conflict["title"] for conflict in get_details(home, second_session)["clashes"]] == ["One"]


def test_claude_transcript_omits_rewound_turns_and_includes_parallel_calls(home):
    session = (
        ClaudeTranscript(home)
        .add_prompt("One", uuid="1", parentUuid=None)
        .add_reply("Reply one", uuid="2", parentUuid="1")
    )
    session.add_prompt("Rewound", uuid="3", parentUuid="2").add_reply("Gone", uuid="4", parentUuid="3")
    session.add_prompt("Two", uuid="5", parentUuid="2")
    for name, uuid, parent_uuid in (("a", "6", "5"), ("b", "7", "6")):
        session.add_reply(
            [{"type": "tool_use", "id": name, "name": "Read", "input": {"path": name}}],
            uuid=uuid,
            parentUuid=parent_uuid,
        )
    session.add_result("a", uuid="8", parentUuid="6").add_result("b", is_error=True, uuid="9", parentUuid="7")
    session.add_reply("Reply two", uuid="10", parentUuid="9")
    steps = get_details(home, session)["transcript"]["steps"]
    assert [(step["text"], step.get("failed")) for step in steps] == [
        *[("One", None), ("Reply one", None), ("Two", None), ("a", False), ("b", True), ("Reply two", None)]
    ]
    session.add_prompt("Anew", uuid="11", parentUuid=None)
    assert list_step_texts(home, session) == ["Anew"]


def test_large_transcript_opens_at_its_end_with_bounded_memory(home, tmux):
    session = ClaudeTranscript(home).add_turn("The first prompt")
    home.list_cards()
    board = tmux.start_board()
    board.wait_for_text("The first prompt")
    board.press_keys("q")
    padding = json.dumps({"type": "attachment", "content": "x" * 2_000_000}) + "\n"
    for number in range(200):
        with session.path.open("a") as file:
            file.write(padding)
        session.add_turn(f"Prompt {number}", f"Reply {number}")
    home.list_cards()
    board = tmux.start_board()
    board.wait_for_text("The first prompt")
    board.press_keys("Enter", "[", "[")
    board.wait_for_text("Prompt 199")
    press_key_and_wait(board, "g", "The conversation begins here")
    assert psutil.Process(board.pid).memory_info().rss < 200e6


def test_narrow_board_reviews_a_session_and_comments_on_its_diff(home, tmux, session):
    session.add_edit("cart.py", "total = 1", UNSAFE_TEXT).add_shell_command("pytest", "1 failed in 0.1s", 1)
    session.add_reply("## Result\n\n- one **bold** `a_b`\n- [x](https://example.com/hidden) &#x202e;")
    home.write_file("shop/cart.py", "")
    home.run_git("shop", "init")
    editor = home.write_file("vim", '#!/bin/sh\necho "$@" > "$HOME/edited"\n')
    editor.chmod(0o755)
    board = tmux.start_board(size=(45, 30), EDITOR=editor)
    board.wait_for_text("tests failed · +1 −1")
    board.press_keys("Enter")
    board.wait_for_text("Result", "• one bold a_b", "[x](https://example.com/hidden) &#x202e;")
    press_key_and_wait(board, "]", "This session's own edits: 1 file")
    board.wait_for_text("3 -total = 1", "[red]a[/tmp/x]")
    board.press_keys("j", "j", "E")
    wait_until(
        lambda: (
            (home.path / "edited").exists() and (home.path / "edited").read_text() == f"+3 {home.path}/shop/cart.py\n"
        )
    )
    board.wait_for_text("own edits")
    for comment in ("Keep this", "And why?"):
        board.press_keys("+")
        board.type_text(comment)
        press_key_and_wait(board, "Enter", "Added to the draft")
        board.press_keys("k", "k")
        board.wait_until_absent("Added to the draft")
    board.press_keys("v")
    board.wait_for_text("The working tree's git diff", "everyone who shares", "Untracked")
    board.press_keys("]")
    board.wait_for_text("Tests failed", "Failed · exit 1", "1 failed in 0.1s")
    board.press_keys("]", "]")
    board.wait_for_text("~/shop", "1 uncommitted change", "0 other sessions")
    press_key_and_wait(board, "r", "To claude: Fix the cart")
    board.press_keys("Enter")
    answer = wait_until(lambda: home.get_only_card()["answer"])
    assert answer["text"] == "On cart.py:3\n> -total = 1\nKeep this\n\nOn cart.py\nAnd why?"


def test_transcript_tab_follows_expands_scrolls_and_searches(home, tmux, session):
    for number in range(300):
        session.add_turn(f"Prompt {number}.", "A needle" if number in (20, 150) else f"Reply {number}.")
    session.add_prompt("Last").add_shell_command("ls", "hidden.txt")
    board = tmux.start_board()
    board.wait_for_text("Fix the cart")
    board.press_keys("Enter", "[", "[")
    board.wait_for_text("▸ Bash ls")
    assert not board.has_text("hidden.txt")
    press_key_and_wait(board, "Enter", "hidden.txt")
    session.add_reply("Meanwhile")
    press_key_and_wait(board, "G", "Meanwhile")
    session.add_turn("Go on", "Just written")
    board.wait_for_text("Just written")
    wait_until(
        lambda: board.press_keys("K") or (board.has_text("Prompt 1") and not board.has_text("Prompt 2")),
        describe_failure=board.capture_screen,
    )
    board.press_keys("/")
    board.type_text("NEEDLE")
    press_key_and_wait(board, "Enter", "Prompt 151.")
    press_key_and_wait(board, ".", "Prompt 21.")
    press_key_and_wait(board, ".", "No earlier step contains")
    press_key_and_wait(board, ",", "Prompt 151.")
    press_key_and_wait(board, "G", "Just written")


def test_answer_key_on_another_tab_shows_the_ask_first(home, tmux, fake_agents):
    _, registry = fake_agents.start_claude_in_pane(tmux, session := ClaudeTranscript(home).add_prompt())
    board = tmux.start_board()
    board.wait_for_text("Fix the cart")
    board.press_keys("Enter", "]")
    board.wait_for_text("own edits")
    session.add_call("Bash", {"command": "make one\nmake two"})
    registry.set_status("waiting", "permission prompt")
    board.wait_for_text("Needs you 1")
    board.press_keys_when_stable("y")
    board.wait_for_text("│ make two", "Read the whole request")
    assert home.get_only_card()["answer"] is None
