"""Validating an answer against its ask."""

from agent_inbox.delivery.feed import is_for_feed
from agent_inbox.errors import InboxError
from agent_inbox.model.answer import Answer
from agent_inbox.model.ask import AskKind, Choice
from agent_inbox.model.card import Card

MAX_ANSWER_CHARACTERS = 100_000


def validate_answer(card: Card, answer: Answer) -> None:
    ask = answer.ask
    if len(answer.free_text) > MAX_ANSWER_CHARACTERS:
        raise InboxError(
            f"the answer text has {len(answer.free_text):,} characters; the maximum is {MAX_ANSWER_CHARACTERS:,}"
        )
    if answer.stop_turn_key is not None:
        return
    if answer.is_prompt or is_for_feed(card, answer):
        if not answer.prompt.strip():
            raise InboxError("the answer text is empty")
    elif ask and ask.questions:
        _validate_question_answers(answer)
    elif ask and ask.choices:
        if answer.choice not in ask.choices:
            raise InboxError(f"this request takes one of: {', '.join(ask.choices)}")
        if answer.text and answer.choice is not Choice.DENY:
            text_description = "comments" if ask.kind is AskKind.PLAN else "a reason"
            raise InboxError(f"only `deny` takes {text_description}")


def _validate_question_answers(answer: Answer) -> None:
    assert answer.ask
    if len(answer.question_answers) != len(answer.ask.questions):
        raise InboxError(
            f"expected one answer per question ({len(answer.ask.questions)}), got {len(answer.question_answers)}"
        )
    for question, question_answer in zip(answer.ask.questions, answer.question_answers, strict=True):
        labels = [option.label for option in question.options]
        if invalid_label := next((label for label in question_answer.labels if label not in labels), None):
            raise InboxError(f"choice `{invalid_label}` is not one of: {', '.join(labels)}")
        if not "".join(question_answer.values).strip() or (
            len(question_answer.values) > 1 and not question.is_multi_select
        ):
            raise InboxError(f"“{question.text}” takes {'at least ' if question.is_multi_select else ''}one answer")
