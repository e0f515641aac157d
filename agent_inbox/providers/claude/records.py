"""The decoded fields of Claude Code's records. All other fields are skipped."""

from typing import Any, TypedDict

from msgspec import Raw, Struct, field

from agent_inbox.discovery.reader import RAW_NULL, TokenCount

SYNTHETIC_MODEL = "<synthetic>"


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: TokenCount = None


class Usage(Struct, gc=False):
    input_tokens: TokenCount = None
    output_tokens: TokenCount = None
    cache_read_input_tokens: TokenCount = None
    cache_creation_input_tokens: TokenCount = None
    cache_creation: CacheWrites | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: list[Usage] | None = None
    type: str | None = None
    model: str | None = None

    def get_token_counts(self) -> tuple[int, int, int, int, int]:
        cache_write = self.cache_creation_input_tokens or 0
        # A fork zeroes the usage of some duplicates, but not their `cache_creation` breakdown.
        cache_write_1h = (
            min(cache_write, self.cache_creation.ephemeral_1h_input_tokens or 0) if self.cache_creation else 0
        )
        return (
            self.input_tokens or 0,
            self.cache_read_input_tokens or 0,
            cache_write,
            cache_write_1h,
            self.output_tokens or 0,
        )

    def count_context_tokens(self) -> int:
        main_iterations = [iteration for iteration in self.iterations or () if iteration.type != "advisor_message"]
        return sum((main_iterations[-1] if main_iterations else self).get_token_counts()[:3])


class Block(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    text: str | None = None
    tool_use_id: str | None = None
    is_error: bool | None = None
    input: Raw = RAW_NULL
    content: Raw = RAW_NULL


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    content: str | list[Block] | None = None
    usage: Usage | None = None


class Origin(Struct, gc=False):
    kind: str | None = None


class AuxiliaryMessage(Struct, gc=False, rename="camel"):
    """The request or the response of a model call that is made outside the conversation."""

    model: str | None = None
    request_id: str | None = None
    usage: Usage | None = None


class Attachment(Struct, gc=False, rename="camel"):
    plan_file_path: str | None = None
    request: AuxiliaryMessage | None = field(name="sent", default=None)
    response: AuxiliaryMessage | None = field(name="came", default=None)


class Compaction(Struct, gc=False, rename="camel"):
    post_tokens: TokenCount = None


class Record(Struct, gc=False, rename="camel"):
    type: str | None = None
    message: Message | None = None
    uuid: str | None = None
    timestamp: str | None = None
    session_id: str | None = None
    origin_session_id: str | None = field(default=None, name="session_id")
    request_session_id: str | None = None
    request_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None
    entrypoint: str | None = None
    tool_use_result: Raw = RAW_NULL
    origin: Origin | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    subtype: str | None = None
    tool_use_id: str | None = None
    ai_title: str | None = None
    custom_title: str | None = None
    attachment: Attachment | None = None
    compact_metadata: Compaction | None = None
    tool_ends_turn: Any = None
    tool_denial_ends_turn: Any = None
    parent_call_id: str | None = field(default=None, name="parentToolUseID")
    data: Raw = RAW_NULL


class AgentProgress(Struct, gc=False, rename="camel"):
    """The `data` of a `progress` record: a sub-agent's newest record, and in some releases all earlier ones."""

    agent_id: str | None = None
    message: Record | None = None
    normalized_messages: list[Record] | None = None


class EditDetails(TypedDict, total=False):
    """The keys of `toolUseResult` that describe an edit. Complete file contents stay undecoded."""

    type: Any
    filePath: Any
    content: Any
    structuredPatch: Any
    originalFile: Raw
    bashEditDiff: Any
    notebook_path: Any
    new_source: Any
    old_source: Any
    edit_mode: Any
    error: Any


class AgentMetadata(Struct, rename="camel"):
    description: str | None = None
    agent_type: str | None = None
    parent_agent_id: str | None = None
    tool_use_id: str | None = None
