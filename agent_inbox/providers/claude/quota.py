"""Claude Code's quota, from its status line command. That runs several times a second, so this imports little."""

import json
import os
import sys
import time
import zlib

lazy from agent_inbox.model.usage import QuotaWindow

_MAX_SESSIONS = 200
_WINDOW_MINUTES = {"five_hour": 300, "seven_day": 10_080}


def _get_quota_path(directory: str, root: str) -> str:
    return os.path.join(directory, f"quota-{zlib.crc32(os.fsencode(root)):08x}.json")


def load_quota(directory: str, root: str) -> list[QuotaWindow]:
    """Return the windows that `record_quota` stored in `directory` for `root`."""
    try:
        with open(_get_quota_path(directory, root), "rb") as file:
            record = json.load(file)
    except FileNotFoundError:
        return []
    return [
        QuotaWindow("claude", root, minutes, float(window[0]), window[1] and float(window[1]), float(record["at"]))
        for name, minutes in _WINDOW_MINUTES.items()
        if (window := record["windows"].get(name))
    ]


def record_quota(directory: str, root: str) -> None:
    status, path = json.load(sys.stdin.buffer), _get_quota_path(directory, root)
    windows = {
        name: [float(window["used_percentage"]), window.get("resets_at") and float(window["resets_at"])]
        for name, window in (status.get("rate_limits") or {}).items()
        if isinstance(window, dict) and window.get("used_percentage") is not None
    }
    try:
        with open(path, "rb") as file:
            fingerprints = json.load(file)["seen"]
    except OSError, ValueError, LookupError:
        fingerprints = {}
    # An idle session repeats its last values. They are fresh only if the session has received a response since.
    session_id, fingerprint = status["session_id"], [windows, (status.get("cost") or {}).get("total_api_duration_ms")]
    if not windows or fingerprints.pop(session_id, None) == fingerprint:
        return
    fingerprints = dict([*fingerprints.items(), (session_id, fingerprint)][-_MAX_SESSIONS:])
    os.makedirs(directory, mode=0o700, exist_ok=True)
    with open(
        os.open(temporary_path := f"{path}.{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w"
    ) as output_file:
        json.dump({"at": time.time(), "windows": windows, "seen": fingerprints}, output_file)
    os.replace(temporary_path, path)
