"""`answer`, `send`, `stop`, `cancel` and the hidden `send-held`."""

from collections.abc import Callable
from typing import Annotated

import typer

from agent_inbox.cli import output
from agent_inbox.cli.options import CardIdArgument, JsonOption, WorkspacesOption, read_text_argument
from agent_inbox.errors import InboxError, UsageError
from agent_inbox.model.answer import Answer, QuestionAnswer, ReceiptStatus
from agent_inbox.model.ask import Ask, AskKind, Choice
from agent_inbox.model.card import Card
from agent_inbox.model.item import Item, ItemStatus, ItemType
from agent_inbox.model.states import SessionState
lazy from agent_inbox.cards.filters import find_card_or_item
lazy from agent_inbox.cards.loader import CardRequest
lazy from agent_inbox.cli.context import find_snapshot_card, open_user_snapshot
lazy from agent_inbox.service.actions import build_continue_answer
lazy from agent_inbox.service.held_answers import (
    NO_SENDER_MESSAGE,
    send_held_answers,
    wait_for_denial_reason,
    wait_for_receipt,
    wait_for_remote_receipt,
)
lazy from agent_inbox.text import sanitize_text, truncate_line

WaitOption = Annotated[float, typer.Option("--wait", min=0, metavar="SECONDS", help="How long to wait for delivery.")]
AgainOption = Annotated[
    bool, typer.Option("--again", help="Replace an unconfirmed reply, although it may have arrived.")
]
_RECEIPT_TIMEOUT_SECONDS = 8


def answer_ask(
    context: typer.Context,
    card_id: CardIdArgument,
    choice: Annotated[
        list[str] | None, typer.Option("--choice", metavar="CHOICE", help="One of the request's choices. Repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option("--text", metavar="TEXT", help="An answer, or the reason for a denial. - reads stdin."),
    ] = None,
    ask: Annotated[
        str | None,
        typer.Option("--ask", metavar="ID", help="The id of the request that you read, as `show` prints it."),
    ] = None,
    replace_uncertain: AgainOption = False,
    timeout: WaitOption = _RECEIPT_TIMEOUT_SECONDS,
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a request or an inbox item.

    ID may also be an item's id. If there are several questions, prefix each value with its question's number.
    """
    if not choice and not text:
        raise UsageError("--choice or --text is required")
    texts = [read_text_argument(argument) for argument in text or ()]

    def build_answer(card: Card) -> Answer:
        if card.primary_item and card.primary_item.content.type.is_answerable and not card.session_ask:
            return _build_item_answer(
                card,
                card.primary_item,
                choice or [],
                texts,
                ask,
                is_selected_by_id=card_id.strip().casefold() not in card.id.casefold(),
            )
        return _build_ask_answer(card, choice or [], texts, ask)

    _deliver_answer(context, card_id, workspaces, build_answer, replace_uncertain, timeout, as_json, ask)


def send_follow_up(
    context: typer.Context,
    card_id: CardIdArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message. - reads stdin.")],
    replace_uncertain: AgainOption = False,
    timeout: WaitOption = _RECEIPT_TIMEOUT_SECONDS,
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a message to a session."""
    follow_up = Answer(text=read_text_argument(text))
    _deliver_answer(context, card_id, workspaces, lambda _: follow_up, replace_uncertain, timeout, as_json)


def stop_turn(
    context: typer.Context,
    card_id: CardIdArgument,
    timeout: WaitOption = _RECEIPT_TIMEOUT_SECONDS,
    workspaces: WorkspacesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop a session's running turn."""

    def build_stop_answer(card: Card) -> Answer:
        if card.turn_key is None or not card.state.is_possibly_working:
            raise InboxError(f"{card.id} has no running turn; its state is {card.state}")
        return Answer(stop_turn_key=card.turn_key)

    _deliver_answer(context, card_id, workspaces, build_stop_answer, False, timeout, as_json)


def cancel_replies(context: typer.Context, card_id: CardIdArgument, workspaces: WorkspacesOption = None) -> None:
    """Discard a session's pending replies.

    A queued reply is never sent. A failed or unconfirmed one is removed from the card.
    """
    with open_user_snapshot(context, workspaces, CardRequest(id_fragment=card_id), affects_agent=True) as (
        builder,
        snapshot,
    ):
        card, discarded = find_snapshot_card(snapshot, card_id), []
        for receipt in (
            receipt for receipt in card.receipts if receipt.needs_user or receipt.status is ReceiptStatus.HELD
        ):
            builder.create_actions().discard_answer(card, receipt)
            discarded.append(receipt)
    for receipt in discarded:
        print(f"Discarded {receipt.status.label.lower()} reply: {truncate_line(receipt.answer.display_text)}")
    if not discarded:
        raise InboxError(f"{card.id} has no queued, failed or unconfirmed reply")


def send_held_replies(
    prefix: Annotated[str, typer.Argument(metavar="PREFIX", help="The start of the sessions' ids.")],
) -> None:
    """Send queued replies."""
    send_held_answers(prefix)


def _deliver_answer(
    context: typer.Context,
    card_id: str,
    workspaces: list[str] | None,
    build_answer: Callable[[Card], Answer],
    replace_uncertain: bool,
    timeout: float,
    as_json: bool,
    ask_id: str | None = None,
) -> None:
    with open_user_snapshot(context, workspaces, CardRequest(id_fragment=card_id), affects_agent=True) as (
        builder,
        snapshot,
    ):
        card = find_card_or_item(snapshot.cards_with_archive, card_id, ask_id)
        replaced_receipt_id = (
            card.primary_receipt.id
            if replace_uncertain and card.primary_receipt and card.primary_receipt.needs_user
            else None
        )
        receipt = builder.create_actions().send_answer(card, build_answer(card), replaced_receipt_id)
        receipt = (
            wait_for_remote_receipt(builder, card, receipt, timeout)
            if card.host
            else wait_for_receipt(builder, card.id, receipt, timeout)
        )
        detail = receipt.detail
        if receipt.status is ReceiptStatus.HELD:
            resume_command = (
                builder.queries.get_details(card).resume_command if card.state is SessionState.ENDED else None
            )
            detail += "" if builder.listeners.list_listeners(None) else f" {NO_SENDER_MESSAGE}"
            detail += f" To resume: {resume_command}" if resume_command else ""
        elif (
            not receipt.needs_user
            and not card.host
            and (reason := wait_for_denial_reason(builder, card.id, receipt, timeout))
        ):
            status_text = reason.status if as_json else reason.status.label.lower()
            detail += f" The reason follows as a message, which is {status_text}. {reason.detail}"
            detail += (
                f" {NO_SENDER_MESSAGE}"
                if reason.status is ReceiptStatus.HELD and not builder.listeners.list_listeners(None)
                else ""
            )
    if as_json:
        output.print_json(receipt=receipt.status, detail=detail)
    else:
        print(sanitize_text(f"{receipt.status.label}: {detail}"))
    raise typer.Exit(receipt.needs_user)


def _build_ask_answer(card: Card, choices: list[str], texts: list[str], ask_id: str | None) -> Answer:
    ask, text = card.current_ask, "\n".join(texts)
    if ask_id and not (ask and ask.versioned_id == ask_id):
        cause = "has changed since you read it" if ask and ask.id == ask_id.rpartition("~")[0] else "is no longer open"
        raise InboxError(f"the request `{ask_id}` {cause}; `agent-inbox show` prints the current one")
    if ask is None and not card.run:
        raise InboxError(f"{card.id} has no open request; `agent-inbox send` sends a message")
    if ask is None or not (ask.choices or ask.questions):
        return Answer(ask=ask, text="\n".join((*choices, *texts)))
    if ask.questions:
        return Answer(ask=ask, question_answers=_parse_question_answers(ask, choices, texts))
    if ask.kind in (AskKind.PERMISSION, AskKind.PLAN) and not ask_id:
        raise UsageError(f"a {ask.kind} needs --ask, with the id that `agent-inbox show` prints beside it")
    choice = "+".join(choices).strip().lower().replace("-", "_").replace(" ", "_")
    if ask.kind is AskKind.FAILURE and not choice:
        return Answer(ask=ask, text=text)
    # Text without a choice never approves.
    if (choice := choice or Choice.DENY) not in ask.choices:
        raise InboxError(f"this request takes one of: {', '.join(ask.choices)}")
    return (
        build_continue_answer(card) if choice == Choice.CONTINUE else Answer(ask=ask, choice=Choice(choice), text=text)
    )


def _build_item_answer(
    card: Card, item: Item, choices: list[str], texts: list[str], ask_id: str | None, *, is_selected_by_id: bool
) -> Answer:
    if ask_id and ask_id not in (item.ask.id, item.id):
        raise InboxError(
            f"item {item.id} has changed since you read it; `agent-inbox inbox list --json` prints its current request"
        )
    open_item_ids = [card_item.id for card_item in card.items if card_item.needs_answer]
    if not (ask_id or is_selected_by_id) and len(open_item_ids) > 1:
        raise UsageError(f"{card.id} has several open items; give the id of one: {', '.join(open_item_ids)}")
    is_version_confirmed = ask_id == item.ask.id or (is_selected_by_id and item.created_at == item.updated_at)
    if item.needs_answer and item.content.type is ItemType.APPROVAL and not is_version_confirmed:
        raise UsageError("this approval needs --ask, with the id that `agent-inbox show` prints beside it")
    answer = Answer(
        ask=item.ask,
        question_answers=_parse_question_answers(item.ask, choices, texts),
        is_addendum=item.status is ItemStatus.ANSWERED,
    )
    # A host with an older release accepts a choice that was removed when its card was decoded.
    if (
        card.host
        and item.needs_answer
        and item.content.is_unstated_approval
        and set(answer.labels) - set(item.ask.choices)
    ):
        raise InboxError(
            f"{card.host} runs an older Agent Inbox, which does not state the approving choice; upgrade it there,"
            f" or refuse with one of: {', '.join(item.ask.choices)}"
        )
    return answer


def _parse_question_answers(ask: Ask, choices: list[str], texts: list[str]) -> tuple[QuestionAnswer, ...]:
    question_count = len(ask.questions)

    def group_by_question(arguments: list[str]) -> list[list[str]]:
        parts = [("1", "=", argument) if question_count == 1 else argument.partition("=") for argument in arguments]
        if any(number not in map(str, range(1, question_count + 1)) for number, _, _ in parts):
            raise UsageError(
                f"the request has {question_count} questions; prefix each value with its number: --choice 2=Postgres"
            )
        return [[value for number, _, value in parts if int(number) == index] for index in range(1, question_count + 1)]

    question_answers = []
    for question, labels, question_texts in zip(
        ask.questions, group_by_question(choices), group_by_question(texts), strict=True
    ):
        labels_by_key = {option.label.casefold(): option.label for option in question.options}
        labels_by_key |= {option.label: option.label for option in question.options}
        selected_labels = (
            labels_by_key.get(label) or labels_by_key.get(label.strip().casefold(), label) for label in labels
        )
        question_answers.append(QuestionAnswer(tuple(dict.fromkeys(selected_labels)), "\n".join(question_texts)))
    return tuple(question_answers)
