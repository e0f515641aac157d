"""Removing secrets from items, answers and feed runs."""

import msgspec
from msgspec.structs import replace

from agent_inbox.credentials import mask_credentials
from agent_inbox.inbox.answers import DeliveryCheckpoint
from agent_inbox.inbox.validation import MAX_TITLE_LENGTH
from agent_inbox.model.answer import Answer, QuestionAnswer
from agent_inbox.model.feed_run import Run
from agent_inbox.model.item import ItemContent
from agent_inbox.model.states import Band
from agent_inbox.text import map_strings, truncate_line

_IDENTIFIER_FIELDS = ("id", "item")


def redact_content(content: ItemContent) -> ItemContent:
    return _mask_struct(replace(content, title=_mask_title(content)))


def _mask_title(content: ItemContent) -> str:
    """Return the title. A truncated one can end in part of a credential, so it is rebuilt from its masked source."""
    if content.title.endswith("…"):
        for text in (content.body, content.action or ""):
            for source in (*text.split("\n"), text):
                if truncate_line(source, MAX_TITLE_LENGTH) == content.title:
                    return truncate_line(mask_credentials(source), MAX_TITLE_LENGTH)
    return content.title


def redact_ask(answer: Answer) -> Answer:
    """Mask the ask in `answer`, and drop `message`, which quotes its truncated title and only delivery needs."""
    return replace(answer, ask=answer.ask and _mask_struct(answer.ask), message="")


def redact_answer(answer: Answer) -> Answer:
    """Mask the credentials in `answer` and its ask, and erase the answers to secret questions."""
    secret_indexes = answer.secret_indexes
    question_answers = tuple(
        QuestionAnswer() if index in secret_indexes else question_answer
        for index, question_answer in enumerate(answer.question_answers)
    )
    text = "" if secret_indexes else mask_credentials(answer.text)
    redacted = replace(redact_ask(answer), question_answers=tuple(map(_mask_struct, question_answers)), text=text)
    has_changed = (redacted.question_answers, redacted.text) != (answer.question_answers, answer.text)
    return replace(redacted, is_redacted=answer.is_redacted or has_changed)


def redact_checkpoint(checkpoint: DeliveryCheckpoint, answer: Answer) -> DeliveryCheckpoint:
    return replace(
        checkpoint, text="" if answer.item_id or answer.secret_indexes else mask_credentials(checkpoint.text)
    )


def redact_run(run: Run) -> Run:
    """Mask the credentials in `run`, unless it needs the user: an open request stays verbatim."""
    if run.band is Band.NEEDS_YOU:
        return run
    return replace(_mask_struct(replace(run, workspace="")), workspace=run.workspace, url=run.url)


def _mask_struct[T](struct: T) -> T:
    """Mask every text field, so that a new field is covered by default."""
    return msgspec.convert(map_strings(msgspec.to_builtins(struct), mask_credentials, _IDENTIFIER_FIELDS), type(struct))
