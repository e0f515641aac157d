"""What a session is blocked on."""

from enum import StrEnum

from msgspec import Struct, field


class AskKind(StrEnum):
    PERMISSION = "permission"
    QUESTION = "question"
    PLAN = "plan"
    FAILURE = "failure"
    DIALOG = "dialog"


class Choice(StrEnum):
    ALLOW = "allow"
    ALLOW_ALWAYS = "allow_always"
    DENY = "deny"
    APPROVE = "approve"
    APPROVE_EDITS = "approve_and_accept_edits"
    CONTINUE = "continue"


class QuestionOption(Struct, frozen=True):
    label: str
    description: str = ""


class Question(Struct, frozen=True):
    text: str
    options: tuple[QuestionOption, ...] = ()
    is_multi_select: bool = field(name="multiple", default=False)
    id: str = ""
    is_secret: bool = False
    """The agent marks the answer as a secret, so it is erased after delivery."""


class Ask(Struct, frozen=True):
    """A request that a session is blocked on."""

    id: str
    kind: AskKind
    text: str
    """The complete command, question, plan or error."""
    choices: tuple[str, ...] = ()
    tool: str | None = None
    diff: str | None = None
    questions: tuple[Question, ...] = ()
    note: str | None = None
    """The agent's reason, the requester, or a warning that the ask is uncertain."""
    usage_limit: bool = False
    resets_at: float | None = None
    rule: str | None = None
    """The rule that "allow always" would add, as the agent states it."""
    is_blocking: bool = field(name="blocks", default=True)
    item_id: str | None = field(name="item", default=None)
    """The id of the posted item that this ask comes from."""
    inputs: tuple[tuple[str, str], ...] = ()
    """The name and value of each input of the call that `text` and `diff` do not show."""
    diff_hash: str = ""
    """Identifies `diff`, which quotes the file on disk and so is never stored."""

    @property
    def versioned_id(self) -> str:
        """The id that commands print and accept. It changes with the diff, whereas `id` is constant for the call."""
        return f"{self.id}~{self.diff_hash}" if self.diff_hash else self.id

    @property
    def call_id(self) -> str:
        """`id` without its optional `~VERSION` suffix."""
        return self.id.partition("~")[0]
