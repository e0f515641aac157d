"""The inspector's tabs. Each instance shows one card."""

from agent_inbox.tui.tabs.base import InspectorTab
from agent_inbox.tui.tabs.basic import DetailsTab, TestsTab, WorkspaceTab
from agent_inbox.tui.tabs.files import FilesTab
from agent_inbox.tui.tabs.transcript import TranscriptTab

__all__ = ["TABS", "DetailsTab", "FilesTab", "InspectorTab", "TranscriptTab"]

TABS: tuple[type[InspectorTab], ...] = (DetailsTab, FilesTab, TestsTab, TranscriptTab, WorkspaceTab)
