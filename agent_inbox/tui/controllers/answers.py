"""Answering asks, and sending messages to sessions."""

import concurrent.futures
from collections.abc import Callable, Iterable

from agent_inbox.errors import InboxError
from agent_inbox.model.answer import Answer, QuestionAnswer, Receipt, ReceiptStatus
from agent_inbox.model.ask import Ask, AskKind, Choice, Question, QuestionOption
from agent_inbox.model.card import Card
from agent_inbox.model.item import Item
from agent_inbox.model.states import SessionState
from agent_inbox.service.actions import build_continue_answer
from agent_inbox.service.backend import Backend
from agent_inbox.text import format_count, truncate_line
from agent_inbox.tui.actions import ScreenMode, get_open_ask
from agent_inbox.tui.controllers.drafts import DraftController
from agent_inbox.tui.controllers.prompts import Prompter
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tabs import DetailsTab
from agent_inbox.tui.tasks import TaskRunner
from agent_inbox.tui.widgets.rows import UsageLimitGroup
from agent_inbox.tui.yes_no import is_approval, list_yes_no_labels
from agent_inbox.views.cards import format_ask_summary
from agent_inbox.views.formatting import join_fields
from agent_inbox.views.items import format_receipt
lazy from agent_inbox.tui.dialogs.question_form import QuestionForm
lazy from agent_inbox.tui.dialogs.reply_box import ReplyBox

_REPLY_TITLES = {
    AskKind.PERMISSION: "Deny with reason",
    AskKind.PLAN: "Request changes",
    AskKind.QUESTION: "Answer",
}


class AnswerController:
    def __init__(
        self,
        state: ScreenState,
        screen: MainScreen,
        backend: Backend,
        keymap: Keymap,
        tasks: TaskRunner,
        prompter: Prompter,
        drafts: DraftController,
    ) -> None:
        self._state, self._screen, self._board, self._backend = state, screen, screen.board, backend
        self._keymap, self._tasks, self._prompter, self._drafts = keymap, tasks, prompter, drafts
        self._pending_sends: set[tuple[str, str]] = set()
        """The card id and ask id of each answer that this board is sending."""

    def _get_answerable_ask(self) -> tuple[Card, Ask]:
        card = self._screen.pin_selected_card()
        assert card.ask
        if card.no_transport_reason and not card.ask.item_id:
            raise InboxError(card.no_transport_reason)
        return card, card.ask

    def _ensure_ask_drawn(self) -> bool:
        """Return True if every line of the selected ask has been drawn. Otherwise show more of it and return False."""
        screen, inspector, mode = self._screen, self._screen.inspector, self._state.mode
        if inspector.tab_class is not DetailsTab and (
            mode is ScreenMode.INSPECTOR or not self._board.is_ask_fully_visible
        ):
            screen.show_tab(DetailsTab)
        elif mode is ScreenMode.BOARD and not (inspector.has_drawn_ask or self._board.is_ask_fully_visible):
            screen.set_mode(ScreenMode.INSPECTOR)
        elif mode is ScreenMode.INSPECTOR and not inspector.has_drawn_ask:
            inspector.show_more_of_ask()
            screen.input_guard.restart_timer()
        else:
            return True
        screen.show_message("Read the whole request, then press the key again", "attention")
        return False

    def allow_ask(self) -> None:
        if isinstance(entry := self._board.selected_entry, UsageLimitGroup):
            cards = [card for card in entry.cards if not card.is_answered]
            for card in cards:
                self._send_answer(card, build_continue_answer(card), advances_cursor=False)
            self._screen.show_message(f"{format_count(len(cards), 'session')} will continue when the limit is reset")
            return
        card, ask = self._get_answerable_ask()
        if ask.questions:
            self._answer_yes_no(card, ask, is_yes=True)
        elif ask.kind is AskKind.FAILURE:
            self._send_answer(card, build_continue_answer(card))
        elif self._ensure_ask_drawn():
            choice = Choice.APPROVE if ask.kind is AskKind.PLAN else Choice.ALLOW
            self._send_answer(card, Answer(ask=ask, choice=choice))

    def allow_persistently(self) -> None:
        card, ask = self._get_answerable_ask()
        is_plan = ask.kind is AskKind.PLAN
        choice = Choice.APPROVE_EDITS if is_plan else Choice.ALLOW_ALWAYS
        if choice not in ask.choices:
            raise InboxError(f"the agent does not offer {'accepting edits' if is_plan else 'a rule for this'} here")
        if self._ensure_ask_drawn():
            self._state.dialog_request = card.id, ask
            self._prompter.prompt_confirmation(
                "Approve and auto-accept edits?" if is_plan else "Always allow this?",
                "The agent will then change files without asking." if is_plan else ask.rule or "",
                lambda: self._send_answer(card, Answer(ask=ask, choice=choice)),
            )

    def deny_ask(self) -> None:
        card, ask = self._get_answerable_ask()
        if ask.questions:
            self._answer_yes_no(card, ask, is_yes=False)
        else:
            self._send_answer(card, Answer(ask=ask, choice=Choice.DENY))

    def _answer_yes_no(self, card: Card, ask: Ask, *, is_yes: bool) -> None:
        labels = list_yes_no_labels(card, is_yes=is_yes)
        # As with a permission, a denial grants nothing, so it need not be read.
        if not ((is_approval(card) and not is_yes) or self._ensure_ask_drawn()):
            return
        if len(labels) == 1:
            self._send_label(card, ask, labels[0])
        else:
            self._prompt_label(card, ask, [option for option in ask.questions[0].options if option.label in labels])

    def _send_label(self, card: Card, ask: Ask, label: str) -> None:
        self._send_answer(card, Answer(ask=ask, question_answers=(QuestionAnswer((label,)),)))

    def _prompt_label(self, card: Card, ask: Ask, options: Iterable[QuestionOption]) -> None:
        self._state.dialog_request = card.id, ask
        self._prompter.prompt_choice(
            "Choose",
            [(join_fields(option.label, option.description), option.label) for option in options],
            lambda label: self._send_label(card, ask, label),
            note=truncate_line(ask.text),
            is_guarded=True,
        )

    def choose_option(self) -> None:
        card, ask = self._get_answerable_ask()
        number, question = self._state.option_number, ask.questions[0]
        if number is None and ask.item_id:
            if self._ensure_ask_drawn():
                self._prompt_label(card, ask, question.options)
        elif number is None or len(ask.questions) > 1 or question.is_multi_select:
            self._open_question_form(card, ask, number)
        elif number <= len(question.options) and self._ensure_ask_drawn():
            self._send_label(card, ask, question.options[number - 1].label)

    def _open_question_form(self, card: Card, ask: Ask, option_number: int | None) -> None:
        def prompt_text(question: Question, text: str, on_submit: Callable[[str], None]) -> None:
            self._open_reply_box(card, "Answer", question.text, text or card.draft or "", on_submit)

        self._state.dialog_request = card.id, ask
        form = QuestionForm(ask.questions, prompt_text, option_number)
        self._prompter.open_dialog(
            form, lambda answers: self._send_answer(card, Answer(ask=ask, question_answers=answers))
        )

    def write_reply(self) -> None:
        card = self._screen.pin_selected_card()
        self._drafts.load_draft(card, lambda draft: self._prompt_reply(card, draft, None))

    def _prompt_reply(self, card: Card, draft: str, replaced_id: int | None) -> None:
        ask = get_open_ask(card)
        ask = ask if ask and (ask.choices or ask.questions or card.run) else None
        item = None if card.session_ask else card.primary_item
        if item and (item.needs_answer or item.decision):
            self._prompt_item_reply(card, item, draft, replaced_id)
            return
        if card.no_transport_reason and (ask or not card.ask):
            self._prompt_draft(card, card.no_transport_reason, draft)
            return
        if ask and len(ask.questions) > 1:
            self._open_question_form(card, ask, None)
            return

        def send_text(text: str) -> None:
            if ask and ask.questions:
                answer = Answer(ask=ask, question_answers=(QuestionAnswer(text=text),))
            else:
                answer = Answer(ask=ask, choice=Choice.DENY if ask and Choice.DENY in ask.choices else None, text=text)
            self._send_answer(card, answer, replaced_id=replaced_id)

        title = (card.run and card.run.action_label) or (_REPLY_TITLES.get(ask.kind) if ask else None) or "Reply"
        note = format_ask_summary(ask, card.workspace, self._backend.get_current_time()) if ask else ""
        self._state.dialog_request = (card.id, ask) if ask and ask.kind is not AskKind.FAILURE else None
        self._open_reply_box(card, title, note, draft, send_text)

    def _prompt_item_reply(self, card: Card, item: Item, draft: str, replaced_id: int | None) -> None:
        if item.needs_answer and not item.content.takes_text:
            self._prompt_draft(card, "Choose an option first. You can add text afterwards.", draft)
            return

        def send_text(text: str) -> None:
            answer = Answer(
                ask=item.ask, question_answers=(QuestionAnswer(text=text),), is_addendum=not item.needs_answer
            )
            self._send_answer(card, answer, advances_cursor=item.needs_answer, replaced_id=replaced_id)

        self._state.dialog_request = (card.id, item.ask) if item.needs_answer else None
        title = "Answer" if item.needs_answer else "Add to your answer"
        self._open_reply_box(card, title, item.content.title, draft, send_text)

    def _prompt_draft(self, card: Card, reason: str, draft: str) -> None:
        """Open a field although nothing can be sent: without one, the user's text would be handled as action keys."""

        def reject_text(_: str) -> None:
            raise InboxError(f"not sent, and kept as a draft. {reason}")

        self._open_reply_box(card, "Draft only", reason, draft, reject_text)

    def _open_reply_box(self, card: Card, title: str, note: str, draft: str, on_submit: Callable[[str], None]) -> None:
        recipient = f"To {card.provider}: {truncate_line(card.title, 60)}"
        reply_box = ReplyBox(
            title, f"{recipient}\n{note}".strip(), draft, lambda text: self._drafts.save_draft(card, text)
        )
        self._prompter.open_dialog(reply_box, on_submit)

    def stop_turn(self) -> None:
        card = self._screen.pin_selected_card()
        self._prompter.prompt_confirmation(
            "Stop this turn?",
            card.title,
            lambda: self._send_answer(card, Answer(stop_turn_key=card.turn_key), advances_cursor=False),
        )

    def resend_answer(self) -> None:
        card = self._screen.pin_selected_card()
        receipt = card.primary_receipt
        assert receipt
        answer, ask = receipt.answer, get_open_ask(card)
        menu: list[tuple[str, Callable[[], None]]] = [("Not now", lambda: None)]
        if can_resend := answer.is_prompt or (answer.ask and ask and answer.ask.id == ask.id):
            menu.append(("Send it again", lambda: self._send_answer(card, answer, replaced_id=receipt.id)))
        if answer.free_text:
            menu.append(("Edit the text", lambda: self._prompt_reply(card, answer.free_text, receipt.id)))
        is_uncertain = receipt.status is ReceiptStatus.UNCERTAIN
        note = ("It may have arrived, and would then arrive twice. " if is_uncertain else "") + receipt.detail
        self._prompter.prompt_choice(
            "Resend?",
            menu,
            lambda handler: handler(),
            note=f"“{truncate_line(answer.display_text, 60)}”\n{note}",
            is_guarded=True,
            yes_index=1 if can_resend else None,
        )

    def cancel_answer(self) -> None:
        card = self._screen.pin_selected_card()
        receipt = card.primary_receipt
        assert receipt
        text = "" if receipt.answer.choice is Choice.CONTINUE else receipt.answer.free_text

        def discard_answer() -> None:
            actions = self._backend.actions
            actions.discard_answer(card, receipt)
            if text:
                actions.save_draft(card, "\n".join(dict.fromkeys(filter(None, (card.draft, text)))))
            self._backend.wake()

        suffix = "; its text is now the draft" if text else ""
        self._tasks.run_action(discard_answer, lambda _: self._screen.show_message(f"Reply discarded{suffix}"))

    def _send_answer(
        self, card: Card, answer: Answer, *, advances_cursor: bool = True, replaced_id: int | None = None
    ) -> None:
        """Send `answer` if its ask is still open. `replaced_id` is the id of a receipt that it supersedes."""
        ask = answer.ask
        cards = self._state.snapshot.cards_with_archive
        current = next((candidate for candidate in cards if candidate.id == card.id), None)
        if current and current.host != card.host:
            raise InboxError("the session is now on another host, so nothing was sent")
        if current is None or (ask and not answer.is_prompt and not (current.ask and current.ask.id == ask.id)):
            suffix = "; your text is kept" if answer.free_text else ""
            raise InboxError(f"that request is no longer open, so nothing was sent{suffix}")
        key = card.id, ask.id if ask else ""
        if ask and key in self._pending_sends:
            raise InboxError("an answer to this request is being sent")
        self._pending_sends.add(key)
        if advances_cursor:
            self._state.selected_item = None
        pending_saves = self._drafts.list_pending_saves(card)

        def send_answer() -> Receipt:
            concurrent.futures.wait(pending_saves)
            try:
                return self._backend.actions.send_answer(current, answer, replaced_id)
            finally:
                self._backend.wake()

        self._screen.show_message(f"Sending “{truncate_line(answer.display_text, 40)}”", "muted")
        self._tasks.run_send(
            send_answer,
            lambda receipt: self._show_receipt(current, receipt),
            on_finish=lambda: self._pending_sends.discard(key),
        )
        if advances_cursor and self._board.select_next_unanswered({card_id for card_id, _ in self._pending_sends}):
            self._screen.set_mode(ScreenMode.BOARD)

    def _show_receipt(self, card: Card, receipt: Receipt) -> None:
        message = f"{truncate_line(card.title, 30)}: {format_receipt(receipt)}"
        if receipt.needs_user or receipt.status is ReceiptStatus.HELD:
            message += f". {receipt.detail}"
        if receipt.status is ReceiptStatus.HELD and card.state is SessionState.ENDED:
            message += f" {self._keymap.get_primary_key('copy_resume')} copies the resume command."
        self._screen.show_message(message, "failure" if receipt.needs_user else "review")
