"""Installation of each distribution with each installer, outside the checkout.

These tests use the network, so only `make test-install` runs them.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.inbox import list_items
from tests.support.transcripts import ClaudeTranscript

pytestmark = pytest.mark.install
CHECKOUT = Path(__file__).parent.parent


def run_command(*command, **variables):
    result = subprocess.run(
        list(map(str, command)), env=os.environ | variables, cwd="/", capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "build", "--outdir", output_directory, CHECKOUT)
    return {
        "wheel": next(output_directory.glob("*.whl")),
        "sdist": next(output_directory.glob("*.tar.gz")),
        "git": f"git+{CHECKOUT.as_uri()}",
    }


def install_package(installer, package, install_directory):
    """Install `package` under `install_directory` and return the path of the `agent-inbox` executable."""
    python = sys.executable
    tool_directory = str(install_directory / "tools")
    bin_directory = str(install_directory / "bin")
    if installer == "pip":
        run_command(python, "-m", "venv", install_directory)
        run_command(install_directory / "bin/pip", "install", package)
    elif installer == "pipx":
        run_command(
            python,
            "-m",
            "pipx",
            "install",
            package,
            PIPX_HOME=tool_directory,
            PIPX_BIN_DIR=bin_directory,
            PIPX_MAN_DIR=tool_directory,
        )
    else:
        run_command(
            python,
            "-m",
            "uv",
            "tool",
            "install",
            "-p",
            python,
            package,
            UV_TOOL_DIR=tool_directory,
            UV_TOOL_BIN_DIR=bin_directory,
        )
    return install_directory / "bin/agent-inbox"


@pytest.mark.parametrize("installer", ["pip", "pipx", "uv"])
@pytest.mark.parametrize("package", ["wheel", "sdist", "git"])
def test_installed_package_runs_board_integrations_and_mcp_server(home, tmux, tmp_path, packages, installer, package):
    home.command = str(install_package(installer, packages[package], tmp_path / "with space"))
    ClaudeTranscript(home).add_turn()
    home.make_directory(".pi/agent")
    board = tmux.start_pane(home.command)
    board.wait_for_text("Fix the cart", "Today <$0.01")

    home.run_text("connect", "--yes")
    assert {integration["connected"] for integration in home.run_json("sources")["bridges"]} == {True}
    claude_settings = (home.path / ".claude/settings.json").read_text()
    assert (str(tmp_path / "with space") in claude_settings, str(CHECKOUT) in claude_settings) == (True, False)

    server = StdioServerParameters(command=home.command, args=["mcp"], env=home.environment, cwd=home.path)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        assert not portal.call(client.call_tool, "notify_human", {"message": "Installed"}).is_error
    assert [item["body"] for item in list_items(home, "--type", "update")] == ["Installed"]
    board.wait_for_text("Installed")
