"""The provider-independent representation of a transcript's text, and parsers of the forms that agents share."""

import json
import re
from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from agent_inbox.discovery.edits import (
    Edit,
    build_cell_edit,
    build_creation_edit,
    build_replacement_edit,
    format_replacement,
    mark_overwritten,
)
from agent_inbox.discovery.fields import Fields, filter_items, get_identifier, get_text
from agent_inbox.model.ask import Question, QuestionOption
from agent_inbox.model.details import Todo


class Prompt(Struct, frozen=True):
    text: str
    """What the user typed, without the context that the agent added."""
    recorded_text: str = ""
    """The message as the transcript holds it, for confirming a delivery."""
    is_command: bool = False
    """A slash command or a `!` shell command, which may never reach the model."""


class LoggedPrompt(Struct, frozen=True):
    """A prompt in a log that spans all sessions."""

    session_id: str
    text: str
    timestamp: float
    directory: str | None = None


class RelayedMessage(Struct, frozen=True):
    """A message from another program, inside the agent's own framing."""

    text: str


class Reply(Struct, frozen=True):
    text: str


class Failure(Struct, frozen=True):
    text: str
    is_usage_limit: bool = False
    resets_at: float | None = None


class Replacement(Struct, frozen=True):
    old: str
    new: str
    is_repeated: bool = False


class PlannedChange(Struct, frozen=True):
    """The change that a call requests: either the complete `content`, or `replacements`."""

    path: str
    content: str | None = None
    replacements: tuple[Replacement, ...] = ()
    cell_mode: str | None = None
    """For a notebook: `replace`, `insert` or `delete`. `content` is then the source of one cell."""
    cell_id: str = ""

    def build_edit(self) -> Edit:
        if self.cell_mode:
            return build_cell_edit(self.path, "" if self.cell_mode == "insert" else None, self.content or "")
        if self.content is not None:
            return build_creation_edit(self.path, self.content)
        pairs = [(replacement.old, replacement.new) for replacement in self.replacements]
        is_repeated = any(replacement.is_repeated for replacement in self.replacements)
        return build_replacement_edit(self.path, pairs, is_repeated=is_repeated)

    def format_diff(self) -> str:
        """Return a diff of the arguments alone, for when the file cannot be read."""
        pairs = [(replacement.old, replacement.new) for replacement in self.replacements] or [("", self.content or "")]
        return "\n".join(format_replacement(old, new) for old, new in pairs)


class ToolKind(Enum):
    SHELL = auto()
    """The call's subject is a shell command."""
    EDIT = auto()
    READ = auto()
    DELEGATE = auto()
    """The call starts a sub-agent."""
    OTHER = auto()


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    subject: str
    """The call's target: the complete command, a path, or its arguments."""
    reason: str | None = None
    diff: str | None = None
    change: PlannedChange | None = None
    inputs: tuple[tuple[str, str], ...] = ()
    """The arguments that no other field shows."""
    questions: tuple[Question, ...] = ()
    plan: str | None = None
    plan_file: str | None = None
    edits: tuple[Edit, ...] = ()
    """The planned edits, for an agent whose result does not record them."""
    todos: tuple[Todo, ...] | None = None
    task: Todo | None = None
    """One to-do item that the call adds or changes."""
    kind: ToolKind = ToolKind.OTHER
    is_wrapper: bool = False
    """Whether each action of this call is also recorded as a separate call."""
    is_completion_event: bool = False
    """Whether this is a completion event, which supersedes any earlier call with this `id`."""
    directory: str | None = None
    """The working directory of a shell command, if the record names one."""
    started_at: float | None = None
    """The start time, if the record is written at completion."""
    polled_id: str | None = None
    """The `background_id` of the command whose output this call fetches."""
    agent_id: str | None = None
    """The sub-agent whose call this record duplicates. That sub-agent's transcript may also hold it."""

    def build_planned_edits(self) -> tuple[Edit, ...]:
        return (self.change.build_edit(),) if self.change else self.edits


class CallResult(Struct, frozen=True, omit_defaults=True):
    """A record that a call has ended, or has passed its permission check."""

    id: str
    is_denied: bool = field(name="refused", default=False)
    output: Any = None
    has_ended: bool = True
    failed: bool = False
    exit_code: int | None = None
    text: str = ""
    """The call's output text."""
    edits: tuple[Edit, ...] = ()
    task_id: str | None = None
    is_cancelled: bool = False
    """Whether the call was rejected or interrupted, if the record does not distinguish the two."""
    is_applied: bool = False
    """The `edits` of the call took effect."""
    applied_names: tuple[str, ...] = ()
    """If not empty, only the edits of files with these base names took effect."""
    is_overwrite: bool = False
    """The file existed before the call."""
    background_id: str | None = None
    """The command is still running under this id."""


Entry = Prompt | RelayedMessage | Reply | Failure | ToolCall | CallResult
SUBJECT_KEYS = ("command", "file_path", "path", "url")
"""The arguments with which several agents name a call's target, in order of precedence."""


def extract_text(content: Any) -> str:
    """Return the text of `content`, which is a string, a part or a list of parts."""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if text and isinstance(text, str))


def format_subject(arguments: Fields, subject_keys: Sequence[str] = SUBJECT_KEYS) -> str:
    """Return the argument that identifies a built-in tool's target, or else all `arguments`."""
    key = _find_subject_key(arguments, subject_keys)
    return str(arguments[key]) if key else format_arguments(arguments)


def _find_subject_key(arguments: Fields, subject_keys: Sequence[str]) -> str | None:
    # A search's path is only its scope, so it does not identify the call.
    keys = () if "pattern" in arguments else subject_keys
    return next((key for key in keys if isinstance(arguments.get(key), str)), None)


def list_inputs(arguments: Fields, excluded_names: Collection[str]) -> tuple[tuple[str, str], ...]:
    """Return every argument not in `excluded_names`, so that an approval also shows unrecognised arguments."""
    return tuple(
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in arguments.items()
        if name not in excluded_names and value is not None
    )


def list_unset_flags(arguments: Fields, flag_names: Collection[str]) -> list[str]:
    """Return those of `flag_names` that `arguments` sets to false, which is their default."""
    return [name for name in flag_names if arguments.get(name) is False]


def list_inputs_except_subject(
    arguments: Fields, excluded_names: Collection[str], subject_keys: Sequence[str] = SUBJECT_KEYS
) -> tuple[tuple[str, str], ...]:
    key = _find_subject_key(arguments, subject_keys)
    return list_inputs(arguments, {key, *excluded_names}) if key else ()


def format_arguments(arguments: Fields) -> str:
    return "\n".join(f"{name}: {value}" for name, value in arguments.items())


def parse_questions(questions: Any) -> tuple[Question, ...]:
    """Parse the arguments of a question tool. The agents share this form, and each uses some of its keys."""
    return tuple(
        Question(
            get_text(question, "question") or get_text(question, "title"),
            _parse_options(question.get("options")),
            bool(question.get("multiSelect")),
            get_identifier(question, "id"),
            bool(question.get("isSecret")),
        )
        for question in filter_items(questions, dict)
    )


def _parse_options(options: object) -> tuple[QuestionOption, ...]:
    """Parse `options`. A malformed option keeps its index, because a dialog selects options by index."""
    return tuple(
        QuestionOption(get_text(option, "label"), get_text(option, "description"))
        if isinstance(option, dict)
        else QuestionOption(str(option))
        for option in filter_items(options, object)
    )


def parse_todos(todos: Any, text_field: str) -> tuple[Todo, ...] | None:
    if not isinstance(todos, list):
        return None
    return tuple(
        Todo(get_text(todo, text_field), get_text(todo, "status") or "pending") for todo in filter_items(todos, dict)
    )


def find_exit_code(text: str, pattern: re.Pattern[str]) -> int | None:
    match = pattern.search(text)
    return int(match[1]) if match else None


def get_applied_edits(planned_edits: Sequence[Edit], result: CallResult) -> Sequence[Edit]:
    """Return what a call changed: the edits in its result, or else its planned edits if they took effect."""
    if result.edits:
        # A result may omit the path that its call names.
        default_path = planned_edits[0].path if planned_edits else ""
        edits = (edit if edit.path else replace(edit, path=default_path) for edit in result.edits)
        return [edit for edit in edits if edit.path]
    if not result.is_applied:
        return ()
    if result.applied_names:
        return [edit for edit in planned_edits if edit.path.rpartition("/")[2] in result.applied_names]
    return [mark_overwritten(edit) for edit in planned_edits] if result.is_overwrite else planned_edits
