"""Reading a conversation page by page from its end, excluding rewound turns."""

import errno
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from agent_inbox.discovery.entries import CallResult, Entry, Failure, Prompt, RelayedMessage, Reply, ToolCall, ToolKind
from agent_inbox.discovery.handle import RecordLinks, TranscriptHandle
from agent_inbox.discovery.store import TranscriptStore
from agent_inbox.log import log_exception
from agent_inbox.model.details import StepKind, TranscriptPage, TranscriptPosition, TranscriptStep
from agent_inbox.text import strip_ansi, truncate_middle

_PAGE_STEPS = 100
_PAGE_BYTES = 8 << 20
_MAX_CHAIN_DEPTH = 100
_MAX_MESSAGE_CHARACTERS, _MAX_OUTPUT_CHARACTERS = 50_000, 4_000
_STEP_KINDS = {
    Prompt: StepKind.PROMPT,
    Reply: StepKind.REPLY,
    Failure: StepKind.FAILURE,
    RelayedMessage: StepKind.RELAYED,
}


def read_page(
    store: TranscriptStore,
    path: str,
    find_path_by_suffix: Callable[[str], str | None],
    end: TranscriptPosition | None,
    *,
    is_sub_agent: bool,
) -> TranscriptPage:
    """Return the page that ends at `end`, or the last page. Any failure of `store` raises `OSError`.

    `is_sub_agent` is whether `path` is a sub-agent's transcript.
    """
    try:
        return _read_page(store, path, find_path_by_suffix, end, is_sub_agent)
    except OSError:
        raise
    except Exception as error:
        log_exception("read a conversation", error)
        raise OSError(errno.EIO, f"its store failed with {type(error).__name__}") from None


def _read_page(
    store: TranscriptStore,
    path: str,
    find_path_by_suffix: Callable[[str], str | None],
    end: TranscriptPosition | None,
    is_sub_agent: bool,
) -> TranscriptPage:
    chain_depth, max_offset = (end[0] if end else 0), None
    for _ in range(min(chain_depth, _MAX_CHAIN_DEPTH)):
        with store.open_transcript(path) as handle:
            base = _read_base_transcript(handle)
        if base is None or (base_path := find_path_by_suffix(base[0])) is None:
            return TranscriptPage(end=end)
        path, max_offset = base_path, base[1]
    with store.open_transcript(path) as handle:
        size = handle.get_end_position()
        offset = min(size, end[1] if end else size, size if max_offset is None else max_offset)
        steps, start = _PageReader(handle, chain_depth, is_sub_agent).read_steps(
            offset, _PAGE_BYTES / store.bytes_per_position
        )
        base = _read_base_transcript(handle) if not start and chain_depth < _MAX_CHAIN_DEPTH else None
    previous_page_end = (chain_depth, start) if start else (chain_depth + 1, base[1]) if base else None
    return TranscriptPage(tuple(reversed(steps)), (chain_depth, offset), previous_page_end)


def _read_base_transcript(handle: TranscriptHandle) -> tuple[str, int] | None:
    return next((handle.parse_links(record).base_transcript for record in handle.read_records_at(0)), None)


class _PageReader:
    def __init__(self, handle: TranscriptHandle, chain_depth: int, is_sub_agent: bool) -> None:
        self._handle, self._chain_depth, self._is_sub_agent = handle, chain_depth, is_sub_agent

    def _parse_links(self, record: Any) -> RecordLinks:
        links = self._handle.parse_links(record)
        return replace(links, is_sidechain=False) if self._is_sub_agent else links

    def read_steps(self, end: int, page_span: float) -> tuple[list[TranscriptStep], int]:
        """Return the steps before the offset `end`, newest first, and the offset at which the previous page ends.

        `page_span` is the range of positions that fills a page.
        """
        builder, visited_ids = _StepBuilder(), set[str]()
        steps, results = builder.steps, builder.unmatched_results
        for offset, record, links, find_previous_end in self._iter_active_records(end):
            if links.id in visited_ids:
                continue
            visited_ids |= {links.id} if links.id else set()
            builder.agent_ids_by_call.update(links.started_agents)
            entries = self._handle.parse_entries(record)
            for index, entry in reversed(list(enumerate(entries))):
                builder.add_entry(
                    entry,
                    TranscriptStep(
                        StepKind.CALL, "", (self._chain_depth, offset), index, self._handle.parse_timestamp(record)
                    ),
                )
            # A page ends at a prompt if it can, since a call, its result and its later versions belong together.
            fill_ratio = max(len(steps) / _PAGE_STEPS, (end - offset) / page_span)
            if fill_ratio > 3 or (fill_ratio > 2 and not results) or (fill_ratio > 1 and _has_prompt(entries)):
                return steps, find_previous_end()
        return steps, 0

    def _iter_active_records(self, end: int) -> Iterator[tuple[int, Any, RecordLinks, Callable[[], int]]]:
        """Yield each record that was not rewound, with a function that returns where its predecessors end."""
        while end > 0:
            child: tuple[int, RecordLinks] | None = None
            for offset, record in self._handle.iter_records_before(end):
                links = self._parse_links(record)
                if links.is_sidechain:
                    continue
                if child and links.id:
                    if links.id != child[1].parent_id and (end := self._find_predecessor_end(*child)) < child[0]:
                        break
                    child = None
                if links.rewind_to_id or links.rewound_turn_count:
                    end = self._find_predecessor_end(offset, links)
                    break
                yield offset, record, links, lambda: self._find_predecessor_end(offset, links)  # noqa: B023
                child = (offset, links) if links.parent_id or links.is_root else child
            else:
                return

    def _find_predecessor_end(self, offset: int, links: RecordLinks) -> int:
        """Return the end offset of the conversation that the record at `offset` continues."""
        if links.is_root:
            return 0 if any(self._iter_prompt_flags(offset)) else offset
        if links.rewound_turn_count:
            prompt_offsets = (
                record_offset for record_offset, is_prompt in self._iter_classified_offsets(offset) if is_prompt
            )
            return next(
                (
                    record_offset
                    for count, record_offset in enumerate(prompt_offsets, 1)
                    if count == links.rewound_turn_count
                ),
                0,
            )
        record_id = links.rewind_to_id or links.parent_id
        span = self._handle.find_record_span(record_id, offset) if record_id else None
        if span is None:
            return offset
        if links.rewind_to_id:
            return span[0]
        # Parallel calls also create branches, but only a rewind leaves a prompt on the abandoned branch.
        return span[1] if any(self._iter_prompt_flags(offset, span[1])) else offset

    def _iter_classified_offsets(self, end: int, min_offset: int = 0) -> Iterator[tuple[int, bool]]:
        for offset, record in self._handle.iter_records_before(end):
            if offset < min_offset:
                return
            yield (
                offset,
                not self._parse_links(record).is_sidechain and _has_prompt(self._handle.parse_entries(record)),
            )

    def _iter_prompt_flags(self, end: int, min_offset: int = 0) -> Iterator[bool]:
        return (is_prompt for _, is_prompt in self._iter_classified_offsets(end, min_offset))


def _has_prompt(entries: list[Entry]) -> bool:
    return any(isinstance(entry, Prompt) for entry in entries)


class _StepBuilder:
    """Converts entries into steps, from the newest to the oldest."""

    def __init__(self) -> None:
        self.steps: list[TranscriptStep] = []
        self.unmatched_results: dict[str, CallResult] = {}
        """The results whose call has not been read yet, by call id."""
        self.agent_ids_by_call: dict[str, str] = {}
        self._unmatched_call_indexes: dict[str, int] = {}
        self._completion_event_ids: set[str] = set()

    def add_entry(self, entry: Entry, template: TranscriptStep) -> None:
        """Add `entry`. `template` supplies the step's position, index and timestamp."""
        if isinstance(entry, CallResult):
            if entry.has_ended:
                self._add_result(entry)
        elif isinstance(entry, ToolCall):
            self._add_call(entry, template)
        elif entry.text.strip():
            text = truncate_middle(entry.text, _MAX_MESSAGE_CHARACTERS)
            self.steps.append(replace(template, kind=_STEP_KINDS[type(entry)], text=text))

    def _add_result(self, result: CallResult) -> None:
        diffs = "\n".join(edit.diff for edit in result.edits if edit.diff)
        text = "\n".join(filter(None, (result.text, diffs))) if result.exit_code is not None else diffs or result.text
        output, failed = strip_ansi(truncate_middle(text, _MAX_OUTPUT_CHARACTERS)), result.failed or result.is_denied
        # A result may be written just before its call.
        index = self._unmatched_call_indexes.pop(result.id, None)
        if index is not None and all(step.kind is not StepKind.PROMPT for step in self.steps[index:]):
            self.steps[index] = replace(self.steps[index], output=output, failed=failed)
        elif diffs or result.id not in self.unmatched_results:
            self.unmatched_results[result.id] = CallResult(result.id, failed=failed, text=output)

    def _add_call(self, call: ToolCall, template: TranscriptStep) -> None:
        result = self.unmatched_results.pop(call.id, None)
        if call.agent_id is not None or call.id in self._completion_event_ids:
            self._completion_event_ids.discard(call.id)
            return
        # A wrapper's actions are recorded separately, except a patch that fails to apply.
        if call.is_wrapper and result and not (result.failed and call.kind is ToolKind.EDIT):
            return
        if call.is_completion_event:
            self._completion_event_ids.add(call.id)
        if result is None:
            self._unmatched_call_indexes[call.id] = len(self.steps)
        todos = "\n".join(f"{todo.status}: {todo.text}" for todo in call.todos or ())
        subject = call.subject or call.plan or todos or "\n".join(question.text for question in call.questions)
        output, failed = (result.text, result.failed) if result else (None, False)
        text = truncate_middle(subject, _MAX_OUTPUT_CHARACTERS)
        if call.kind is ToolKind.DELEGATE:
            template = replace(template, call_id=call.id, agent_id=self.agent_ids_by_call.get(call.id))
        self.steps.append(replace(template, text=text, tool=call.name, output=output, failed=failed))
