"""Runs that a workspace feed reports."""

import os
from datetime import date

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from agent_inbox.model.states import Band
from agent_inbox.model.usage import Usage
from agent_inbox.model.work import FileChange


class RunStage(Struct, frozen=True):
    name: str
    minutes: float | None
    message: str | None


class Run(Struct, frozen=True, kw_only=True):
    """A run as a workspace feed reports it. inbox.db stores these fields by name."""

    id: str
    workspace: str
    provider: str
    title: str
    band: Band
    summary: str | None = None
    stage: str | None = None
    tests: str | None = None
    test_summary: str | None = None
    action_label: str | None = None
    tags: tuple[str, ...] = ()
    url: str | None = None
    started_at: float | None = None
    updated_at: float | None = None
    elapsed_minutes: float | None = None
    attention_minutes: float | None = None
    saved_minutes: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    tool_calls: int | None = None
    cost: float | None = None
    input_cost: float | None = None
    output_cost: float | None = None
    tool_cost: float | None = None
    progress: float | None = None
    failed: bool = False
    files: tuple[FileChange, ...] = ()
    trace: tuple[RunStage, ...] = ()
    history: tuple[int, ...] = ()
    native_session_id: str | None = None
    changed_at: float | None = None
    """When a change of the run was detected, for a feed that omits `updated_at`."""
    stale: bool = False
    """The feed has become invalid since this run was read."""

    @property
    def usage(self) -> Usage:
        reported_usage = Usage(input=self.input_tokens or 0, output=self.output_tokens or 0, cost=self.cost or 0)
        return (
            reported_usage if self.cost is not None else reported_usage + Usage(unpriced_tokens=reported_usage.tokens)
        )


def get_run_card_id(run: Run) -> str:
    return f"feed:{xxh3_64_hexdigest(os.fsencode(run.workspace))[:8]}:{run.id}"


def has_started_today(run: Run, now: float) -> bool:
    return run.started_at is not None and date.fromtimestamp(run.started_at) == date.fromtimestamp(now)
