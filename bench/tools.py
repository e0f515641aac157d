"""The commands and index directories of each benchmarked tool."""

import shutil
from pathlib import Path

from bench import peers, probes
from tests.lab.make_store import VERBS, VOCABULARY
from tests.support.home import COMMAND

PRODUCT = "ours"
TITLE_PATTERN = rf"({'|'.join(VERBS)}) (the )?({'|'.join(VOCABULARY)})"
REPORT_ARGUMENTS = {
    PRODUCT: ["usage", "--json"],
    "ccusage": ["daily", "--json", "--offline", "-z", "UTC"],
    "tokscale": ["graph", "--no-spinner"],
    "agentsview": ["usage", "daily", "--json", "--offline", "--all"],
}
INDEX_DIRECTORIES = {
    PRODUCT: [".local/share/agent-inbox"],
    "tokscale": [".config/tokscale"],
    "agentsview": [".agentsview"],
    "4top": [".cache/4top", ".local/state/4top", ".local/share/4top"],
}


def get_executable(tool):
    return COMMAND if tool == PRODUCT else peers.find_executable(tool)


def build_report_command(tool):
    return [get_executable(tool), *REPORT_ARGUMENTS[tool]]


def delete_index(tool):
    for name in INDEX_DIRECTORIES.get(tool, ()):
        shutil.rmtree(Path.home() / name, ignore_errors=True)


def build_index(tool):
    if tool in REPORT_ARGUMENTS:
        probes.time_command([get_executable(tool), "sync"] if tool == "agentsview" else build_report_command(tool))
