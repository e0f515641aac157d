"""One session or feed run, as the board shows it."""

from typing import Protocol

from msgspec import Struct, field

from agent_inbox.model.answer import Receipt, ReceiptStatus
from agent_inbox.model.ask import Ask
from agent_inbox.model.feed_run import Run, has_started_today
from agent_inbox.model.item import Item, StatusLine
from agent_inbox.model.states import Band, SessionState
from agent_inbox.model.usage import Usage
from agent_inbox.model.work import FileChange, TestRunStatus
from agent_inbox.text import is_within_directory

MAX_TIMESTAMP = 1e15
"""Represents an infinite timestamp in JSON, which has no infinity."""
SCRIPT_PROVIDER = "script"
"""The provider of a card whose items no agent posted."""
JOB_CARD_PREFIX = f"{SCRIPT_PROVIDER}:job-"
UNTITLED = "Untitled"


class Evidence(Struct, frozen=True):
    source: str
    finding: str
    timestamp: float | None = field(name="at", default=None)
    """When the source recorded it; `None` if it was true at the last poll."""


class Pane(Struct, frozen=True):
    socket: str
    id: str
    name: str
    """In tmux's format: `session:window.pane`."""
    executable: str = "tmux"
    """The executable of the pane's tmux server, on the pane's host."""


class Card(Struct, frozen=True, kw_only=True, gc=False, omit_defaults=True):
    """One session or feed run, as it is shown to the user."""

    id: str
    provider: str
    session_id: str
    title: str
    state: SessionState
    band: Band
    reason: str
    """A description of the rule that determined `state`."""
    evidence: tuple[Evidence, ...] = ()
    state_started_at: float | None = field(name="since", default=None)
    """When the current state started."""
    started_at: float | None = None
    updated_at: float | None = None
    workspace: str | None = None
    repository: str | None = None
    """The main checkout, which a repository's worktrees and subdirectories share."""
    branch: str | None = None
    model: str | None = None
    usage: Usage | None = None
    """The usage that the transcripts record. A feed's usage is in `run`."""
    context_tokens: int | None = None
    context_window: int | None = None
    ask: Ask | None = None
    activity: str | None = None
    labels: tuple[str, ...] = ()
    run: Run | None = None
    receipts: tuple[Receipt, ...] = ()
    """The receipts of the answers that are not `taken` yet, and of the latest answer. Oldest first."""
    draft: str | None = None
    endpoint: str | None = field(name="link", default=None)
    """The address of a structured channel to the agent: a waiting hook, an extension or a daemon."""
    transport_name: str | None = field(name="route", default=None)
    """The transport that would deliver an answer to `ask`, or else a reply."""
    no_transport_reason: str | None = field(name="no_route", default=None)
    """Why no transport is available, and how to make one available."""
    turn_key: int | None = field(name="turn", default=None)
    live: bool = False
    pid: int | None = None
    pane: Pane | None = None
    possible_panes: tuple[Pane, ...] = ()
    """The candidate panes, if `pane` is unknown."""
    unread: bool = False
    stopped_unexpectedly: bool = False
    snoozed_until: float | None = None
    """Infinite for a snooze that only a new ask ends."""
    resumes_at: float | None = None
    """When the scheduled continue after a usage limit is sent. None if there is none, or it is overdue."""
    archived: bool = False
    dismissed: bool = False
    """The user has dismissed `session_ask`, which does not answer it."""
    items: tuple[Item, ...] = ()
    """The items that the session has posted, open or closed, newest first."""
    primary_item: Item | None = field(name="item", default=None)
    """The item that the card displays. If it needs an answer, `ask` is its ask."""
    notice: Item | None = None
    """The session's ask or finished turn, represented as an inbox item."""
    earlier_turns: tuple[Item, ...] = ()
    """The session's finished turns other than `notice`, newest first. They affect neither the band nor alerts."""
    status_line: StatusLine | None = None
    changed_files: tuple[FileChange, ...] = field(name="changed", default=())
    """This and `test_status` are computed only for cards that are live or have something to review."""
    test_status: TestRunStatus | None = field(name="tested", default=None)
    file_conflicts: tuple[tuple[str, str], ...] = field(name="clashes", default=())
    """The path of each file that another live session has also changed, with that session's title."""
    search_snippet: str | None = field(name="found", default=None)
    """The text that matched a search."""
    host: str | None = None
    """The remote host that owns the card. Its paths, process and pane are on that host."""
    stale_since: float | None = None
    """The time of the last message from `host`, if it is unreachable."""

    @property
    def current_ask(self) -> Ask | None:
        """The ask that can be answered. An ended session retains its last ask only for display."""
        return None if self.state is SessionState.ENDED and not (self.ask and self.ask.item_id) else self.ask

    @property
    def session_ask(self) -> Ask | None:
        """The ask that the agent itself is blocked on, as opposed to that of a posted item."""
        return None if self.ask and self.ask.item_id else self.current_ask

    @property
    def is_running_job(self) -> bool:
        """Whether it stands for a command that `agent-inbox run` is running."""
        return self.id.startswith(JOB_CARD_PREFIX)

    @property
    def wait_started_at(self) -> float | None:
        return (
            self.primary_item.created_at
            if self.primary_item and self.primary_item.needs_answer
            else self.state_started_at
        )

    @property
    def inbox_items(self) -> tuple[Item, ...]:
        return (self.notice, *self.selectable_items) if self.notice else self.selectable_items

    @property
    def selectable_items(self) -> tuple[Item, ...]:
        """The items that the card can display as its `primary_item`."""
        return self.items + self.earlier_turns

    @property
    def primary_receipt(self) -> Receipt | None:
        """The receipt with the highest display priority."""
        ranked = sorted(
            self.receipts, key=lambda receipt: (receipt.needs_user, receipt.status is not ReceiptStatus.TAKEN)
        )
        return ranked[-1] if ranked else None

    @property
    def is_answered(self) -> bool:
        """Whether an answer to `ask` is in flight."""
        in_flight_statuses = (
            ReceiptStatus.HELD,
            ReceiptStatus.SENT,
            *([ReceiptStatus.TAKEN] if self.run is None else []),
        )
        answered_ask_ids = [
            receipt.answer.ask.id
            for receipt in self.receipts
            if receipt.answer.ask and receipt.status in in_flight_statuses
        ]
        return self.ask is not None and self.ask.id in answered_ask_ids and not self.ask.item_id

    def get_run_usage_today(self, now: float) -> Usage | None:
        """Return the usage of `run` if, in today's spend, it replaces what the session recorded."""
        run = self.run
        return (
            run.usage if run and has_started_today(run, now) and (run.cost is not None or self.usage is None) else None
        )

    @property
    def cost_usd(self) -> float | None:
        if self.run and self.run.cost is not None:
            return self.run.cost
        return self.usage.cost_usd if self.usage else None

    @property
    def is_partly_priced(self) -> bool:
        return bool(self.usage and self.usage.unpriced_tokens) and not (self.run and self.run.cost is not None)

    @property
    def recorded_cost(self) -> float:
        """The part of `cost_usd` that the agent itself recorded."""
        return self.usage.recorded_cost if self.usage and not (self.run and self.run.cost is not None) else 0

    @property
    def project(self) -> str | None:
        directory = self.repository or self.workspace
        return directory and get_project_name(directory)

    @property
    def context_percent(self) -> int | None:
        if not self.context_tokens or not self.context_window or self.context_tokens > self.context_window:
            return None
        return round(100 * self.context_tokens / self.context_window)


class HasWorkspace(Protocol):
    @property
    def workspace(self) -> str | None: ...
    @property
    def repository(self) -> str | None: ...


def is_in_directories(subject: HasWorkspace, directories: list[str]) -> bool:
    paths = [path for path in (subject.workspace, subject.repository) if path]
    return not directories or any(is_within_directory(path, directory) for path in paths for directory in directories)


def get_project_name(directory: str) -> str:
    return directory.rstrip("/").rpartition("/")[2] or directory
