"""SVG snapshots of the demo. `make snapshots` regenerates them; review each one that changes."""

import asyncio
import re
import time
from pathlib import Path

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from agent_inbox.demo.backend import DemoBackend
from agent_inbox.tui.app import InboxApp
from agent_inbox.tui.keymap import Keymap

NOW = 1_799_078_400
SNAPSHOT_CASES = {
    "wide": ((160, 45), "dark", []),
    "standard": ((80, 24), "dark", ["j"]),
    "narrow": ((45, 30), "dark", []),
    "phone": ((40, 15), "dark", []),
    "light": ((80, 24), "light", []),
    "high-contrast": ((45, 30), "high-contrast", ["enter"]),
    "economy": ((45, 30), "dark", ["e"]),
    "snooze": ((40, 15), "dark", ["z"]),
} | {
    f"{tab}-{name}": (size, "dark", ["j", "j", "enter", *"]" * index])
    for index, tab in enumerate(("details", "files", "tests", "transcript", "workspace"))
    for name, size in (("wide", (120, 30)), ("narrow", (45, 30)))
}


class SvgSnapshotExtension(SingleFileSnapshotExtension):
    file_extension = "svg"
    _write_mode = WriteMode.TEXT

    @classmethod
    def dirname(cls, *, test_location):
        return str(Path(__file__).parents[2] / "snapshots")


@pytest.fixture(autouse=True)
def neutral_environment(monkeypatch, home):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.setenv("HOME", str(home.path))
        patch.setenv("TERM", "xterm-256color")
        patch.setenv("COLORTERM", "truecolor")
        patch.delenv("NO_COLOR", raising=False)
        time.tzset()
        yield
    time.tzset()


async def capture_screenshot(app, size, keys):
    async with app.run_test(size=size) as pilot:
        for step in (pilot.pause(), pilot.press(*keys)):
            await step
            await pilot.pause()
            # Loading a tab starts another worker, which highlights its code.
            while app.workers:
                await app.workers.wait_for_complete()
                await pilot.pause()
        await pilot.wait_for_scheduled_animations()
        # Rich puts a checksum in every class name, which would change every line of a diff.
        svg = re.sub(r"terminal-\d+", "terminal", app.export_screenshot(simplify=True))
        # Some viewers of the README's picture would drop leading spaces.
        return svg.replace("<svg ", '<svg xml:space="preserve" ', 1)


@pytest.mark.parametrize("name", SNAPSHOT_CASES)
def test_screen(snapshot, name):
    size, theme, keys = SNAPSHOT_CASES[name]
    backend = DemoBackend(lambda: NOW)
    screenshot = asyncio.run(capture_screenshot(InboxApp(backend, Keymap({}), theme), size, keys))
    backend.stop()
    assert screenshot == snapshot(extension_class=SvgSnapshotExtension)
