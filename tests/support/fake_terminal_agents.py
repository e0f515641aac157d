"""Fakes of Claude Code, Gemini CLI and pi in a tmux pane. The layouts follow the screens in tests/data/recordings."""

import json
from abc import abstractmethod

from tests.support.fake_agents import ClaudeRegistryEntry
from tests.support.fake_terminal import COLUMN_COUNT, CURSOR, RULE, Dialog, FakeTerminalAgent, MenuOption
from tests.support.transcripts import ClaudeTranscript, GeminiTranscript, PiTranscript

CALL_ID = "call_1"
_DASHES = "╌" * (COLUMN_COUNT - 1)


class FakeDialogAgent(FakeTerminalAgent):
    """An agent with permission and question dialogs."""

    free_text_label: str
    select_all_label = None
    decision = None
    """The label of the selected option, a tuple of the label and its text, or the list of answers to questions."""

    @abstractmethod
    def record_questions(self, questions): ...

    @abstractmethod
    def record_answers(self, questions, answers): ...

    @abstractmethod
    def record_denial(self, reason=""): ...

    @abstractmethod
    def build_review_dialog(self, submit): ...

    def ask_questions(self, questions):
        self.record_questions(questions)
        self._show_question(questions, [])
        self.refresh_screen()

    def _show_question(self, questions, answers):
        def submit(_option=None):
            self.decision = answers
            self.record_answers(questions, answers)
            self.set_state(is_busy=True)

        def select_option(option):
            self._show_question(questions, [*answers, option.text or option.label])

        def submit_checked(_option):
            labels = [option.text or option.label for option in options if option.is_checked]
            self._show_question(questions, [*answers, ", ".join(labels)])

        if len(answers) == len(questions):
            if len(questions) == 1:
                submit()
            else:
                self.dialog = self.build_review_dialog(submit)
            return
        question = questions[len(answers)]
        labels = [option["label"] for option in question["options"]]
        if question.get("multiSelect"):
            options = [MenuOption(label, is_checked=False) for label in (*labels, self.select_all_label) if label]
            options.append(MenuOption(self.free_text_label, is_checked=False, is_field=True))
            options.append(MenuOption("Next", submit_checked, is_button=True))
        else:
            options = [MenuOption(label, select_option) for label in labels]
            options.append(MenuOption(self.free_text_label, select_option, is_field=True))
        dialog = Dialog([f" {question['question']}", ""], options, self.record_denial)
        if answers:
            self.dialog = dialog
        else:
            self.set_state(dialog)


class FakeClaude(FakeDialogAgent):
    process_name = "claude"
    free_text_label = "Type something else"
    RULE_LABEL = "Yes, and don’t ask again for: python3 *"
    AUTO_MODE_LABEL = "Yes, and switch to auto mode · auto mode handles these prompts for you"

    def __init__(self, tmux, fake_agents):
        super().__init__(tmux, fake_agents)
        self.transcript = ClaudeTranscript(self.home).add_turn()
        self._registry = ClaudeRegistryEntry(self.home, self.pane.pid, self.transcript)
        self._registry_path, self._registry.path = self._registry.path, self.home.path / "registry.tmp"
        self._waiting_for = None
        self.set_state()

    def set_state(self, dialog=None, is_busy=False):
        super().set_state(dialog, is_busy)
        self._registry.set_status("waiting" if dialog else "busy" if is_busy else "idle", dialog and self._waiting_for)
        self._registry.path.replace(self._registry_path)

    def render_screen(self):
        placeholder = f'❯\xa0{CURSOR}\x1b[7mT\x1b[0;2mry "fix lint errors"\x1b[0m'
        prompt = [RULE, *(self.render_draft("❯\xa0") if self.draft else [placeholder]), RULE, "  ⏸ manual mode on"]
        if self.dialog is None:
            return ["● Done.", "", *prompt]
        dialog = [RULE, *self.dialog.body, *(f" {line}" for line in self.dialog.render_options("❯")), ""]
        if self.dialog.focus_index is None:
            return [*dialog, "  Send or clear your message to answer · ctrl+s to stash", *prompt]
        return [*dialog, " esc to cancel"]

    def build_permission_dialog(self, command, allow_labels=("Yes", RULE_LABEL, AUTO_MODE_LABEL)):
        body = [" Bash command", " Run the app", _DASHES, f" {command}", _DASHES, " Do you want to proceed?"]
        options = [MenuOption(label, self._allow_call) for label in allow_labels]
        options[0].amend_placeholder = "and tell Claude what to do next"
        options.append(MenuOption("No", self._deny_call, amend_placeholder="and tell Claude what to do differently"))
        return Dialog(body, options, self.record_denial)

    def ask_permission(self, command, **options):
        self._record_call("Bash", {"command": command, "description": "Run the app"})
        self.set_state(self.build_permission_dialog(command, **options))
        self.refresh_screen()

    def ask_plan_approval(self, plan):
        self._record_call("ExitPlanMode", {"plan": plan})
        body = [" Ready to code?", " Here is Claude's plan:", _DASHES, f" {plan}", _DASHES, RULE]
        options = [
            MenuOption(label, self._allow_call) for label in ("Yes, and use auto mode", "Yes, manually approve edits")
        ]
        options.append(MenuOption("Tell Claude what to change", self._deny_call, is_field=True))
        self.set_state(Dialog([*body, " Would you like to proceed?"], options, self.record_denial))
        self.refresh_screen()

    def record_questions(self, questions):
        self._record_call("AskUserQuestion", {"questions": questions}, "input needed")

    def build_review_dialog(self, submit):
        options = [MenuOption("Submit answers", submit), MenuOption("Cancel", self._deny_call)]
        return Dialog(["  Ask  Database ✔   Checks ✔   Submit", ""], options, self.record_denial)

    def record_answers(self, questions, answers):
        by_question = {question["question"]: answer for question, answer in zip(questions, answers, strict=True)}
        self.transcript.add_result(
            CALL_ID, "Your questions have been answered.", toolUseResult={"answers": by_question}
        )

    def record_denial(self, reason=""):
        message = "The user doesn't want to proceed with this tool use."
        self.decision = ("No", reason) if reason else "No"
        if reason:
            self.transcript.add_result(CALL_ID, f"{message}\n{reason}", is_error=True, toolDenialKind="user-rejected")
            self.set_state(is_busy=True)
        else:
            self.transcript.add_record("declined-call", call={"id": CALL_ID, "message": message})
            self.transcript.add_result(CALL_ID, message, is_error=True, toolDenialKind="user-rejected")
            self.record_interrupt()

    def record_interrupt(self):
        self.transcript.add_record("user", message={"content": "[Request interrupted by user]"})
        self.set_state()

    def _record_call(self, name, arguments, waiting_for="permission prompt"):
        self.transcript.add_prompt("Build the shop").add_call(name, arguments, CALL_ID)
        self._waiting_for = waiting_for

    def _allow_call(self, option):
        self.decision = option.label
        self.transcript.add_record("call-started", toolUseId=CALL_ID)
        self.set_state(is_busy=True)

    def _deny_call(self, option):
        self.record_denial(option.text)


class FakeGemini(FakeDialogAgent):
    """No recording shows a multi-select question or the review, so those two layouts are approximate."""

    process_name = "node"
    free_text_label = "Enter a custom value"
    select_all_label = "All of the above"

    def __init__(self, tmux, fake_agents):
        super().__init__(tmux, fake_agents)
        self.transcript = GeminiTranscript(self.home).add_prompt().add_reply()
        self._call = None

    def get_title(self):
        return (
            "✋  Action Required (shop)" if self.dialog else "✦  Working… (shop)" if self.is_busy else "◇  Ready (shop)"
        )

    def render_screen(self):
        if self.dialog is None:
            prompt = self.render_draft(" > ") if self.draft else [f" > {CURSOR}  Type your message or @path/to/file"]
            return ["✦ Done.", RULE, *prompt, " workspace (/directory)", " ~/shop"]
        is_review = self.dialog.options[0].is_button
        options = [] if is_review else self.dialog.render_options("●")
        return _draw_box([*self.dialog.body, *(f" {line}" for line in options)], COLUMN_COUNT - 3)

    def build_permission_dialog(self, command):
        command_box = [f" {line}" for line in _draw_box([f" {command}"], COLUMN_COUNT - 7)]
        options = [MenuOption(label, self._allow_call) for label in ("Allow once", "Allow for this session")]
        options.append(MenuOption("No, suggest changes (esc)", lambda _option: self.record_denial()))
        body = [f" ? Shell  {command}", *command_box, " Allow execution of [Shell]?", ""]
        return Dialog(body, options, self.record_denial)

    def ask_permission(self, command):
        self._record_call("run_shell_command", {"command": command})
        self.set_state(self.build_permission_dialog(command))
        self.refresh_screen()

    def record_questions(self, questions):
        self._record_call("ask_user", {"questions": questions})

    def build_review_dialog(self, submit):
        return Dialog([" Review your answers:"], [MenuOption("", submit, is_button=True)], self.record_denial)

    def record_answers(self, questions, answers):
        self._record_status("success", output=json.dumps({"answers": dict(enumerate(answers))}))

    def record_denial(self, reason=""):
        self.decision = "No"
        self._record_status("cancelled", error="[Operation Cancelled] Reason: User denied execution.")
        self.record_interrupt()

    def record_interrupt(self):
        self.transcript.add_reply("Request cancelled.", type="info", model=None, tokens=None)
        self.set_state()

    def _record_call(self, name, arguments):
        self.transcript.add_prompt("Build the shop")
        self._call = {"id": CALL_ID, "name": name, "args": arguments}
        self._record_status("scheduled")

    def _record_status(self, status, **response):
        result = {"result": [{"functionResponse": {"id": CALL_ID, "response": response}}]} if response else {}
        self.transcript.add_reply("", id="message-1", toolCalls=[self._call | {"status": status} | result])

    def _allow_call(self, option):
        self.decision = option.label
        self._record_status("success", output="ok")
        self.set_state(is_busy=True)


class FakePi(FakeTerminalAgent):
    process_name = "pi"

    def __init__(self, tmux, fake_agents):
        super().__init__(tmux, fake_agents)
        self.transcript = PiTranscript(self.home).add_prompt().add_reply()

    def render_screen(self):
        top_rule = f"── Working {RULE[11:]}" if self.is_busy else RULE
        return [" Done.", top_rule, *self.render_draft(""), RULE, "~/shop", "↑12k ↓608 1.8%/128k (auto)"]

    def record_interrupt(self):
        self.transcript.add_reply("", stopReason="aborted")
        self.set_state()


def _draw_box(lines, width):
    rows = [f"│{line}{' ' * (width - len(line.replace(CURSOR, '')))}│" for line in lines]
    return [f"╭{'─' * width}╮", *rows, f"╰{'─' * width}╯"]
