"""The actions of the inspector's tabs."""

import os

from agent_inbox.errors import InboxError
from agent_inbox.tui import external
from agent_inbox.tui.actions import ScreenMode
from agent_inbox.tui.controllers.drafts import DraftController
from agent_inbox.tui.controllers.highlighting import HighlightScheduler
from agent_inbox.tui.controllers.prompts import Prompter
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tabs import TABS, FilesTab, TranscriptTab
from agent_inbox.views.diffs import DiffPosition, format_review_comment
from agent_inbox.views.highlighting.cache import HIGHLIGHT_CACHE


class InspectorController:
    def __init__(
        self, state: ScreenState, screen: MainScreen, keymap: Keymap, prompter: Prompter, drafts: DraftController
    ) -> None:
        self._state, self._screen, self._inspector = state, screen, screen.inspector
        self._keymap, self._prompter, self._drafts = keymap, prompter, drafts
        HIGHLIGHT_CACHE.on_miss = HighlightScheduler(self._inspector).schedule_highlighting

    def open_selected_card(self) -> None:
        """Focus the inspector. If the card matched a search by a message, show that message."""
        card = self._screen.pin_selected_card()
        self._screen.set_mode(ScreenMode.INSPECTOR)
        hit = next(iter(self._state.search_results.hits.get(card.id, ())), None)
        if hit and hit.offset is not None and card.search_snippet == hit.snippet:
            tab = self._screen.show_tab(TranscriptTab)
            assert isinstance(tab, TranscriptTab)
            tab.open_at_offset(hit.offset, max(self._state.filter.text.split(), key=len, default=""))

    def activate_target(self) -> None:
        assert self._inspector.tab
        self._inspector.tab.activate_target(self._inspector.cursor_target)

    def switch_tab(self, step: int) -> None:
        self._screen.board.pin_cursor()
        self._screen.show_tab(TABS[(TABS.index(self._inspector.tab_class) + step) % len(TABS)])

    def toggle_git_diff(self) -> None:
        self._screen.board.pin_cursor()
        tab = self._screen.show_tab(FilesTab)
        assert isinstance(tab, FilesTab)
        tab.toggle_diff_source()

    def _get_diff_position(self) -> DiffPosition:
        if not isinstance(position := self._inspector.cursor_target, DiffPosition):
            raise InboxError("select a file or a line of its diff first")
        return position

    def edit_file(self) -> None:
        position, card = self._get_diff_position(), self._screen.pin_selected_card()
        workspace = card.workspace or ""
        path = os.path.join(workspace, position.path)
        if card.host:
            raise InboxError(f"that file is on {card.host}")
        # The paths in a feed are untrusted.
        if card.run and not card.usage and not os.path.realpath(path).startswith(workspace + "/"):
            raise InboxError(f"that path is outside the feed's workspace, {workspace}")
        if not os.path.isfile(path) or not path.startswith("/"):
            raise InboxError(f"the file {path} does not exist")
        external.run_editor(self._screen.app, path, position.line_number)

    def add_comment(self) -> None:
        card, position = self._screen.pin_selected_card(), self._get_diff_position()

        def append_comment(text: str) -> None:
            if text.strip():
                message = f"Added to the draft; {self._keymap.get_primary_key('reply')} opens it to send"
                comment = format_review_comment(position, card.workspace, text)
                self._drafts.append_to_draft(card, comment, lambda: self._screen.show_message(message))

        self._prompter.prompt_text(
            "Comment", append_comment, note=format_review_comment(position, card.workspace, "").strip()
        )

    def prompt_transcript_search(self) -> None:
        tab = self._inspector.tab
        assert isinstance(tab, TranscriptTab)
        self._prompter.prompt_text(
            "Find in this transcript", lambda text: tab.find_text(text.strip(), None, older=True), tab.search_text
        )

    def find_next_match(self, *, older: bool) -> None:
        tab = self._inspector.tab
        if isinstance(tab, TranscriptTab) and tab.search_text:
            tab.find_text(tab.search_text, self._inspector.cursor_target, older=older)
        else:
            self.prompt_transcript_search()
