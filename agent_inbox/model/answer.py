"""The user's answers, and their receipts."""

from enum import StrEnum

from msgspec import Struct, field

from agent_inbox.model.ask import Ask, AskKind, Choice

_SECRET_PLACEHOLDER = "[secret]"


class ReceiptStatus(StrEnum):
    HELD = "held"
    SENT = "sent"
    TAKEN = "taken"
    UNCERTAIN = "uncertain"
    FAILED = "failed"

    @property
    def label(self) -> str:
        """The name on the screen and in text output."""
        return _RECEIPT_LABELS[self]


_RECEIPT_LABELS = {
    ReceiptStatus.HELD: "Queued",
    ReceiptStatus.SENT: "Sent",
    ReceiptStatus.TAKEN: "Delivered",
    ReceiptStatus.UNCERTAIN: "Unconfirmed",
    ReceiptStatus.FAILED: "Failed",
}


class QuestionAnswer(Struct, frozen=True):
    """The answer to one question."""

    labels: tuple[str, ...] = ()
    text: str = ""

    @property
    def values(self) -> tuple[str, ...]:
        return (*self.labels, self.text) if self.text else self.labels


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Input from the user to a session. inbox.db stores these fields by their encoded names."""

    ask: Ask | None = None
    """The ask as it was shown to the user."""
    choice: Choice | None = None
    question_answers: tuple[QuestionAnswer, ...] = field(name="picks", default=())
    text: str = ""
    stop_turn_key: int | None = field(name="stops", default=None)
    """The key of the turn to stop."""
    not_before: float | None = None
    is_addendum: bool = field(name="adds", default=False)
    """It adds text to an item that is already answered."""
    message: str = ""
    """The answer to an item, formatted for its agent."""
    approves: bool = False
    """It grants an approval. The host that owns the item sets this when it stores the answer."""
    is_redacted: bool = False
    """A secret has been removed from `question_answers` or `text`, so it cannot be delivered again."""

    @property
    def item_id(self) -> str | None:
        return self.ask.item_id if self.ask else None

    @property
    def is_prompt(self) -> bool:
        """Whether it reaches the model as a new message, so that its delivery can be deferred."""
        return self.stop_turn_key is None and (
            self.ask is None or self.ask.kind is AskKind.FAILURE or bool(self.item_id)
        )

    @property
    def prompt(self) -> str:
        return self.message or self.text

    @property
    def free_text(self) -> str:
        return self.text or "\n".join(
            question_answer.text for question_answer in self.question_answers if question_answer.text
        )

    @property
    def labels(self) -> list[str]:
        return [label for question_answer in self.question_answers for label in question_answer.labels]

    @property
    def secret_indexes(self) -> set[int]:
        """The indexes of the questions whose answers are secret."""
        return {index for index, question in enumerate(self.ask.questions if self.ask else ()) if question.is_secret}

    @property
    def display_text(self) -> str:
        """The text for display, which hides the answers to secret questions."""
        return self._format_text(self.secret_indexes)

    @property
    def delivered_text(self) -> str:
        """The text for the recipient, which includes secrets until they are erased."""
        return self.display_text if self.is_redacted else self._format_text(set())

    def _format_text(self, hidden_indexes: set[int]) -> str:
        if self.stop_turn_key is not None:
            return "Stop"
        choice_label = self.choice.replace("_", " ").capitalize() if self.choice and not self.is_prompt else ""
        text = _SECRET_PLACEHOLDER if self.text and hidden_indexes else self.text
        return ": ".join(filter(None, (choice_label, text))) or "; ".join(
            _SECRET_PLACEHOLDER if index in hidden_indexes else ", ".join(question_answer.values)
            for index, question_answer in enumerate(self.question_answers)
        )


class Receipt(Struct, frozen=True):
    id: int
    status: ReceiptStatus
    detail: str
    answer: Answer
    created_at: float = field(name="at")

    @property
    def needs_user(self) -> bool:
        return self.status in (ReceiptStatus.FAILED, ReceiptStatus.UNCERTAIN)
