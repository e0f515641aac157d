"""The decoded fields of Codex's records. All other fields are skipped."""

from typing import Any

from msgspec import Raw, Struct

from agent_inbox.discovery.reader import RAW_NULL, TokenCount
from agent_inbox.discovery.summary import RateLimitWindow


class Usage(Struct, gc=False):
    input_tokens: TokenCount = None
    cached_input_tokens: TokenCount = None
    cache_write_input_tokens: TokenCount = None
    output_tokens: TokenCount = None
    total_tokens: TokenCount = None

    def get_token_counts(self) -> tuple[int, int, int, int, int]:
        """Return disjoint counts. Codex includes cache tokens in the input, and reasoning tokens in the output."""
        total_input = self.input_tokens or 0
        cache_read = min(total_input, self.cached_input_tokens or 0)
        cache_write = min(total_input - cache_read, self.cache_write_input_tokens or 0)
        return total_input - cache_read - cache_write, cache_read, cache_write, 0, self.output_tokens or 0


class Counters(Struct, gc=False):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None
    model_context_window: TokenCount = None


class RateLimit(Struct, gc=False):
    used_percent: float | None = None
    window_minutes: int | None = None
    resets_at: float | None = None
    resets_in_seconds: float | None = None

    def to_window(self, read_at: float) -> RateLimitWindow:
        relative_reset = None if self.resets_in_seconds is None else read_at + self.resets_in_seconds
        return RateLimitWindow(self.used_percent, self.window_minutes, self.resets_at or relative_reset)


class RateLimits(Struct, gc=False):
    limit_id: str | None = None
    limit_name: str | None = None
    primary: RateLimit | None = None
    secondary: RateLimit | None = None


class Item(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    status: str | None = None
    content: Raw = RAW_NULL
    changes: Raw = RAW_NULL
    server: str | None = None
    tool: str | None = None
    delivery: str | None = None


class ThreadSettings(Struct, gc=False):
    model: str | None = None
    service_tier: str | None = None


class Git(Struct, gc=False):
    branch: str | None = None
    repository_url: str | None = None


class Payload(Struct, gc=False):
    type: str | None = None
    turn_id: str | None = None
    item: Item | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    role: str | None = None
    input: Raw = RAW_NULL
    arguments: Raw = RAW_NULL
    action: Raw = RAW_NULL
    changes: Raw = RAW_NULL
    success: bool | None = None
    phase: str | None = None
    output: Raw = RAW_NULL
    message: Raw = RAW_NULL
    response_id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    info: Counters | None = None
    rate_limits: RateLimits | None = None
    thread_settings: ThreadSettings | None = None
    approval_policy: Any = None
    started_at: float | None = None
    model_context_window: TokenCount = None
    last_agent_message: Raw = RAW_NULL
    error: Any = None
    # Of `session_meta`:
    id: str | None = None
    session_id: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    history_base: Any = None
    subagent_history_start_ordinal: int | None = None
    agent_nickname: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    source: Any = None
    git: Git | None = None


class Record(Struct, gc=False):
    timestamp: str | None = None
    ordinal: int | None = None
    type: str | None = None
    payload: Payload | None = None
    # The first releases wrote a header and the model's items with no envelope:
    record_type: str | None = None
    id: str | None = None
    git: Git | None = None
    role: str | None = None
    content: Raw = RAW_NULL
    call_id: str | None = None
    name: str | None = None
    input: Raw = RAW_NULL
    arguments: Raw = RAW_NULL
    action: Raw = RAW_NULL
    output: Raw = RAW_NULL
    # Before them, the file was one JSON document:
    session: Record | None = None
    items: list[Record] | None = None


class TitleRecord(Struct):
    id: str | None = None
    thread_name: str | None = None
