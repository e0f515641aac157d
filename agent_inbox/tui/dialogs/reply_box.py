"""The dialog in which the user writes to an agent."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.content import Content
from textual.timer import Timer
from textual.widgets import Static, TextArea

from agent_inbox.log import log_exception
from agent_inbox.text import sanitize_text
from agent_inbox.tui import external
from agent_inbox.tui.dialogs.base import Dialog, create_frame, create_hint_bar, create_label

_SAVE_DELAY_SECONDS = 0.3
_NEW_LINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")


class _ReplyField(TextArea):
    def on_key(self, event: events.Key) -> None:
        if event.key not in ("enter", "tab", "escape", *_NEW_LINE_KEYS):
            return
        event.stop().prevent_default()
        box = self.query_ancestor(ReplyBox)
        row, column = self.cursor_location
        if event.key in _NEW_LINE_KEYS:
            self.insert("\n")
        elif event.key == "enter" and self.document.get_line(row)[:column].endswith("\\"):
            self.replace("\n", (row, column - 1), (row, column))
        else:
            {"enter": box.submit_text, "tab": box.open_editor, "escape": box.action_cancel}[event.key]()

    def on_paste(self, event: events.Paste) -> None:
        event.stop().prevent_default()
        self.replace(event.text, *self.selection)


class ReplyBox(Dialog[str]):
    DEFAULT_CSS = """
    ReplyBox TextArea { height: auto; min-height: 3; max-height: 45vh; scrollbar-size-vertical: 1; }
    ReplyBox .note { max-height: 4; color: $secondary; }
    """

    def __init__(self, title: str, note: str, draft: str, save_draft: Callable[[str], None]) -> None:
        super().__init__()
        self._title, self._note, self._save_draft = title, note, save_draft
        self._field = _ReplyField(sanitize_text(draft), compact=True, highlight_cursor_line=False)
        self._field.cursor_blink = False
        self._save_timer: Timer | None = None

    def compose(self) -> ComposeResult:
        with create_frame(self._title):
            yield create_label(self._note, classes="note")
            yield self._field
            yield create_hint_bar(enter="send", escape="save draft")
            yield create_hint_bar(**{"tab": "$EDITOR", "ctrl+j": "new line"})

    def on_mount(self) -> None:
        self._field.move_cursor(self._field.document.end)

    def on_text_area_changed(self) -> None:
        self._save_timer = self._save_timer or self.set_timer(_SAVE_DELAY_SECONDS, self._flush_draft)

    def on_unmount(self) -> None:
        # The app can exit before the timer fires.
        if self._save_timer:
            self._save_draft(self._field.text)

    def _flush_draft(self) -> None:
        self._save_timer = None
        if self.app.screen is self:
            self._save_draft(self._field.text)

    def action_cancel(self) -> None:
        self._flush_draft()
        self.close_dialog(None)

    def submit_text(self) -> None:
        self._flush_draft()
        if self._field.text.strip():
            self.close_dialog(self._field.text)

    def open_editor(self) -> None:
        try:
            self._field.text = _edit_text(self.app, self._field.text)
        except (OSError, ValueError, SuspendNotSupported) as error:
            log_exception("tui.open_editor", error)
            self.query_one(".note", Static).update(Content(sanitize_text(f"The editor did not open: {error}")))
        self._field.move_cursor(self._field.document.end)
        self._flush_draft()


def _edit_text(app: App[object], text: str) -> str:
    with TemporaryDirectory(prefix="agent-inbox-") as directory:
        path = Path(directory, "reply.md")
        path.write_text(text, encoding="utf-8")
        external.run_editor(app, str(path))
        return sanitize_text(path.read_text(encoding="utf-8-sig", errors="replace")).rstrip("\n")
