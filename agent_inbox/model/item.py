"""Inbox items and status lines."""

from enum import StrEnum

from msgspec import Struct, field

from agent_inbox.model.answer import Answer, Receipt
from agent_inbox.model.ask import Ask, AskKind, Question, QuestionOption
from agent_inbox.model.yes_no import is_plain_no, select_yes_no_labels

SESSION_SOURCE = "session"
"""The source of an item that is derived from a session's state or history, and not posted."""
DEFAULT_APPROVAL_CHOICES = ("Approve", "Deny")
UNSTATED_APPROVAL_MESSAGE = "NOT approved, because the request does not state which choice approves; request it again"
"""The result of an approval that was stored by a release without `ItemContent.approving_choices`."""


class ItemType(StrEnum):
    ACTION_NEEDED = "action_needed"
    QUESTION = "question"
    APPROVAL = "approval"
    UPDATE = "update"
    FINISHED = "finished"
    JOB_FINISHED = "job_finished"
    JOB_FAILED = "job_failed"

    @property
    def is_answerable(self) -> bool:
        return self in (ItemType.QUESTION, ItemType.APPROVAL)

    @property
    def is_job_result(self) -> bool:
        return self in (ItemType.JOB_FINISHED, ItemType.JOB_FAILED)


class ItemStatus(StrEnum):
    OPEN = "open"
    ANSWERED = "answered"
    EXPIRED = "expired"
    DISMISSED = "dismissed"
    WITHDRAWN = "withdrawn"


class ItemContent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The content of an item. inbox.db stores these fields by name."""

    type: ItemType
    title: str
    body: str = ""
    choices: tuple[str, ...] = ()
    takes_text: bool = False
    link: str | None = None
    action: str | None = None
    risk: str | None = None
    approving_choices: tuple[str, ...] = ()
    """The `choices` that grant an approval. Empty if an older release posted it with custom labels."""
    is_secret: bool = False
    """As `Question.is_secret`."""

    @property
    def options(self) -> tuple[QuestionOption, ...]:
        return tuple(
            QuestionOption(label, "approves" if label in self.approving_choices else "") for label in self.choices
        )

    @property
    def is_unstated_approval(self) -> bool:
        return self.type is ItemType.APPROVAL and not self.approving_choices

    def is_approved_by(self, answer: Answer) -> bool:
        return not answer.is_addendum and len(answer.labels) == 1 and answer.labels[0] in self.approving_choices


class Item(Struct, frozen=True, kw_only=True):
    """One entry of the inbox."""

    id: str
    card_id: str = field(name="card")
    content: ItemContent = field(name="posting")
    source: str
    status: ItemStatus
    unread: bool
    created_at: float = field(name="created")
    updated_at: float = field(name="updated")
    expires_at: float | None = field(name="expires", default=None)
    version: str = ""
    """It changes whenever `content` does."""
    replies: tuple[Receipt, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.status is ItemStatus.OPEN

    @property
    def needs_answer(self) -> bool:
        return self.is_open and self.content.type.is_answerable

    @property
    def is_unread_failure(self) -> bool:
        return self.unread and self.content.type is ItemType.JOB_FAILED

    @property
    def ask(self) -> Ask:
        content = self.content
        text = content.action or content.body or content.title
        question = Question(text, content.options, is_secret=content.is_secret)
        ask_id = f"{self.id}~{self.version}"
        return Ask(
            ask_id, AskKind.QUESTION, text, content.choices, questions=(question,), is_blocking=False, item_id=self.id
        )

    @property
    def decision(self) -> Receipt | None:
        """The reply that closed the item."""
        closing_replies = [reply for reply in self.replies if not (reply.answer.is_addendum or reply.needs_user)]
        return closing_replies[-1] if closing_replies and self.status is ItemStatus.ANSWERED else None

    @property
    def is_granted(self) -> bool:
        """Whether it is an approved approval, or a question with any answer but a button that says no."""
        if self.decision is None:
            return False
        answer = self.decision.answer
        if self.content.type is ItemType.APPROVAL:
            return answer.approves
        # Typing the button's label counts as choosing it.
        selection = "".join(answer.labels) or answer.free_text.strip()
        choices = self.content.choices
        refusals = (*filter(is_plain_no, choices), *select_yes_no_labels(choices, is_yes=False))
        return selection.casefold() not in map(str.casefold, refusals)


class StatusLine(Struct, frozen=True):
    text: str
    updated_at: float = field(name="at")
