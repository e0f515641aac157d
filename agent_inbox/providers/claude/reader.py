"""Reads Claude Code transcripts."""

import os

from msgspec import Raw, Struct, field

from agent_inbox.discovery.edits import Edit
from agent_inbox.discovery.entries import CallResult, extract_text, get_applied_edits
from agent_inbox.discovery.jsonl.decoder import get_decoder
from agent_inbox.discovery.jsonl.reader import JsonlReader
from agent_inbox.discovery.reader import decode_as, decode_field, format_title, hash_identity, strip_diffs
from agent_inbox.discovery.summary import AGENT_SEPARATOR, INHERITED, ORIGINAL, UNKNOWN_ORIGIN, Turn, TurnOutcome
from agent_inbox.providers.claude import layout
from agent_inbox.providers.claude.edits import EDIT_TOOLS, parse_edit_result, parse_planned_change
from agent_inbox.providers.claude.prompts import MessageKind, parse_user_message
from agent_inbox.providers.claude.records import (
    SYNTHETIC_MODEL,
    AgentProgress,
    Block,
    EditDetails,
    Message,
    Record,
    Usage,
)
from agent_inbox.text import sanitize_text

US_ENDPOINT = "anthropic:us"
_FINAL_STOP_REASONS = frozenset({"end_turn", "stop_sequence", "refusal"})
_CONTINUING_STOP_REASONS = frozenset({"tool_use", "pause_turn"})
_AUXILIARY_FILE_PREFIXES = ("agent-aprompt_suggestion-", "agent-acompact-")
_MAX_UNMATCHED_CALLS = 100
_IGNORED_TYPE_PREFIXES = (
    *("agent-", "api-request", "artifact-", "atis-latch", "attribution-snapshot", "bridge-session"),
    *("content-replacement", "declined-call", "file-history-", "last-prompt", "marble-origami-", "mode"),
    *("permission-mode", "pr-link", "queue-operation", "saved_hook_context", "session-rules", "speculation-accept"),
    *("summary", "tag", "tools-used", "worktree-state"),
)


class ClaudeReaderState(Struct, omit_defaults=True):
    message_id: str | None = None
    calling_message_id: str | None = None
    """The response that made the latest call."""
    is_end_inferred: bool = False
    """The latest turn ended on a reply with no stop reason, so a later record may continue it."""
    has_request_ids: bool = False
    last_response: tuple[str, tuple[int, int, int, int, int], str, str, int] | None = field(
        name="recorded", default=None
    )
    """The most recently recorded response. Its next line usually repeats the same usage."""
    fast_response_id: str | None = field(name="fast_id", default=None)
    us_only_response_id: str | None = field(name="us_only_id", default=None)
    early_start_ids: list[str] = field(name="started_early", default=[])
    """The ids of calls whose start was written before the call itself."""
    early_results: dict[str, CallResult] = {}
    """Results that were written before their call, by call id."""
    delegated_calls: dict[str, str] = {}
    """The tool name of each pending call that a sub-agent recorded in this file."""
    planned_edits: dict[str, list[Edit]] = {}
    plan_files: set[str] = set()
    slash_command: str | None = field(name="command", default=None)
    triggered_at: float | None = None
    """The time of a slash command or notification. It starts a turn only if the model replies."""
    is_unprompted: bool = False
    auxiliary_model: str | None = field(name="side_model", default=None)


class ClaudeReader(JsonlReader[Record, ClaudeReaderState]):
    signature = layout.TRANSCRIPT_SIGNATURE
    record_type = Record
    state_type = ClaudeReaderState
    private_state_fields = ("slash_command", "planned_edits", "early_results", "plan_files")

    def read_records(self, records: list[Record]) -> None:
        summary = self.summary
        # Most results describe their edit, so a call's arguments are decoded only if its result does not.
        self._edit_calls: dict[str, Block] = {}
        self._nested_versions: set[tuple[str | None, tuple[int, ...]]] = set()
        for record in records:
            if record.session_id != summary.session_id and record.session_id:
                self._identify_session(record)
            record_type = record.type
            if record_type != "assistant" and record_type != "user":
                self._read_other_record(record)
            elif message := record.message:
                timestamp = self.record_activity(record.timestamp)
                if summary.workspace is None:
                    self._read_workspace(record)
                if record.git_branch:
                    summary.branch = None if record.git_branch == "HEAD" else record.git_branch
                summary.version = record.version or summary.version
                # Old releases wrote sub-agents into the main file.
                if record.is_sidechain and summary.agent_id is None:
                    self._read_delegated_message(record, message, timestamp, self._get_origin_rank(record))
                elif record_type == "assistant":
                    self._read_assistant_message(record, message, timestamp)
                elif not summary.is_auxiliary:
                    self._read_user_message(record, message, timestamp)
        for call_id in list(self._edit_calls):
            self.state.planned_edits[call_id] = strip_diffs(self._pop_planned_edits(call_id))
        for unmatched in (self.state.early_results, self.state.delegated_calls, self.state.planned_edits):
            for call_id in list(unmatched)[:-_MAX_UNMATCHED_CALLS]:
                del unmatched[call_id]

    def is_plan_file(self, path: str) -> bool:
        directory, store_root = os.path.dirname(path), self.path.rpartition("/projects/")[0]
        is_default = directory == f"{store_root}/plans" or directory.endswith("/.claude/plans")
        return (is_default and path.endswith(".md")) or path in self.state.plan_files

    def _identify_session(self, record: Record) -> None:
        summary = self.summary
        name = os.path.basename(self.path)
        stem = sanitize_text(name.removesuffix(".jsonl"))
        # Old releases began a resumed session's file with lines that kept the former id.
        if summary.session_id is None or record.session_id == stem:
            summary.session_id = record.session_id or stem
        if name == layout.MODEL_CALLS_FILE or name.startswith(_AUXILIARY_FILE_PREFIXES):
            summary.is_auxiliary = True
        if name.startswith("agent-"):
            summary.agent_id = stem.removeprefix("agent-")

    def _read_workspace(self, record: Record) -> None:
        summary = self.summary
        self._identify_session(record)
        summary.workspace = record.cwd
        # Releases 2.0.x omit a sub-agent's prompt. A warm-up then differs only in calling no tool.
        if summary.agent_id and not summary.has_conversation and record.type == "assistant":
            self.state.is_unprompted = "/subagents/" not in self.path
            summary.is_auxiliary |= self.state.is_unprompted

    def _get_origin_rank(self, record: Record) -> int:
        if record.request_session_id and record.request_session_id != record.session_id:
            return INHERITED
        if record.session_id and record.session_id != self.summary.session_id:
            return INHERITED
        # After /clear the origin id is stale, so a mismatch is inconclusive.
        return (
            ORIGINAL if record.origin_session_id and record.origin_session_id == record.session_id else UNKNOWN_ORIGIN
        )

    def _read_assistant_message(self, record: Record, message: Message, timestamp: float) -> None:
        summary, state = self.summary, self.state
        if message.model == SYNTHETIC_MODEL:
            if record.is_api_error_message and not summary.is_auxiliary:
                self._continue_turn(record, message, timestamp)
                self.end_turn(TurnOutcome.FAILED, timestamp)
            return
        blocks = message.content if isinstance(message.content, list) else ()
        if state.is_unprompted and any(block.type == "tool_use" for block in blocks):
            state.is_unprompted = summary.is_auxiliary = False
        origin_rank = self._get_origin_rank(record)
        state.has_request_ids = bool(record.request_id)
        if (
            message.usage
            and self._record_usage(record, message, message.usage, timestamp, origin_rank)
            and not summary.is_auxiliary
        ):
            summary.context_tokens = message.usage.count_context_tokens()
        if summary.is_auxiliary:
            return
        summary.model = message.model or summary.model
        turn = summary.turn
        if turn is None or turn.outcome is not TurnOutcome.OPEN:
            turn = self._continue_turn(record, message, timestamp)
        state.message_id, state.triggered_at, turn.possible_end_at = message.id, None, None
        if not turn.has_reply:
            turn.has_reply, turn.origin_rank = True, origin_rank
        has_text = isinstance(message.content, str)
        for block in blocks:
            if block.type == "tool_use" and block.id:
                self._read_call(turn, block.id, block, timestamp)
                state.calling_message_id = message.id
            has_text = block.type == "text"
        if message.stop_reason in _CONTINUING_STOP_REASONS or (
            turn.pending_calls and state.calling_message_id == message.id
        ):
            return
        # Older releases write a null stop reason on every line. A new response also proves that no call is pending.
        if has_text or message.stop_reason in _FINAL_STOP_REASONS:
            self.end_turn(TurnOutcome.FINISHED, timestamp)
            state.is_end_inferred = message.stop_reason not in _FINAL_STOP_REASONS

    def _continue_turn(self, record: Record, message: Message, timestamp: float) -> Turn:
        """Return the open turn that a response belongs to, reopening or starting one as needed."""
        state, turn = self.state, self.summary.turn
        if turn and turn.outcome is TurnOutcome.OPEN:
            return turn
        if turn and state.triggered_at is None and (state.is_end_inferred or message.id == state.message_id):
            turn.outcome, turn.ended_at, state.is_end_inferred = TurnOutcome.OPEN, None, False
            return turn
        # A slash command, a notification or a hook starts work with no prompt.
        self.record_prompt(state.slash_command or "")
        return self._start_turn(record, min(state.triggered_at or timestamp, timestamp))

    def _start_turn(self, record: Record, timestamp: float) -> Turn:
        self.state.is_end_inferred, self.state.triggered_at = False, None
        return self.begin_turn(f"claude:{record.uuid or timestamp}", timestamp)

    def _read_call(self, turn: Turn, call_id: str, block: Block, timestamp: float) -> None:
        state = self.state
        self.begin_call(turn, call_id, block.name or "tool", timestamp)
        if call_id in state.early_start_ids:
            state.early_start_ids.remove(call_id)
            turn.pending_calls[call_id].is_running = True
        self._match_call(call_id, block)

    def _match_call(self, call_id: str, block: Block, key_prefix: str = "") -> None:
        if block.name in EDIT_TOOLS:
            self._edit_calls[call_id] = block
        elif block.name == "ExitPlanMode":
            self._add_plan_file((decode_as(block.input, dict) or {}).get("planFilePath"))
        if result := self.state.early_results.pop(call_id, None):
            self._resolve_pending_call(call_id, result.failed, key_prefix)
            self._apply_result(result, key_prefix)

    def _add_plan_file(self, path: object) -> None:
        if isinstance(path, str):
            self.state.plan_files.add(path)
            if self.summary.turn:
                self.summary.turn.edit_counts.pop(path, None)

    def _read_result(self, record: Record, block: Block, key_prefix: str = "") -> None:
        call_id = block.tool_use_id or ""
        tool_name = self._resolve_pending_call(call_id, bool(block.is_error), key_prefix)
        if tool_name is None:
            result = _parse_result(record, block)
            self.state.early_results[call_id] = CallResult(
                call_id,
                failed=result.failed,
                edits=tuple(strip_diffs(result.edits)),
                is_applied=result.is_applied,
                is_overwrite=result.is_overwrite,
            )
        elif tool_name in EDIT_TOOLS or (tool_name == "Bash" and _has_shell_edits(record.tool_use_result)):
            self._apply_result(_parse_result(record, block), key_prefix)

    def _resolve_pending_call(self, call_id: str, failed: bool, key_prefix: str) -> str | None:
        """Return the call's tool name, or `None` if no such call is pending."""
        if call := self.end_call(call_id, failed=failed):
            return call.name
        if tool_name := self.state.delegated_calls.pop(call_id, None):
            self.count_call(key_prefix + tool_name, call_count=0, failed=failed)
        return tool_name

    def _apply_result(self, result: CallResult, key_prefix: str) -> None:
        if result.edits:
            self._edit_calls.pop(result.id, None)
        self.record_edits(get_applied_edits(self._pop_planned_edits(result.id), result), key_prefix)

    def _pop_planned_edits(self, call_id: str) -> list[Edit]:
        if block := self._edit_calls.pop(call_id, None):
            # Sub-agents' results in releases 2.1.17 to 2.1.119 have no details.
            change = parse_planned_change(block.name or "", decode_as(block.input, dict) or {})
            return [change.build_edit()] if change else []
        return self.state.planned_edits.pop(call_id, [])

    def _read_delegated_message(
        self, record: Record, message: Message, timestamp: float, origin_rank: int, key_prefix: str = ""
    ) -> None:
        """Read a sub-agent's record in its parent's file. It adds spend, calls and edits, but no turn."""
        if message.usage and message.model != SYNTHETIC_MODEL:
            # Some releases write a warm-up into a file that never gets a prompt.
            has_conversation = self.summary.has_conversation
            self._record_usage(record, message, message.usage, timestamp, origin_rank, is_nested=bool(key_prefix))
            self.summary.has_conversation = has_conversation
        for block in message.content if isinstance(message.content, list) else ():
            if block.type == "tool_result":
                self._read_result(record, block, key_prefix)
            elif block.type == "tool_use" and block.id and block.id not in self.state.delegated_calls:
                tool_name = self.state.delegated_calls[block.id] = block.name or "tool"
                self.count_call(key_prefix + tool_name)
                self._match_call(block.id, block, key_prefix)

    def _read_progress(self, record: Record) -> None:
        data = bytes(record.data)
        if b'"agent_progress"' not in data and b'"skill_progress"' not in data:
            return
        documents, is_corrupt = get_decoder(AgentProgress).decode_document(data)
        self.summary.corrupt_line_count += is_corrupt
        for progress in documents:
            if (nested_record := progress.message) and nested_record.message:
                key_prefix = (progress.agent_id or record.parent_call_id or "") + AGENT_SEPARATOR
                timestamp = self.record_activity(nested_record.timestamp or record.timestamp)
                self._read_delegated_message(nested_record, nested_record.message, timestamp, INHERITED, key_prefix)
            for nested_record in progress.normalized_messages or ():
                if (message := nested_record.message) and message.usage:
                    version = message.id, message.usage.get_token_counts()
                    if version not in self._nested_versions:
                        self._nested_versions.add(version)
                        timestamp = self.record_activity(nested_record.timestamp or record.timestamp)
                        self._record_usage(nested_record, message, message.usage, timestamp, INHERITED, is_nested=True)

    def _record_usage(
        self,
        record: Record,
        message: Message,
        usage: Usage,
        timestamp: float,
        origin_rank: int,
        *,
        is_nested: bool = False,
    ) -> bool:
        """Record `usage`, and return whether it was non-zero and differed from the previous line's."""
        state, tokens = self.state, usage.get_token_counts()
        identity = f"claude:{message.id or record.request_id or record.uuid or timestamp}"
        has_unique_id = record.request_id or (is_nested and state.has_request_ids)
        if not has_unique_id:
            # A proxy may give all responses one id. The line hash then separates duplicates from id collisions.
            identity += f":{tokens[:3]}"
        # These fields may be set on only one of a response's lines.
        if usage.speed == "fast":
            state.fast_response_id = identity
        if usage.inference_geo == "us":
            state.us_only_response_id = identity
        speed = "fast" if identity == state.fast_response_id else ""
        endpoint = US_ENDPOINT if identity == state.us_only_response_id else ""
        version = (identity, tokens, speed, endpoint, len(usage.iterations or ()))
        if version == state.last_response or not any(tokens):
            return False
        state.last_response = version
        line_hash = None if has_unique_id else hash_identity(record.uuid or f"{record.session_id}:{timestamp}")
        self.record_response(
            identity,
            timestamp,
            message.model,
            tokens,
            origin_rank=origin_rank,
            speed=speed,
            endpoint=endpoint,
            line_hash=line_hash,
        )
        for index, iteration in enumerate(usage.iterations or ()):
            if iteration.type == "advisor_message":
                iteration_id = f"{identity}:{index}"
                self.record_response(
                    iteration_id,
                    timestamp,
                    iteration.model,
                    iteration.get_token_counts(),
                    origin_rank=origin_rank,
                    endpoint=endpoint,
                    line_hash=line_hash,
                )
        return True

    def _read_user_message(self, record: Record, message: Message, timestamp: float) -> None:
        summary, state, content = self.summary, self.state, message.content
        if isinstance(content, list):
            results = [block for block in content if block.type == "tool_result"]
            for block in results:
                self._read_result(record, block)
            if results:
                if (record.tool_ends_turn or record.tool_denial_ends_turn) and (turn := self.get_open_turn()):
                    turn.possible_end_at = timestamp
                return
            content = "\n".join(block.text for block in content if block.text)
        kind, text = parse_user_message(content or "", record.origin.kind if record.origin else None)
        if kind is MessageKind.INTERRUPTION:
            if state.is_end_inferred and summary.turn:
                summary.turn.outcome, state.is_end_inferred = TurnOutcome.OPEN, False
            self.end_turn(TurnOutcome.INTERRUPTED, timestamp)
        elif record.is_meta or record.is_compact_summary or kind in (MessageKind.CONTEXT, MessageKind.SHELL_COMMAND):
            return
        elif kind in (MessageKind.SLASH_COMMAND, MessageKind.NOTIFICATION):
            state.triggered_at = timestamp
            if kind is MessageKind.SLASH_COMMAND and not summary.first_prompt:
                state.slash_command = format_title(text)
        elif kind is MessageKind.LOCAL_OUTPUT:
            self._interrupt_idle_turn(timestamp)
        elif text == "Warmup" and summary.agent_id and not summary.has_conversation:
            summary.is_auxiliary = True
        else:
            self.record_prompt(_get_title_text(kind, text))
            summary.is_scripted = (record.entrypoint or "").startswith("sdk")
            state.early_start_ids = []
            self._start_turn(record, timestamp)

    def _interrupt_idle_turn(self, timestamp: float | None) -> None:
        turn = self.get_open_turn()
        if turn and not turn.pending_calls:
            self.end_turn(TurnOutcome.INTERRUPTED, timestamp)

    def _read_other_record(self, record: Record) -> None:
        summary, turn = self.summary, self.get_open_turn()
        match record.type:
            case "attachment":
                if summary.is_auxiliary:
                    self._read_auxiliary_request(record)
                elif record.attachment and record.attachment.plan_file_path:
                    self._add_plan_file(record.attachment.plan_file_path)
            case "progress":
                self._read_progress(record)
            case "system":
                if record.compact_metadata:
                    summary.context_tokens = record.compact_metadata.post_tokens
                elif not (record.is_sidechain and not summary.agent_id):
                    self._read_system_record(record, turn)
            case "ai-title":
                summary.title = format_title(record.ai_title or "") or summary.title
            case "custom-title":
                summary.custom_title = format_title(record.custom_title or "") or None
            case "call-started":
                if turn and record.tool_use_id in turn.pending_calls:
                    turn.pending_calls[record.tool_use_id].is_running = True
                elif record.tool_use_id:
                    self.state.early_start_ids.append(record.tool_use_id)
            case "cost-state":
                # Written at exit. Pressing Esc before any output writes no other record.
                if turn and not turn.has_reply:
                    self.end_turn(TurnOutcome.INTERRUPTED, None)
            case record_type if not (record_type and record_type.startswith(_IGNORED_TYPE_PREFIXES)):
                self.count_unknown_record(record_type)

    def _read_system_record(self, record: Record, open_turn: Turn | None) -> None:
        if record.subtype == "turn_duration":
            self.state.is_end_inferred = False
            if open_turn:
                outcome = TurnOutcome.FINISHED if open_turn.has_reply else TurnOutcome.QUIET
                self.end_turn(outcome, self.record_activity(record.timestamp))
        elif record.subtype == "stop_hook_summary" and open_turn and not open_turn.pending_calls:
            open_turn.possible_end_at = self.record_activity(record.timestamp)

    def _read_auxiliary_request(self, record: Record) -> None:
        request, response = (
            (record.attachment.request, record.attachment.response) if record.attachment else (None, None)
        )
        if request:
            self.state.auxiliary_model = request.model
        if response and response.usage:
            self.record_response(
                f"claude:{response.request_id or record.uuid}",
                self.record_activity(record.timestamp),
                self.state.auxiliary_model,
                response.usage.get_token_counts(),
                speed="fast" if response.usage.speed == "fast" else "",
                endpoint=US_ENDPOINT if response.usage.inference_geo == "us" else "",
            )


def _has_shell_edits(details: Raw) -> bool:
    return b'"bashEditDiff"' in bytes(details)


def _parse_result(record: Record, block: Block) -> CallResult:
    details = decode_as(record.tool_use_result, EditDetails) or {}
    # With hunks, the result's text adds nothing.
    text = "" if details.get("structuredPatch") else extract_text(decode_field(block.content))
    return parse_edit_result(block.tool_use_id or "", dict(details), text, is_error=bool(block.is_error))


def _get_title_text(kind: MessageKind, text: str) -> str:
    if kind is not MessageKind.PLAN:
        return text if kind is MessageKind.USER_INPUT else ""
    first_line, _, body = text.partition("\n")
    heading = first_line.lstrip("# ")
    return body.lstrip("#\n ") if heading.casefold() == "plan" else heading
