"""Creating the controllers, and the table of action id to handler."""

from functools import partial

from agent_inbox.service.backend import Backend
from agent_inbox.tui.controllers.answers import AnswerController
from agent_inbox.tui.controllers.dispatcher import ActionDispatcher
from agent_inbox.tui.controllers.drafts import DraftController
from agent_inbox.tui.controllers.economy import EconomyController
from agent_inbox.tui.controllers.external import ExternalController
from agent_inbox.tui.controllers.filters import FilterController
from agent_inbox.tui.controllers.inspector import InspectorController
from agent_inbox.tui.controllers.items import ItemController
from agent_inbox.tui.controllers.marks import MarkController
from agent_inbox.tui.controllers.navigation import NavigationController
from agent_inbox.tui.controllers.prompts import Prompter
from agent_inbox.tui.controllers.views import ViewController
from agent_inbox.tui.keymap import Keymap
from agent_inbox.tui.screen import MainScreen
from agent_inbox.tui.state import ScreenState
from agent_inbox.tui.tasks import TaskRunner
from agent_inbox.tui.terminal.input_queue import InputQueue


def create_dispatcher(
    state: ScreenState, screen: MainScreen, backend: Backend, keymap: Keymap, tasks: TaskRunner, input_queue: InputQueue
) -> ActionDispatcher:
    prompter = Prompter(screen)
    drafts = DraftController(backend, tasks, input_queue)
    filters = FilterController(state, screen, backend, tasks, input_queue, prompter)
    economy = EconomyController(state, screen, backend, tasks, filters)
    inspector = InspectorController(state, screen, keymap, prompter, drafts)
    navigation = NavigationController(state, screen, filters, economy, inspector)
    answers = AnswerController(state, screen, backend, keymap, tasks, prompter, drafts)
    marks = MarkController(state, screen, backend, keymap, tasks, prompter)
    items = ItemController(state, screen, backend.get_current_time, prompter, filters)
    external = ExternalController(state, screen, backend, tasks, input_queue, prompter)
    views = ViewController(state, screen, backend, keymap, tasks)
    dispatcher = ActionDispatcher(state, screen, keymap, input_queue, prompter, filters)
    dispatcher.bind_handlers(
        {
            "down": partial(navigation.move_by_row, 1),
            "up": partial(navigation.move_by_row, -1),
            "page_down": partial(navigation.move_by_page, 1),
            "page_up": partial(navigation.move_by_page, -1),
            "first": navigation.move_to_start,
            "last": navigation.move_to_end,
            "next_ask": navigation.select_next_ask,
            "open": navigation.open_selection,
            "back": navigation.navigate_back,
            "fold": navigation.toggle_fold,
            "next_tab": partial(navigation.switch_tab, 1),
            "previous_tab": partial(navigation.switch_tab, -1),
            "search": navigation.start_search,
            "allow": answers.allow_ask,
            "deny": answers.deny_ask,
            "option": answers.choose_option,
            "reply": answers.write_reply,
            "allow_more": answers.allow_persistently,
            "resend": answers.resend_answer,
            "cancel": answers.cancel_answer,
            "stop": answers.stop_turn,
            "jump": external.jump_to_pane,
            "peek": external.peek_at_pane,
            "copy_id": external.copy_session_id,
            "copy_resume": external.copy_resume_command,
            "resume": external.resume_session,
            "link": external.open_link,
            "read": marks.toggle_read,
            "read_all": marks.mark_all_read,
            "snooze": marks.toggle_snooze,
            "archive": marks.toggle_archive,
            "rename": marks.rename_card,
            "dismiss": marks.dismiss_item,
            "clear_read": marks.clear_read_items,
            "clear_status": marks.clear_status_line,
            "away": marks.toggle_away,
            "trust": marks.trust_feed,
            "comment": inspector.add_comment,
            "git_diff": inspector.toggle_git_diff,
            "edit_file": inspector.edit_file,
            "find_older": partial(inspector.find_next_match, older=True),
            "find_newer": partial(inspector.find_next_match, older=False),
            "items": items.choose_card_item,
            "closed_items": items.choose_closed_item,
            "economy": economy.toggle_page,
            "group_by": navigation.switch_grouping,
            "sort_by": economy.switch_sort_order,
            "filter": filters.choose_filter,
            "full_text": filters.toggle_full_text,
            "uncovered": views.open_away_page,
            "sources": views.toggle_sources_page,
            "help": views.toggle_help_page,
            "refresh": views.refresh_sources,
            "theme": views.switch_theme,
            "palette": dispatcher.open_palette,
            "demo": lambda: screen.app.exit(True),
            "quit": lambda: screen.app.exit(),
        }
    )
    return dispatcher
