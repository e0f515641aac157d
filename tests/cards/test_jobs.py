"""The card of a running job, and a failed job's priority on its card."""

import os
import subprocess
import sys

import pytest

from tests.service.test_mcp_server import register_as_claude
from tests.support.home import PROCESS_TREE_VARIABLE
from tests.support.inbox import execute_sql, list_items, start_command
from tests.support.transcripts import ClaudeTranscript


def start_job(home, name):
    """Start a job that exits when the file `name` exists."""
    process = start_command(home, "run", "--", "sh", "-c", f"echo; until test -e {name}; do sleep 0.05; done")
    process.stdout.readline()
    return process


def list_working_cards(home):
    return [card for card in home.list_cards() if card["band"] == "working"]


def test_each_job_is_a_working_card_until_it_exits(home):
    with start_job(home, "first") as first_job, start_job(home, "second"):
        try:
            cards = list_working_cards(home)
            assert [(card["state"], card["workspace"]) for card in cards] == [("working", str(home.path))] * 2
            assert home.run_json("status")["working"] == 2
            assert "still running" in home.run_expecting_error("forget", cards[0]["id"])
            home.write_file("first", "")
            first_job.wait(30)
            [card] = list_working_cards(home)
            assert "test -e second" in card["title"]
        finally:
            home.write_file("first", "")
            home.write_file("second", "")
    assert (list_working_cards(home), [item["type"] for item in list_items(home)]) == ([], ["job_finished"] * 2)
    assert not list(home.data_directory.glob("locks/job-*"))


def test_job_card_has_its_title_and_masked_command(home):
    command = ["sh", "-c", "echo; cat", "--token=a1b2c3"]
    script = f"from agent_inbox.integration.jobs import run_job; run_job({command}, 'CI')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=home.path, env=home.environment, **pipes) as process:
        process.stdout.readline()
        card = home.get_only_card()
        assert (card["title"], card["activity"]) == ("CI", "$ sh -c 'echo; cat' '--token=[masked]'")


def test_killed_run_leaves_no_working_card(home, tmux):
    home.run_text("notify", "Earlier")
    board = tmux.start_board()
    with start_job(home, "stop") as process:
        try:
            board.wait_for_text("1 working")
            process.kill()
            board.wait_for_text("Job result unknown")
            board.wait_until_absent("1 working")
        finally:
            home.write_file("stop", "")
    assert (home.get_only_card()["band"], home.run_json("status")["working"]) == ("review", 0)
    assert [item["type"] for item in list_items(home)] == ["update", "update"]


def test_row_of_a_job_that_ended_normally_posts_nothing(home):
    home.list_cards()
    execute_sql(home, "INSERT INTO jobs VALUES ('script:job-1', 'make', 'make', NULL, 1, NULL, NULL)")
    assert (home.list_cards(), execute_sql(home, "SELECT * FROM jobs")) == ([], [])


def test_job_of_an_agent_does_not_change_its_state(home):
    session = ClaudeTranscript(home).add_turn()
    with register_as_claude(home, session):
        home.environment[PROCESS_TREE_VARIABLE] = str(os.getppid())
        with start_job(home, "stop"):
            try:
                states = {card["provider"]: card["state"] for card in home.list_cards()}
            finally:
                home.write_file("stop", "")
        assert states == {"claude": "idle", "script": "working"}
        card = home.get_only_card()
        assert (card["id"], [item["type"] for item in card["items"]]) == (session.id, ["job_finished"])


@pytest.mark.parametrize(
    ("later_post", "close_command"), [(("notify", "Later"), "read"), (("run", "--title", "Later", "true"), "dismiss")]
)
@pytest.mark.parametrize("options", [(), ("--dedupe-key", "nightly")])
def test_failed_job_stays_the_primary_item_until_it_is_read(home, options, later_post, close_command):
    home.run_command("run", *options, "--title", "Nightly", "false")
    home.run_text(later_post[0], *options, *later_post[1:])
    assert "Job failed: Nightly" in home.run_text("list", COLUMNS="200")
    later_item, failed_item = list_items(home)
    assert (later_item["title"], failed_item["type"]) == ("Later", "job_failed")
    home.run_text("inbox", close_command, failed_item["id"])
    assert ": Later" in home.run_text("list", COLUMNS="200")


def test_dedupe_key_keeps_one_failure_and_one_other_result(home):
    for command in ("false", "true", "false", "true"):
        home.run_command("run", "--dedupe-key", "nightly", command)
    assert [item["type"] for item in list_items(home)] == ["job_finished", "job_failed"]
