"""The tools that Agent Inbox is compared with, installed under .cache/peers."""

import platform
import subprocess
import sys

from tests.lab.sandbox import REPOSITORY_ROOT

INSTALL_DIRECTORY = REPOSITORY_ROOT / ".cache/peers"
_ARCH = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
_NPM_PACKAGES = {
    "ccusage": f"@ccusage/ccusage-linux-{_ARCH}@20.0.24",
    "tokscale": f"@tokscale/cli-linux-{_ARCH}-gnu@4.17.0",
}
_PYPI_PACKAGES = {"agentsview": "agentsview==0.46.1", "4top": "4top==0.2.0a9"}
ENVIRONMENT_VARIABLES = {
    "TOKSCALE_PRICING_CACHE_ONLY": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
    "AGENTSVIEW_NO_DAEMON": "1",
}


def find_executable(name):
    return next((str(path) for path in (INSTALL_DIRECTORY / name).glob(f"**/bin/{name}")), None)


def install_peers():
    for name, package in _NPM_PACKAGES.items():
        if not find_executable(name):
            subprocess.run(["npm", "install", "--silent", "--prefix", INSTALL_DIRECTORY / name, package], check=True)
            subprocess.run(["chmod", "+x", find_executable(name)], check=True)
    for name, package in _PYPI_PACKAGES.items():
        if not find_executable(name):
            subprocess.run([sys.executable, "-m", "venv", INSTALL_DIRECTORY / name], check=True)
            subprocess.run([INSTALL_DIRECTORY / name / "bin/pip", "install", "-q", package], check=True)
