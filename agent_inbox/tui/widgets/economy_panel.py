"""The compact economy panel of a wide terminal."""

from agent_inbox.model.snapshot import Snapshot
from agent_inbox.tui.widgets.lines import ActionClicked
from agent_inbox.tui.widgets.panels import TextPanel
lazy from agent_inbox.views.economy_pane import render_economy_pane

_MIN_HEIGHT, _MAX_HEIGHT = 8, 12


class EconomyPanel(TextPanel):
    _rendered_key: object = None

    def show_snapshot(self, snapshot: Snapshot, screen_height: int, now: float) -> None:
        self.title, self.styles.height = "Economy", min(max(screen_height // 4, _MIN_HEIGHT), _MAX_HEIGHT)
        # A key press changes none of these.
        if (key := (snapshot.today, snapshot.quotas, snapshot.all_incomplete_reasons, now // 60)) != self._rendered_key:
            self._rendered_key = key
            self.show_content(lambda width: render_economy_pane(snapshot, width, self.content_height, now))

    def handle_line_click(self, line_index: int) -> None:
        self.post_message(ActionClicked("economy"))
