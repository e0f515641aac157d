"""Which Node.js processes count as Gemini CLI."""

import json
import shlex
import shutil

import pytest

from tests.support.fake_agents import GEMINI_MODULE, PTY_MODULE
from tests.support.transcripts import GeminiTranscript
from tests.support.waiting import wait_until

WORKING_PANE_TITLE = "✦  Working… (shop)"
PNPM_STORE = "store/node_modules/.pnpm"
PNPM_MODULE = f"{PNPM_STORE}/@lydell+node-pty-linux-x64@1.1.0/{PTY_MODULE}"


def write_dependent_package(home, directory):
    home.write_file(f"{directory}/package.json", json.dumps({"optionalDependencies": {"@lydell/node-pty": "1.1.0"}}))


def get_state_with_process_pair(home, fake_agents, module):
    fake_agents.start_node_pair(module)
    GeminiTranscript(home).add_prompt()
    return home.get_only_card()["state"]


@pytest.mark.parametrize(
    ("module", "dependents", "expected"),
    [
        (GEMINI_MODULE, [], "unknown"),
        (f"npx/{PTY_MODULE}", ["npx/node_modules/@google/gemini-cli"], "unknown"),
        ("shop/node_modules/@rollup/rollup.node", ["shop/node_modules/@google/gemini-cli"], "ended"),
        (f"lib/node_modules/@qwen-code/qwen-code/{PTY_MODULE}", ["lib/node_modules/@google/gemini-cli"], "ended"),
        (f"bun/{PTY_MODULE}", ["bun/node_modules/@google/gemini-cli", "bun/node_modules/other-agent"], "ended"),
        (f"shop/{PTY_MODULE}", ["shop/node_modules/@google/gemini-cli", "shop"], "ended"),
    ],
    ids=["global", "hoisted", "dev-server", "other-agent", "shared-with-an-agent", "shared-with-the-project"],
)
def test_process_pair_matches_only_with_gemini_module(home, fake_agents, module, dependents, expected):
    for directory in dependents:
        write_dependent_package(home, directory)
    assert get_state_with_process_pair(home, fake_agents, module) == expected


@pytest.mark.parametrize(("entry", "expected"), [("@google+gemini-cli@0.72.0", "unknown"), ("other@1.0.0", "ended")])
def test_pnpm_store_module_matches_only_if_gemini_depends_on_it(home, fake_agents, entry, expected):
    for name in entry, "@lydell+node-pty@1.1.0":
        home.make_directory(f"{PNPM_STORE}/{name}/node_modules/@lydell/node-pty")
    assert get_state_with_process_pair(home, fake_agents, PNPM_MODULE) == expected


def test_process_is_detected_after_package_upgrade(home, fake_agents):
    fake_agents.start_node_pair()
    shutil.rmtree(home.path / "lib")
    GeminiTranscript(home).add_prompt()
    assert home.get_only_card()["state"] == "unknown"


def test_unrelated_process_pair_does_not_mark_turn_scripted(home, tmux, fake_agents):
    home.list_cards()
    fake_agents.start_node_pair("shop/node_modules/vite/addon.node")
    pane = tmux.start_pane(*fake_agents.build_node_pair_command(GEMINI_MODULE), cwd="shop")
    pane.wait_for_text("ready")
    tmux("select-pane", "-t", pane.id, "-T", WORKING_PANE_TITLE)
    session = GeminiTranscript(home).add_prompt()
    assert home.get_only_card()["state"] == "working"
    pane.close()
    wait_until(lambda: home.get_only_card()["state"] == "ended")
    session.add_reply()
    assert home.get_only_card()["unread"]


def test_stale_pane_title_does_not_identify_next_program(home, tmux, fake_agents):
    pane = tmux.start_pane(*fake_agents.build_node_pair_command("shop/node_modules/vite/addon.node"), cwd="shop")
    pane.wait_for_text("ready")
    tmux("select-pane", "-t", pane.id, "-T", WORKING_PANE_TITLE)
    GeminiTranscript(home).add_prompt()
    assert home.get_only_card()["state"] == "ended"


def test_pane_title_does_not_apply_to_background_job(home, tmux, fake_agents):
    node_command = fake_agents.build_command("node")
    shell = tmux.start_pane("bash", "--norc", cwd="shop")
    shell.type_text(f"{shlex.join(node_command[-2:])} & {shlex.join(node_command)}\r")
    wait_until(lambda: shell.get_variable("pane_current_command") == "node")
    tmux("select-pane", "-t", shell.id, "-T", WORKING_PANE_TITLE)
    GeminiTranscript(home).add_prompt()
    card = home.get_only_card()
    assert (card["state"], card["pane"]["id"]) == ("working", shell.id)
    shell.press_keys("C-c")
    wait_until(lambda: home.get_only_card()["state"] == "ended")
