"""The private parts of Textual that the board depends on."""

import asyncio
import io
import re
import sys
from pathlib import Path

import pytest
from textual.app import App
from textual.drivers.headless_driver import HeadlessDriver
from textual.drivers.linux_driver import LinuxDriver

from agent_inbox.tui import textual_internals


def test_xterm_parser_decodes_keys():
    parser = textual_internals.create_xterm_parser()
    assert [event.key for event in parser.feed("a\x1b[A")] == ["a", "up"]
    assert list(parser.tick()) == []


def test_sequence_reaches_the_driver(monkeypatch):
    writes = []
    monkeypatch.setattr(HeadlessDriver, "write", lambda _, data: writes.append(data))

    async def write_sequence(pilot):
        textual_internals.write_to_terminal(pilot.app, "\a")
        pilot.app.exit()

    App().run(headless=True, auto_pilot=write_sequence)
    assert "\a" in writes


def test_driver_gives_the_wrapped_stream_to_its_writer_thread(monkeypatch):
    class WriterStarted(Exception):
        pass

    def record_writer_stream(stream):
        streams.append(stream)
        raise WriterStarted

    def wrap_stream(stream):
        streams.append(stream)
        return wrapper

    async def start_driver():
        driver = LinuxDriver(App())
        textual_internals.wrap_output_stream(driver, wrap_stream)
        # The writer is created before the driver changes any terminal setting.
        with pytest.raises(WriterStarted):
            driver.start_application_mode()

    streams, wrapper = [], io.StringIO()
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("os.isatty", lambda _: False)
    monkeypatch.setattr("textual.drivers.linux_driver.WriterThread", record_writer_stream)
    asyncio.run(start_driver())
    assert streams == [sys.__stderr__, wrapper]


def test_crash_prints_only_the_custom_report(capfd):
    class FailingApp(textual_internals.CrashReportingApp):
        def format_crash_report(self, error):
            return f"report of {type(error).__name__}"

        def on_mount(self):
            raise ValueError("secret")

    app = FailingApp()
    app.run(headless=True)
    assert (app.return_code, "".join(capfd.readouterr()).strip()) == (1, "report of ValueError")


def test_no_other_module_imports_a_private_textual_module():
    paths = Path(textual_internals.__file__).parent.rglob("*.py")
    matching_names = [path.name for path in paths if re.search(r"textual[\w.]*\._|\bapp\._", path.read_text())]
    assert matching_names == ["textual_internals.py"]
