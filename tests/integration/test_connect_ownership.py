"""`connect` and `disconnect` change only managed content, regardless of edits to the files between the two."""

import json
import os
import shutil
import site
import subprocess
import sys
import tomllib

import pytest
import tomli_w

from tests.integration.test_connect import AGENT_DIRECTORIES, STATUS_LINE_INPUT, get_integration_statuses
from tests.support.programs import UNPRIVILEGED_WRAPPER

PLUGIN, EXTENSION = ".claude/skills/agent-inbox", ".gemini/extensions/agent-inbox"
SETTINGS, CONFIG = ".claude/settings.json", ".codex/config.toml"
POLICY, SCRIPT = ".gemini/policies/agent-inbox.toml", ".pi/agent/extensions/agent-inbox.js"
ORIGINALS = {
    SETTINGS: '{"statusLine": {"type": "command", "command": "echo mine"}}\n',
    CONFIG: 'model = "gpt"\n',
}
CONNECTED = dict.fromkeys(AGENT_DIRECTORIES, (True, False))
FOREIGN_SERVER = {"command": "python", "args": ["-m", "agent_inbox", "mcp"], "env": {"TOKEN": "only-copy"}}
USER_HOOK = {"type": "command", "command": "notify-send hello"}


@pytest.fixture(autouse=True)
def agent_directories(home):
    for directory in AGENT_DIRECTORIES.values():
        home.make_directory(directory)
    for name, text in ORIGINALS.items():
        home.write_file(name, text)


def read_files(home):
    paths = (path for directory in AGENT_DIRECTORIES.values() for path in (home.path / directory).rglob("*"))
    return {str(path.relative_to(home.path)): path.read_bytes().decode() for path in paths if path.is_file()}


def read_json(home, name):
    return json.loads((home.path / name).read_text())


def replace_text(home, name, old, new):
    text = read_files(home)[name]
    assert old in text
    home.write_file(name, text.replace(old, new))


def simulate_move(home):
    for name, text in read_files(home).items():
        home.write_file(name, text.replace(sys.executable, "/gone/bin/python"))


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("codex", CONFIG, tomli_w.dumps({"mcp_servers": {"agent-inbox": FOREIGN_SERVER}})),
        ("claude", f"{PLUGIN}/.claude-plugin/plugin.json", '{"name": "agent-inbox", "version": "0.1.0"}'),
        ("claude", f"{PLUGIN}/.mcp.json", json.dumps({"mcpServers": {"agent-inbox": FOREIGN_SERVER}})),
        ("claude", f"{PLUGIN}/hooks/hooks.json", json.dumps({"hooks": {"Stop": [{"hooks": [USER_HOOK]}]}})),
        ("claude", f"{PLUGIN}/SKILL.md", "A skill with the same name"),
        ("gemini", f"{EXTENSION}/gemini-extension.json", json.dumps({"mcpServers": {"agent-inbox": FOREIGN_SERVER}})),
        ("gemini", f"{EXTENSION}/GEMINI.md", "Other instructions"),
        ("pi", SCRIPT, "export default function (pi) { pi.other(); }"),
    ],
    ids=lambda value: value.rpartition("/")[2][:24],
)
def test_foreign_file_is_preserved_and_other_agents_connect(home, agent, name, text):
    home.write_file(name, text)
    before = read_files(home)
    assert home.run_text("disconnect") == "Nothing was connected.\n"
    error = home.run_expecting_error("connect", "--yes")
    assert "did not write" in error and "only-copy" not in error
    assert get_integration_statuses(home) == CONNECTED | {agent: (False, False)}
    assert read_files(home)[name] == text
    home.run_text("disconnect")
    assert read_files(home) == before


def test_foreign_server_that_replaced_the_managed_entry_is_preserved(home):
    home.run_text("connect", "--yes")
    text = tomli_w.dumps({"mcp_servers": {"agent-inbox": FOREIGN_SERVER}})
    manifest = json.dumps({"name": "agent-inbox", "version": "3", "mcpServers": {"agent-inbox": FOREIGN_SERVER}})
    replaced = {CONFIG: text, f"{EXTENSION}/gemini-extension.json": manifest}
    for name, content in replaced.items():
        home.write_file(name, content)
    home.run_text("disconnect")
    assert read_files(home) == ORIGINALS | replaced


def reformat_file(name, text):
    if name.endswith(".json"):
        return json.dumps(json.loads(text), indent="\t", sort_keys=True)
    if name.endswith(".toml"):
        return tomli_w.dumps(tomllib.loads(text))
    return text.replace(". ", ".\n") if name.endswith(".md") else text.replace("\n  ", "\n\t")


def convert_to_windows(name, text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.mark.parametrize("transform", [reformat_file, convert_to_windows])
def test_reformatted_files_are_upgraded_and_removed(home, transform):
    home.run_text("connect", "--yes")
    for name, text in read_files(home).items():
        home.write_file(name, transform(name, text))
    edited = read_files(home)
    assert home.run_text("connect").count("already connected") == 4
    simulate_move(home)
    home.run_text("connect", "--yes")
    # Only pi's module is rewritten completely.
    assert read_files(home) | {SCRIPT: ""} == edited | {SCRIPT: ""}
    assert get_integration_statuses(home) == CONNECTED
    home.run_text("disconnect")
    assert read_files(home) == {name: transform(name, text) for name, text in ORIGINALS.items()}


def test_additions_to_managed_files_persist_through_upgrade_disconnect_and_reconnect(home):
    home.run_text("connect", "--yes")
    for name in f"{PLUGIN}/hooks/hooks.json", f"{EXTENSION}/hooks/hooks.json":
        document = read_json(home, name)
        document["hooks"]["SessionStart"][0]["hooks"][0]["timeout"] = 77
        document["hooks"]["SessionStart"][0]["hooks"].append(USER_HOOK)
        home.write_file(name, json.dumps(document))
    for name in f"{PLUGIN}/.mcp.json", f"{EXTENSION}/gemini-extension.json":
        document = read_json(home, name)
        document["mcpServers"]["agent-inbox"]["env"]["PROXY"] = "x"
        document["mcpServers"]["mail"] = FOREIGN_SERVER
        home.write_file(name, json.dumps(document))
    additions = {
        f"{EXTENSION}/GEMINI.md": "Be brief.\n",
        POLICY: '[[rule]]\ntoolName = "shell" # Mine\ndecision = "deny"\n',
    }
    for name, text in additions.items():
        home.write_file(name, f"{read_files(home)[name]}\n{text}")
    edited = read_files(home)
    simulate_move(home)
    home.run_text("connect", "--yes")
    assert read_files(home) == edited

    home.run_text("disconnect")
    assert get_integration_statuses(home) == dict.fromkeys(AGENT_DIRECTORIES, (False, False))
    assert additions.items() < read_files(home).items()
    for directory in PLUGIN, EXTENSION:
        assert read_json(home, f"{directory}/hooks/hooks.json") == {"hooks": {"SessionStart": [{"hooks": [USER_HOOK]}]}}
    for name in f"{PLUGIN}/.mcp.json", f"{EXTENSION}/gemini-extension.json":
        assert read_json(home, name)["mcpServers"] == {"mail": FOREIGN_SERVER}
    assert read_json(home, f"{PLUGIN}/.claude-plugin/plugin.json")["name"] == "agent-inbox"
    assert "only-copy" not in (home.data_directory / "connections.json").read_text()

    disconnected = read_files(home)
    home.run_text("connect", "--yes")
    assert get_integration_statuses(home) == CONNECTED
    assert "request_approval" in read_files(home)[f"{EXTENSION}/GEMINI.md"]
    home.run_text("disconnect")
    assert read_files(home) == disconnected


def test_edited_pi_extension_is_backed_up(home):
    home.run_text("connect", "pi", "--yes")
    replace_text(home, SCRIPT, "  let link;", "  let link; // Mine")
    edited = read_files(home)[SCRIPT]
    assert "agent-inbox.js.1.bak" in home.run_text("disconnect")
    assert read_files(home) == ORIGINALS | {f"{SCRIPT}.1.bak": edited}


def test_restricted_policy_rule_is_not_widened_or_removed(home):
    home.run_text("connect", "gemini", "--yes")
    replace_text(home, POLICY, '"notify_human", ', "")
    edited = read_files(home)[POLICY]
    home.run_text("connect", "gemini", "--yes")
    assert read_files(home)[POLICY] == edited
    home.run_text("disconnect")
    assert read_files(home) == ORIGINALS | {POLICY: edited}


ARGUMENTS = '["-P", "-m", "agent_inbox", "mcp"]'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'a = nan\n\n  [ "mcp_servers" . \'agent-inbox\' ] # One\ncommand = "/gone#1" # Two\n\n# Three\n'
            'args = [\n"-P",\n"-m",\n"agent_inbox",\n"mcp",\n]\nstartup_timeout_sec = 77\n\n[tui]\nx = 1\n\n'
            '[mcp_servers.agent-inbox.env]\nCODEX_HOME = "/old"\n\n# Four\n[b]\n',
            "a = nan\n\n# One\n# Two\n\n# Three\n\n[tui]\nx = 1\n\n# Four\n[b]\n",
        ),
        (
            "[mcp_servers]\n# Mine\n"
            f'agent-inbox = {{command = "/gone", args = {ARGUMENTS}, startup_timeout_sec = 77}}\n'
            'mail = {command = "mail"}\n',
            '[mcp_servers]\n# Mine\nmail = {command = "mail"}\n',
        ),
        (
            f'mcp_servers.agent-inbox.command = "/gone"\nmcp_servers.agent-inbox.args = {ARGUMENTS}\n'
            'mcp_servers.agent-inbox.startup_timeout_sec = 77\nnote = """\n[mcp_servers.agent-inbox]\n"""\n',
            'note = """\n[mcp_servers.agent-inbox]\n"""\n',
        ),
    ],
    ids=["tables", "inline", "dotted"],
)
def test_managed_codex_entry_is_edited_in_any_toml_form(home, text, expected):
    config = home.write_file(CONFIG, text)
    home.run_text("connect", "codex", "--yes")
    entry = tomllib.loads(config.read_text())["mcp_servers"]["agent-inbox"]
    assert (entry["command"], entry["startup_timeout_sec"]) == (sys.executable, 77)
    assert entry["env"] == {name: home.environment[name] for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME")}
    home.run_text("disconnect")
    assert config.read_text() == expected


@pytest.mark.parametrize(
    ("original", "old", "new", "expected"),
    [
        ("{}", '"type"', '"padding": 0, "type"', "{}"),
        ('{"a": 1}', '"statusLine"', '// Mine\n"statusLine"', '{\n  // Mine\n"a": 1}'),
        ("{}", '"type"', '/* Mine */ "type"', "{\n/* Mine */}"),
        ("{}", 'esac; :"', 'esac; date"', '{\n  "statusLine": {"type": "command", "command": "date"}}'),
        (ORIGINALS[SETTINGS], "echo mine", "echo new", ORIGINALS[SETTINGS].replace("mine", "new")),
        (
            ORIGINALS[SETTINGS],
            '\\n)"',
            '\\n) | rev"',
            ORIGINALS[SETTINGS].replace("echo mine", "(\\necho mine\\n) | rev"),
        ),
        (ORIGINALS[SETTINGS], "}}", "},\n// Mine\n}", ORIGINALS[SETTINGS].replace("}}", "},\n// Mine\n}")),
    ],
    ids=["key", "line-comment", "block-comment", "own-command", "inner-command", "pipe", "trailing-comma"],
)
def test_edited_status_line_is_upgraded_and_unwrapped(home, original, old, new, expected):
    path = home.write_file(SETTINGS, original)
    home.run_text("connect", "claude", "--yes")
    replace_text(home, SETTINGS, old, new)
    edited = path.read_text()
    simulate_move(home)
    home.run_text("connect", "claude", "--yes")
    assert path.read_text() == edited
    home.run_text("disconnect")
    assert read_files(home) == ORIGINALS | {SETTINGS: expected}


def test_replaced_status_line_is_preserved(home):
    home.run_text("connect", "--yes")
    wrapper = read_json(home, SETTINGS)["statusLine"]
    text = json.dumps({"statusLine": {"type": "command", "command": "other"}, "savedStatusLine": wrapper})
    home.write_file(SETTINGS, text)
    assert "Kept an edited Agent Inbox command" in home.run_text("disconnect")
    assert read_files(home) == ORIGINALS | {SETTINGS: text}


def test_invalid_file_does_not_block_other_edits(home):
    home.run_text("connect", "--yes")
    text = read_files(home)[SETTINGS]
    home.write_file(SETTINGS, text + "}")
    assert "settings.json: not valid JSON" in home.run_expecting_error("disconnect")
    assert read_files(home) == ORIGINALS | {SETTINGS: text + "}"}
    home.write_file(SETTINGS, text)
    home.run_text("disconnect")
    assert read_files(home) == ORIGINALS


def test_read_only_file_and_missing_agent_do_not_block_other_agents(home):
    (home.path / CONFIG).chmod(0o444)
    shutil.rmtree(home.path / ".gemini")
    result = home.run_command("connect", "codex", "gemini", "pi", "--yes", wrapper=UNPRIVILEGED_WRAPPER)
    assert result.returncode == 1
    assert "config.toml: Permission denied" in result.stderr and "no directory for gemini" in result.stderr
    assert get_integration_statuses(home) == {"claude": (False, False), "codex": (False, False), "pi": (True, False)}


@pytest.mark.parametrize("record", ["", '{"folders": 3', "[]"])
def test_corrupt_installation_record_does_not_prevent_disconnect(home, record):
    home.run_text("connect", "--yes")
    (home.data_directory / "connections.json").write_text(record)
    assert get_integration_statuses(home) == CONNECTED
    home.run_text("disconnect")
    assert read_files(home) == ORIGINALS
    assert not (home.path / PLUGIN).exists()


def test_links_and_modes_are_preserved_for_every_file(home):
    home.run_text("connect", "--yes")
    targets = {name: home.make_directory("dotfiles") / str(index) for index, name in enumerate(read_files(home))}
    for name, target in targets.items():
        (home.path / name).rename(target).chmod(0o640)
        (os.link if name == CONFIG else os.symlink)(target, home.path / name)
    simulate_move(home)
    for command, is_connected in (["connect", "--yes"], True), (["disconnect"], False), (["connect", "--yes"], True):
        home.run_text(*command)
        assert get_integration_statuses(home) == dict.fromkeys(AGENT_DIRECTORIES, (is_connected, False))
        assert all((home.path / name).samefile(target) for name, target in targets.items())
        assert {target.stat().st_mode & 0o777 for target in targets.values()} == {0o640}


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_first_release_files_are_upgraded_and_removed(home, is_upgraded):
    home.copy_test_data("connected-first-release")
    record = home.data_directory / "connections.json"
    record.write_text(record.read_text().replace("/home/dev", str(home.path)))
    assert get_integration_statuses(home) == dict.fromkeys(AGENT_DIRECTORIES, (True, True))
    if is_upgraded:
        home.run_text("connect", "--yes")
        assert get_integration_statuses(home) == CONNECTED
        assert "first-release" not in str(read_files(home))
    home.run_text("disconnect")
    assert read_files(home) == ORIGINALS
    assert os.listdir(home.path / ".gemini") == []


@pytest.mark.parametrize("removed_path", ["", "lib"], ids=["interpreter", "package"])
def test_installed_commands_exit_cleanly_after_the_installation_is_removed(home, removed_path):
    installation = home.path / "it's installed"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", installation], check=True)
    [packages] = installation.glob("lib/*/site-packages")
    (packages / "product.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
    command = [installation / "bin/python", "-P", "-m", "agent_inbox"]
    for arguments in ["connect", "--yes"], ["away", "on"]:
        subprocess.run([*command, *arguments], env=home.environment, check=True, capture_output=True)
    shutil.rmtree(installation / removed_path)

    def run_shell(script):
        options = {
            "env": home.environment,
            "cwd": home.path,
            "input": STATUS_LINE_INPUT,
            "capture_output": True,
            "text": True,
        }
        result = subprocess.run(script, shell=True, **options)
        return result.returncode, result.stdout, result.stderr

    hook_tables = (read_json(home, f"{directory}/hooks/hooks.json")["hooks"] for directory in (PLUGIN, EXTENSION))
    hooks = [
        hook["command"]
        for hook_table in hook_tables
        for groups in hook_table.values()
        for group in groups
        for hook in group["hooks"]
    ]
    assert {run_shell(hook_command) for hook_command in hooks if not hook_command.startswith("echo ")} == {(0, "", "")}
    assert run_shell(read_json(home, SETTINGS)["statusLine"]["command"]) == (0, "mine\n", "")
    home.run_text("disconnect")
    assert read_files(home) == ORIGINALS
