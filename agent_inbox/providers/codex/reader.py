"""Reads Codex rollouts, and the index that holds their titles."""

import re

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from agent_inbox.discovery.edits import Edit, resolve_path
from agent_inbox.discovery.entries import extract_text, get_applied_edits
from agent_inbox.discovery.fields import parse_object
from agent_inbox.discovery.jsonl.reader import JsonlReader
from agent_inbox.discovery.reader import (
    RAW_NULL,
    EmptyReaderState,
    decode_as,
    decode_field,
    format_title,
    hash_identity,
    parse_timestamp,
    strip_diffs,
)
from agent_inbox.discovery.shared_metadata import build_title_key
from agent_inbox.discovery.summary import INHERITED, PendingCall, QuotaSample, Turn, TurnOutcome
from agent_inbox.git import normalize_remote_url
from agent_inbox.providers.codex import layout
from agent_inbox.providers.codex.calls import FAILED_PATCH, parse_call, parse_custom_call, parse_output
from agent_inbox.providers.codex.counters import CounterHistory, build_usage_key
from agent_inbox.providers.codex.patches import PATCH_START, parse_changes
from agent_inbox.providers.codex.prompts import QUESTION_REPLY_TAG, extract_user_input
from agent_inbox.providers.codex.records import Counters, Item, Payload, RateLimits, Record, TitleRecord
from agent_inbox.text import truncate_line

_CALL_TYPES = frozenset({"function_call", "custom_tool_call", "local_shell_call"})
_OUTPUT_TYPES = frozenset({"function_call_output", "custom_tool_call_output"})
_SHELL_TOOLS = frozenset({"shell", "shell_command", "exec_command", "local_shell", "container.exec"})
_REPORTED_AS_ITEMS = _SHELL_TOOLS | {"exec", "wait", "write_stdin", "apply_patch"}
_FAILED_OUTPUT = re.compile(rb'^"(?:Exit code: |[^"]{0,120}Process exited with code )[-1-9]|exit_code\\": ?[-1-9]')
_FAILED_PATCH, _PATCH_START = FAILED_PATCH.encode(), PATCH_START.encode()
_WORKING_DIRECTORY = re.compile(r"<cwd>(.+?)</cwd>|^Current working directory: (.+)$", re.MULTILINE)
THREAD_ID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_IGNORED_RECORD_TYPES = frozenset({"world_state", "compacted", "inter_agent_communication_metadata"})
_ACCOUNT_LIMIT_ID = "codex"


class CodexReaderState(Struct, omit_defaults=True):
    thread_id: str | None = field(name="thread", default=None)
    ancestor_id: str | None = field(name="lineage", default=None)
    """The oldest ancestor that the file names. With `prompt_count`, it identifies turns that have no id."""
    prompt_count: int = field(name="prompts", default=0)
    has_inherited_history: bool = field(name="inherits", default=False)
    forked_at: float | None = None
    first_local_ordinal: int = field(name="first_own_ordinal", default=0)
    turn_id: str | None = None
    has_turn_events: bool = False
    has_items: bool = False
    has_plan: bool = False
    """Whether the latest turn proposed a plan, which replaces its final message."""
    speed: str = ""
    endpoint: str = ""
    counters: CounterHistory = field(default_factory=CounterHistory)
    directory: str | None = None
    """The working directory of the latest turn."""
    planned_edits: dict[str, list[Edit]] = field(name="patches", default={})
    """What each pending call would change, unless an event reports the change first."""
    patch_id: str | None = None
    """The latest patch that was counted. An event, an item and an output may each report it."""


class RolloutReader(JsonlReader[Record, CodexReaderState]):
    signature = layout.ROLLOUT_SIGNATURE
    record_type = Record
    state_type = CodexReaderState
    private_state_fields = ("directory", "planned_edits")

    def read_records(self, records: list[Record]) -> None:
        state = self.state
        for record in records:
            record_type, payload = record.type, record.payload
            if payload is None:
                self._read_legacy_record(record)
                continue
            if state.thread_id is None:
                self._identify_session(record, payload if record_type == "session_meta" else Payload())
            if record.ordinal is not None:
                state.has_items = True
                if record.ordinal < state.first_local_ordinal:
                    continue
            if record_type == "response_item":
                self._read_response_item(record, payload)
            elif record_type == "event_msg":
                self._read_event(record, payload)
            elif record_type == "token_usage_record":
                self._read_usage_record(record, payload)
            elif record_type == "turn_context":
                self.summary.model = payload.model or self.summary.model
                state.directory = payload.cwd
                self.summary.are_approvals_disabled = payload.approval_policy == "never"
                if payload.turn_id and payload.turn_id != state.turn_id:
                    self._start_turn(record, payload)
            elif record_type == "session_meta":
                # The first one identifies the thread; later ones are part of an ancestor's history.
                if payload.id != state.thread_id:
                    state.ancestor_id = payload.forked_from_id or payload.id
            elif record_type not in _IGNORED_RECORD_TYPES:
                self.count_unknown_record(record_type)

    def _read_legacy_record(self, record: Record) -> None:
        """Read a record of the first releases. They recorded no usage, and no time but the session's start."""
        header = record.session or (record if record.type is None and record.id else None)
        if header and self.state.thread_id is None:
            self._identify_session(header, Payload(id=header.id, git=header.git))
            for item in record.items or ():
                self._read_legacy_record(item)
        elif self.state.thread_id is None or record.type not in (*_CALL_TYPES, *_OUTPUT_TYPES, "message", "reasoning"):
            if record.record_type is None:
                self.count_unknown_record(record.type)
        elif record.role == "user":
            text = extract_text(decode_field(record.content))
            if self.summary.workspace is None and (match := _WORKING_DIRECTORY.search(text)):
                self.summary.workspace = match[1] or match[2]
            self._read_user_message(record, Payload(), text)
        elif record.role == "assistant":
            self._read_agent_message(record, Payload())
        else:
            fields = ("type", "call_id", "name", "input", "arguments", "action", "output")
            self._read_response_item(record, Payload(**{name: getattr(record, name) for name in fields}))

    def _identify_session(self, record: Record, metadata: Payload) -> None:
        summary, state = self.summary, self.state
        file_name_ids = THREAD_ID_PATTERN.findall(self.path.rpartition("/")[2])
        state.thread_id = thread_id = metadata.id or (file_name_ids[0] if file_name_ids else truncate_line(self.path))
        state.ancestor_id = metadata.forked_from_id or thread_id
        state.endpoint = metadata.model_provider or ""
        state.has_inherited_history = bool(metadata.forked_from_id or metadata.history_base or len(file_name_ids) > 1)
        state.first_local_ordinal = metadata.subagent_history_start_ordinal or 0
        created_at = self.record_activity(metadata.timestamp or record.timestamp)
        state.forked_at = created_at if metadata.forked_from_id else None
        parent_id = metadata.parent_thread_id or _parse_parent_thread_id(metadata.source)
        if (parent_id or isinstance(metadata.source, dict)) and metadata.session_id not in (None, thread_id):
            parent_id = metadata.session_id
        summary.session_id, summary.agent_id = (parent_id, thread_id) if parent_id else (thread_id, None)
        summary.title = metadata.agent_nickname and format_title(metadata.agent_nickname)
        summary.workspace, summary.version = metadata.cwd, metadata.cli_version
        summary.branch = metadata.git.branch if metadata.git else None
        if metadata.git and metadata.git.repository_url:
            summary.remote_hash = hash_identity(normalize_remote_url(metadata.git.repository_url))
        summary.is_scripted = metadata.source == "exec" or isinstance(metadata.source, dict)
        summary.is_auxiliary = _is_internal_run(metadata.source, has_parent=bool(parent_id))

    def _start_turn(self, record: Record, payload: Payload, prompt: str = "") -> Turn:
        state, timestamp = self.state, self.record_activity(record.timestamp)
        state.turn_id = payload.turn_id
        state.prompt_count += 1
        state.has_plan = False
        state.counters.begin_turn()
        identity = payload.turn_id or f"{state.ancestor_id}:{state.prompt_count}:{hash_identity(prompt)}"
        # A replayed line may have a new timestamp, but `started_at` keeps the turn's original start time.
        started_at = min(timestamp, payload.started_at or timestamp)
        if state.forked_at and 0 < started_at < state.forked_at // 1:
            return self.begin_turn(f"codex:{identity}", started_at, INHERITED)
        return self.begin_turn(f"codex:{identity}", timestamp)

    def _ensure_turn(self, record: Record, payload: Payload) -> Turn:
        return self.summary.turn or self._start_turn(record, payload)

    def _read_event(self, record: Record, payload: Payload) -> None:
        summary, state = self.summary, self.state
        match payload.type:
            case "item_completed" if payload.item:
                self._read_completed_item(record, payload.item)
            case "token_count":
                if payload.info:
                    self._read_counters(record, payload, payload.info)
                if payload.rate_limits:
                    self._read_rate_limits(record, payload.rate_limits)
            case "patch_apply_end":
                self._read_patch(payload.call_id, payload.changes, failed=payload.success is False)
            case "task_started":
                state.has_turn_events = True
                summary.context_window = payload.model_context_window or summary.context_window
                if payload.turn_id is None or payload.turn_id != state.turn_id:
                    self._start_turn(record, payload)
            case "task_complete":
                has_final_message = payload.last_agent_message != RAW_NULL or state.has_plan
                outcome = (
                    TurnOutcome.FAILED
                    if payload.error
                    else TurnOutcome.FINISHED
                    if has_final_message
                    else TurnOutcome.QUIET
                )
                self.end_turn(outcome, self.record_activity(record.timestamp))
            case "turn_aborted":
                self.end_turn(TurnOutcome.INTERRUPTED, self.record_activity(record.timestamp))
            case "thread_settings_applied" if payload.thread_settings:
                tier = payload.thread_settings.service_tier
                state.speed = "" if tier in (None, "default", "auto") else tier or ""
                summary.model = payload.thread_settings.model or summary.model
            case "user_message":
                self._read_user_message(record, payload, decode_as(payload.message, str) or "")
            case "agent_message":
                self._read_agent_message(record, payload)
            case "error" if not state.has_turn_events:
                self.end_turn(TurnOutcome.FAILED, self.record_activity(record.timestamp))
            case "agent_reasoning":
                state.counters.has_model_output = True

    def _read_rate_limits(self, record: Record, limits: RateLimits) -> None:
        summary = self.summary
        read_at = parse_timestamp(record.timestamp) or 0
        windows = tuple(limit.to_window(read_at) for limit in (limits.primary, limits.secondary) if limit)
        if not windows or (summary.turn and summary.turn.origin_rank == INHERITED):
            return
        quota, limit_id = QuotaSample(read_at, windows), limits.limit_id or limits.limit_name
        if limit_id is None or limit_id == _ACCOUNT_LIMIT_ID:
            summary.quota = quota
        else:
            summary.other_quotas[truncate_line(limit_id)] = replace(
                quota, name=truncate_line(limits.limit_name or limit_id, 40)
            )

    def _read_user_message(self, record: Record, payload: Payload, message: str) -> None:
        is_user_input = self._read_prompt(message)
        if not self.state.has_turn_events and not self.state.turn_id:
            turn = self._start_turn(record, payload, message)
            turn.possible_end_at = None if is_user_input else turn.started_at

    def _read_agent_message(self, record: Record, payload: Payload) -> None:
        turn = self._ensure_turn(record, payload)
        self.state.counters.has_model_output = turn.has_reply = True
        if not self.state.has_turn_events:
            # Old releases write no end marker. A call after this message reopens the turn.
            self.end_turn(TurnOutcome.FINISHED, self.record_activity(record.timestamp))
        elif payload.phase == "final_answer" and turn.outcome is TurnOutcome.OPEN:
            turn.possible_end_at = self.record_activity(record.timestamp)

    def _read_prompt(self, message: str) -> bool:
        """Record `message` as a prompt and return True, unless it is injected context."""
        if (text := extract_user_input(message)) is None:
            return False
        question_ids = self.summary.open_question_ids
        is_reply = message.lstrip().startswith(QUESTION_REPLY_TAG)
        self.summary.open_question_ids = (
            [question_id for question_id in question_ids if question_id not in message] if is_reply else []
        )
        self.record_prompt("" if is_reply else text)
        return True

    def _read_completed_item(self, record: Record, item: Item) -> None:
        failed = item.status in ("failed", "declined")
        match item.type:
            case "CommandExecution":
                self._count_action(item.id, "shell", failed=failed)
            case "FileChange":
                self._read_patch(item.id, item.changes, failed=failed)
            case "McpToolCall":
                self._count_action(item.id, f"mcp__{item.server}__{item.tool}", failed=failed)
            case "Plan":
                self.state.has_plan = True
            case "UserMessage":
                self._read_prompt(extract_text(decode_field(item.content)))
            case "AgentMessage":
                self.state.counters.has_model_output = True
                if item.delivery == "async" and item.id:
                    self.summary.open_question_ids.append(item.id)

    def _count_action(self, call_id: str | None, tool_name: str, *, failed: bool) -> None:
        """Count an action, unless the file has no ordinals and a pending call with `call_id` was already counted."""
        turn = self.summary.turn
        if self.state.has_items or not (turn and call_id in turn.pending_calls):
            self.count_call(tool_name, failed=failed)

    def _read_patch(self, call_id: str | None, changes: Raw, *, failed: bool) -> None:
        state = self.state
        if call_id and call_id == state.patch_id:
            return
        state.patch_id = call_id
        # A patch that a script applies has a separate id, so its event supersedes the pending script.
        if state.planned_edits.pop(call_id or "", None) is None:
            state.planned_edits = {}
        self._count_action(call_id, "apply_patch", failed=failed)
        if not failed:
            self.record_edits(parse_changes(decode_as(changes, dict) or {}))

    def _read_response_item(self, record: Record, payload: Payload) -> None:
        record_type, state = payload.type, self.state
        if record_type in _CALL_TYPES:
            turn, timestamp = self._ensure_turn(record, payload), self.record_activity(record.timestamp)
            state.counters.has_model_output = turn.has_reply = True
            turn.possible_end_at = None
            if not state.has_turn_events and turn.outcome is TurnOutcome.FINISHED:
                turn.outcome, turn.ended_at = TurnOutcome.OPEN, None
            if payload.call_id and turn.outcome is TurnOutcome.OPEN:
                self._read_call(turn, payload.call_id, payload, timestamp)
        elif record_type in _OUTPUT_TYPES:
            self.record_activity(record.timestamp)
            self._read_output(payload.call_id, payload.output)
        elif record_type == "reasoning" or payload.role == "assistant":
            state.counters.has_model_output = True

    def _read_call(self, turn: Turn, call_id: str, payload: Payload, timestamp: float) -> None:
        name = payload.name or "shell"
        is_mcp = (payload.namespace or name).startswith("mcp__")
        if self.state.has_items and (name in _REPORTED_AS_ITEMS or is_mcp):
            turn.pending_calls[call_id] = PendingCall(name, timestamp)
            return
        self.begin_call(turn, call_id, "shell" if name in _SHELL_TOOLS else name, timestamp)
        if _PATCH_START in bytes(payload.input) + bytes(payload.arguments) + bytes(payload.action):
            if source := decode_as(payload.input, str):
                call = parse_custom_call(call_id, name, source)
            else:
                arguments = decode_as(payload.action, dict) or parse_object(decode_as(payload.arguments, str) or "")
                call = parse_call(call_id, name, arguments)
            self.state.patch_id = None
            self.state.planned_edits[call_id] = [
                replace(edit, path=resolve_path(edit.path, self.state.directory)) for edit in strip_diffs(call.edits)
            ]

    def _read_output(self, call_id: str | None, output: Raw) -> None:
        call = self.end_call(call_id)
        if call is None:
            return
        if self.state.has_items:
            # A patch that does not apply writes no item.
            if call.name in ("exec", "apply_patch") and _FAILED_PATCH in bytes(memoryview(output)[:250]):
                self.count_call("apply_patch", failed=True)
            return
        if planned_edits := self.state.planned_edits.pop(call_id or "", None):
            result = parse_output("", decode_field(output))
            failed = result.failed
            if edits := get_applied_edits(planned_edits, result):
                self.state.patch_id = call_id
                self.record_edits(edits)
        else:
            text = memoryview(output)
            head_and_tail = bytes(text[:250]) + bytes(text[-100:])
            failed = _FAILED_PATCH in head_and_tail[:60] or bool(_FAILED_OUTPUT.search(head_and_tail))
        self.count_call(call.name, call_count=0, failed=failed)

    def _read_usage_record(self, record: Record, payload: Payload) -> None:
        if payload.usage is None:
            return
        turn, timestamp = self._ensure_turn(record, payload), self.record_activity(record.timestamp)
        turn.has_reply = True
        if payload.turn_id in (None, self.state.turn_id):
            turn.has_response_ids = True
        counters = self.state.counters
        counters.recorded_usage_key, counters.has_model_output = build_usage_key(payload.usage), False
        identity = payload.response_id or f"{payload.turn_id}:{counters.recorded_usage_key}"
        self._record_usage(turn, f"codex:{identity}", timestamp, payload.model, payload.usage.get_token_counts(), None)

    def _read_counters(self, record: Record, payload: Payload, info: Counters) -> None:
        summary, state = self.summary, self.state
        total, last = info.total_token_usage, info.last_token_usage
        summary.context_window = info.model_context_window or summary.context_window
        if last is None:
            return
        summary.context_tokens = last.total_tokens
        turn = self._ensure_turn(record, payload)
        if turn.has_response_ids:
            state.counters.skip_total(total or last)
        elif response_key := state.counters.detect_new_response(
            total or last, last, has_inherited_history=state.has_inherited_history
        ):
            turn.has_reply = True
            timestamp = self.record_activity(record.timestamp)
            self._record_usage(
                turn, f"codex:{turn.key}:{response_key}", timestamp, None, last.get_token_counts(), turn.key
            )

    def _record_usage(
        self,
        turn: Turn,
        identity: str,
        timestamp: float,
        model: str | None,
        tokens: tuple[int, int, int, int, int],
        placeholder_turn_key: int | None,
    ) -> None:
        self.record_response(
            identity,
            turn.started_at if turn.origin_rank == INHERITED else timestamp,
            model or self.summary.model,
            tokens,
            origin_rank=turn.origin_rank,
            speed=self.state.speed,
            endpoint=self.state.endpoint,
            placeholder_turn_key=placeholder_turn_key,
        )


class LegacyRolloutReader(RolloutReader):
    signature = layout.LEGACY_ROLLOUT_SIGNATURE
    is_single_document = True


def _is_internal_run(source: object, *, has_parent: bool) -> bool:
    """Return whether Codex started the thread for itself, as it does to review an approval or to write memories."""
    match source:
        case {"subagent": {"thread_spawn": _}}:
            return False
        case {"subagent": "review"}:
            return not has_parent
        case {"subagent": _} | {"internal": _}:
            return True
    return False


def _parse_parent_thread_id(source: object) -> str | None:
    match source:
        case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent_id)}}}:
            return parent_id
    return None


class TitleReader(JsonlReader[TitleRecord, EmptyReaderState]):
    signature = layout.TITLES_SIGNATURE
    has_sessions = False
    record_type = TitleRecord
    state_type = EmptyReaderState

    def read_records(self, records: list[TitleRecord]) -> None:
        for record in records:
            if record.id:
                self.shared_metadata[build_title_key("codex", record.id)] = format_title(record.thread_name or "")
