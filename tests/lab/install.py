"""Install the real agents from npm into .cache/agents, unless they are already installed."""

import os
import subprocess
from pathlib import Path

INSTALL_DIRECTORY = Path(os.environ.get("AGENT_INBOX_LAB") or Path(__file__).parents[2] / ".cache/agents").resolve()
# Node is installed first: under an older version, npm silently selects an old pi.
PACKAGES = {
    "node": "node@26",
    "claude": "@anthropic-ai/claude-code",
    "codex": "@openai/codex",
    "gemini": "@google/gemini-cli",
    "pi": "@earendil-works/pi-coding-agent",
}
PATH = os.pathsep.join(str(INSTALL_DIRECTORY / name / "node_modules/.bin") for name in PACKAGES)


def install_agents():
    environment = os.environ | {"PATH": PATH + os.pathsep + os.environ["PATH"]}
    for name, package in PACKAGES.items():
        if not (INSTALL_DIRECTORY / name / "node_modules/.bin" / name).exists():
            command = ["npm", "install", "--no-audit", "--no-fund", "--prefix", INSTALL_DIRECTORY / name, package]
            subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    install_agents()
