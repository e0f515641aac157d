"""Titles, search and the transcript show what the user typed, and only the user's sessions have cards."""

import json

import pytest

from tests.support.transcripts import (
    ClaudeTranscript,
    CodexTranscript,
    GeminiTranscript,
    PiTranscript,
    write_single_turn,
)

PLAN = "Implement the following plan:\n\n# Split the cart\n\n1. Move it."
PLAN_EPILOGUE = "\n\nIf you need specific details from before exiting plan mode (like boilerplate), read: /a.jsonl"


def list_prompts(home, session):
    steps = home.run_json("show", session.id)["session"]["transcript"]["steps"]
    return [step["text"] for step in steps if step["kind"] == "prompt"]


@pytest.mark.parametrize(
    ("agent", "recorded_text", "user_text"),
    [
        (
            ClaudeTranscript,
            "<ide_selection>boilerplate\n</ide_selection>\n<ide_opened_file>x</ide_opened_file>\nFix it",
            "Fix it",
        ),
        (ClaudeTranscript, "Fix it\n<system-reminder>boilerplate</system-reminder>", "Fix it"),
        (
            ClaudeTranscript,
            "Why is <system-reminder>x</system-reminder> here?",
            "Why is <system-reminder>x</system-reminder> here?",
        ),
        (
            ClaudeTranscript,
            "<command-message>boilerplate</command-message>\n<command-name>/init</command-name>",
            "/init",
        ),
        (
            CodexTranscript,
            "# Files mentioned by the user:\n\n## a: boilerplate\n\n## My request for Codex:\nFix it\n",
            "Fix it",
        ),
        (
            GeminiTranscript,
            "Fix @a.py\n--- Content from referenced files ---\nboilerplate\n--- End of content ---",
            "Fix @a.py",
        ),
        (PiTranscript, '<skill name="log" location="/s/SKILL.md">\nboilerplate\n</skill>', "/skill:log"),
        (PiTranscript, '<file name="/a.py">\nboilerplate\n</file>\nFix it', "Fix it @/a.py"),
    ],
)
def test_injected_context_is_excluded_from_prompt(home, agent, recorded_text, user_text):
    session = write_single_turn(agent, home, recorded_text)
    assert (home.get_only_card()["title"], list_prompts(home, session)) == (user_text, [user_text])
    assert home.run_json("search", "--enable", "boilerplate")["sessions"] == []
    # An empty index would also have no match.
    [card] = home.run_json("search", user_text)["sessions"]
    assert [hit["kind"] for hit in card["hits"]] == ["prompt"]


def test_approved_plan_uses_heading_as_title(home):
    session = ClaudeTranscript(home).add_prompt(PLAN + PLAN_EPILOGUE, origin={"kind": "auto-continuation"}).add_reply()
    assert (home.get_only_card()["title"], list_prompts(home, session)) == (
        "Split the cart",
        ["# Split the cart\n\n1. Move it."],
    )


@pytest.mark.parametrize(("second_root", "prompt_count"), [(PLAN, 2), ("Fix the till", 1)])
def test_second_root_hides_earlier_turns_only_on_rewind(home, second_root, prompt_count):
    session = (
        ClaudeTranscript(home)
        .add_prompt(parentUuid=None)
        .add_reply()
        .add_prompt(second_root, parentUuid=None)
        .add_reply()
    )
    assert len(list_prompts(home, session)) == prompt_count


def test_local_command_creates_no_title_or_card(home):
    session = ClaudeTranscript(home).add_prompt(
        "<command-name>/model</command-name>\n<command-args>opus</command-args>"
    )
    session.add_prompt("<local-command-stdout>Set model</local-command-stdout>")
    assert home.list_cards() == []
    session.add_turn()
    assert (home.get_only_card()["title"], list_prompts(home, session)) == (
        "Fix the cart",
        ["/model opus", "Fix the cart"],
    )


@pytest.mark.parametrize("has_prompt", [False, True])
@pytest.mark.parametrize("is_inline", [False, True])
def test_warm_up_counts_as_spend_without_card(home, has_prompt, is_inline):
    warm_up = ClaudeTranscript(home)
    main_path = warm_up.path
    warm_up.path = main_path if is_inline else main_path.with_name("agent-1.jsonl")
    if has_prompt:
        warm_up.add_prompt("Warmup", isSidechain=True)
    warm_up.add_reply(isSidechain=True)
    assert (home.list_cards(), home.get_totals()["input"]) == ([], 1000)
    warm_up.path = main_path
    details = home.run_json("show", warm_up.add_turn().id)["session"]
    assert (details["title"], details["agents"], details["tokens"]["input"]) == ("Fix the cart", [], 2000)


def test_orphaned_sub_agent_shows_its_transcript(home):
    sub_agent = ClaudeTranscript(home)
    sub_agent.path = sub_agent.path.with_name("agent-1.jsonl")
    sub_agent.add_prompt("Find the callers", isSidechain=True).add_reply(isSidechain=True)
    assert list_prompts(home, sub_agent) == ["Find the callers"]


@pytest.mark.parametrize("source", [{"subagent": "review"}, {"subagent": "memory_consolidation"}])
def test_internal_codex_run_counts_as_spend_without_card(home, source):
    CodexTranscript(home, source=source).add_prompt().add_usage().finish_turn()
    assert (home.list_cards(), home.get_totals()["input"]) == ([], 1000)


def test_deleted_codex_worktrees_group_under_their_repository(home):
    def add_session(directory, url=None):
        session = write_single_turn(CodexTranscript, home, project=directory, git={"repository_url": url})
        return session.id

    expected = {
        add_session(".codex/worktrees/1/shop/api", "git@example.test:team/shop.git"): "work/store",
        add_session(".codex/worktrees/2/blog"): "blog",
        add_session(".codex/worktrees/3/wiki", "https://example.test/team/wiki"): ".codex/worktrees/wiki",
        add_session(".codex/worktrees/4/wiki", "https://example.test/team/wiki"): ".codex/worktrees/wiki",
        add_session("wiki", "https://example.test/other/wiki"): "wiki",
        add_session("work/store", "https://dev:secret@example.test/team/shop"): "work/store",
        ClaudeTranscript(home, "blog").add_turn().id: "blog",
    }
    repositories = {card["id"]: card["repository"] for card in home.list_cards()}
    assert repositories == {card_id: str(home.path / directory) for card_id, directory in expected.items()}
    assert b"secret" not in (home.data_directory / "history.db").read_bytes()


def test_every_printed_id_is_accepted(home):
    session_ids = ["abc\x01def", "first-1234567", "run-aaaabbbb", "job-aaaabbbb", "ccccdddd-1", "x-ccccdddd"]
    for session_id in session_ids:
        ClaudeTranscript(home, session_id=session_id).add_turn()
    table_ids = [line.split()[0] for line in home.run_text("list", "--all").splitlines()[1:]]
    json_ids = [card["id"] for card in home.list_cards()]
    assert len(json_ids) == len(session_ids)
    for printed_ids in (table_ids, json_ids):
        assert [home.run_json("show", printed_id)["session"]["id"] for printed_id in printed_ids] == json_ids


@pytest.mark.parametrize("agent", [ClaudeTranscript, CodexTranscript, GeminiTranscript, PiTranscript])
@pytest.mark.parametrize("file_format", ["array", "indented array", "utf-16"])
def test_transcript_in_unexpected_format_is_reported(home, agent, file_format):
    session = write_single_turn(agent, home)
    text = session.path.read_text()
    array = json.dumps(
        [json.loads(line) for line in text.splitlines()], indent=2 if "indented" in file_format else None
    )
    session.path.write_bytes(text.strip().encode("utf-16") if file_format == "utf-16" else array.encode())
    assert list(home.get_diagnostics()) == [str(session.path)]
    assert "may have held spend" in home.run_text("usage")


def test_malformed_field_drops_only_that_field(home):
    blocks = [
        {"type": "text", "text": "Writing."},
        {"type": "text", "text": 5},
        None,
        {"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": "/x/report.md"}},
        {"type": "tool_use", "id": "2", "name": "Bash", "input": {"command": "ls", "description": [1]}},
        {"type": "tool_use", "id": "3", "name": "TodoWrite", "input": {"todos": [7, {"content": "Ship"}]}},
    ]
    session = ClaudeTranscript(home).add_prompt().add_reply(blocks)
    steps = home.run_json("show", session.id)["session"]["transcript"]["steps"]
    assert [step["text"] for step in steps] == ["Fix the cart", "Writing.", "/x/report.md", "ls", "pending: Ship"]


def test_gemini_message_of_unknown_type_is_counted_and_reported(home):
    session = GeminiTranscript(home).add_prompt().add_reply(type="model")
    assert home.get_totals()["input"] == 1000
    assert "model (1)" in home.get_diagnostics()[str(session.path)]
