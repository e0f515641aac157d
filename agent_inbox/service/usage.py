"""The usage report, built without observing live sessions."""

from collections.abc import Generator
from contextlib import closing

from msgspec.structs import replace

from agent_inbox.cards.runs import find_linked_session_id
from agent_inbox.discovery.history import HISTORY_DATABASE
from agent_inbox.discovery.sessions import InMemorySessions
from agent_inbox.economy.reports import ReportBuilder, sum_feed_usage
from agent_inbox.economy.totals import Period
from agent_inbox.feed.workspaces import create_feed_reader
from agent_inbox.inbox.feeds import FeedRepository
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.model.reports import ReportFilter, UsageReport
from agent_inbox.model.snapshot import IndexProgress
from agent_inbox.model.usage import Grouping, Usage
from agent_inbox.paths import get_data_directory
from agent_inbox.providers import find_roots
from agent_inbox.service.history_sync import HistorySync
from agent_inbox.service.recovery import list_corrupt_file_diagnostics
from agent_inbox.settings import Settings
from agent_inbox.storage import read_transaction
from agent_inbox.text import format_count, is_within_directory


class UsageReporter:
    def __init__(self, settings: Settings, directories: list[str]) -> None:
        self._directories = directories
        roots = find_roots(settings.discovery)
        self.history_sync = HistorySync(settings, roots) if roots else None

    def index_transcripts(self) -> Generator[IndexProgress]:
        if self.history_sync:
            for progress in self.history_sync.index_transcripts():
                # Price the stored rows while the remaining transcripts are being read.
                self.history_sync.refresh_rollups()
                yield progress
            self.history_sync.refresh_rollups()
            self.history_sync.refresh_sessions()
            self.history_sync.back_up_if_due()

    def build_report(self, grouping: Grouping, period: Period, report_filter: ReportFilter) -> UsageReport:
        history_sync = self.history_sync
        if history_sync is None:
            return UsageReport(grouping, feed_usage=self._load_feed_usage(period, report_filter))
        report_builder = ReportBuilder(history_sync.db, history_sync.sessions, self._directories)
        unreadable_count = sum(not diagnostic.is_harmless for diagnostic in history_sync.indexer.diagnostics)
        gaps = [
            history_sync.incomplete_reason,
            unreadable_count and f"{format_count(unreadable_count, 'path')} could not be read; see `sources`",
        ]
        if any(HISTORY_DATABASE.name in diagnostic.path for diagnostic in list_corrupt_file_diagnostics()):
            gaps.append("history.db was corrupt, so spend from deleted transcripts may be missing; see `sources`")
        with read_transaction(history_sync.db):
            report = report_builder.build_usage_report(
                grouping, period, report_filter, (gap for gap in gaps if isinstance(gap, str))
            )
        return replace(report, feed_usage=self._load_feed_usage(period, report_filter))

    def _load_feed_usage(self, period: Period, report_filter: ReportFilter) -> Usage | None:
        sessions = self.history_sync.sessions if self.history_sync else InMemorySessions()
        with closing(open_inbox(get_data_directory())) as inbox_db:
            feeds = create_feed_reader(self._directories, FeedRepository(inbox_db))
            feeds.refresh_feeds(sessions.list_workspaces())
        runs = (
            run
            for run in feeds.runs
            if not self._directories
            or any(is_within_directory(run.workspace, directory) for directory in self._directories)
            if not find_linked_session_id(run, sessions)
        )
        return sum_feed_usage(runs, period, report_filter)
