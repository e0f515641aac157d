"""Sample query results for the demo's inspector and economy view."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

from agent_inbox.demo.sessions import DEMO_SESSIONS
from agent_inbox.demo.spend import build_demo_chart
from agent_inbox.economy.totals import Period
from agent_inbox.errors import InboxError
from agent_inbox.model.card import Card
from agent_inbox.model.details import (
    FileDiff,
    SearchResults,
    SessionDetails,
    StepKind,
    SubAgent,
    TestRun,
    Todo,
    ToolCallCounts,
    TranscriptPage,
    TranscriptPosition,
    TranscriptStep,
    WorkingTree,
    WorkSummary,
)
from agent_inbox.model.reports import (
    CostBreakdown,
    EconomyReport,
    ReportFilter,
    TimeReport,
    TimeSavedEstimate,
    TimeTotals,
    UsageReport,
    UsageRow,
)
from agent_inbox.model.usage import Grouping, Usage
from agent_inbox.model.work import TestRunStatus

_FAILED_TEST_OUTPUT = "FAILED tests/test_api.py::test_retry\n1 failed, 41 passed in 2.31s"
_PASSED_TEST_OUTPUT = "42 passed in 2.18s"


class DemoQueries:
    def __init__(self, cards: list[Card], clock: Callable[[], float]) -> None:
        self.stop_event = threading.Event()
        self._cards, self.get_current_time = cards, clock

    def get_details(self, card: Card) -> SessionDetails:
        sub_agent = SubAgent("Find other callers", 0, "finished", card.model, Usage(output=900, cost=0.04), "callers")
        tools = ToolCallCounts("Bash", 64, 2), ToolCallCounts("Edit", 2, 0)
        return SessionDetails(
            last_message=DEMO_SESSIONS[card.id].message,
            turn_count=4,
            tools=tools,
            files=card.changed_files,
            sub_agents=(sub_agent,),
        )

    def get_work_summary(self, card: Card) -> WorkSummary:
        timestamp = card.state_started_at or 0
        test_runs = (
            TestRun("pytest -q", TestRunStatus.PASSED, timestamp - 60, 0, _PASSED_TEST_OUTPUT),
            TestRun("pytest -q", TestRunStatus.FAILED, timestamp - 900, 1, _FAILED_TEST_OUTPUT),
        )
        todos = (
            Todo("Change the code", "completed"),
            Todo("Run the tests", "completed"),
            Todo("Update the docs", "pending"),
        )
        return (
            WorkSummary(todos=todos, test_status=card.test_status, test_runs=test_runs)
            if card.test_status
            else WorkSummary()
        )

    def get_diffs(self, card: Card) -> tuple[FileDiff, ...]:
        return DEMO_SESSIONS[card.id].diffs

    def get_working_tree(self, card: Card, *, with_diffs: bool) -> WorkingTree:
        changes = tuple(("modified", file.path) for file in card.changed_files)
        return WorkingTree(checkout=card.workspace, branch=card.branch, changes=changes, diffs=self.get_diffs(card))

    def read_transcript_page(self, card: Card, end: TranscriptPosition | None) -> TranscriptPage:
        steps = (
            TranscriptStep(
                StepKind.PROMPT, f"{card.title}, and keep the tests green.", (0, 0), timestamp=card.started_at
            ),
            TranscriptStep(StepKind.REPLY, "I will:\n\n- find the code that is **affected**\n- change it", (0, 1)),
            TranscriptStep(
                StepKind.CALL, "Find other callers", (0, 2), tool="Agent", output="1 caller", agent_id="callers"
            ),
            *(
                TranscriptStep(StepKind.CALL, diff.change.path, (0, 3), index, tool="Edit", output=diff.diff)
                for index, diff in enumerate(self.get_diffs(card))
            ),
            *(
                TranscriptStep(
                    StepKind.CALL,
                    run.command,
                    (0, 4),
                    index,
                    tool="Bash",
                    output=run.output_tail,
                    failed=bool(run.exit_code),
                )
                for index, run in enumerate(reversed(self.get_work_summary(card).test_runs))
            ),
            TranscriptStep(StepKind.REPLY, DEMO_SESSIONS[card.id].message, (0, 5)),
        )
        return TranscriptPage(steps, (0, 6))

    def read_sub_agent_page(self, card: Card, agent_id: str, end: TranscriptPosition | None) -> TranscriptPage:
        steps = (
            TranscriptStep(StepKind.PROMPT, "Find every other caller of this code.", (0, 0), timestamp=card.started_at),
            TranscriptStep(StepKind.CALL, "^import", (0, 1), tool="Grep", output="tests/test_api.py:8"),
            TranscriptStep(StepKind.REPLY, "Only `tests/test_api.py` calls it.", (0, 2)),
        )
        return TranscriptPage(steps, (0, 3))

    def capture_pane(self, card: Card, pane_id: str) -> str:
        raise InboxError(f"{card.id} is a sample, so it has no pane")

    def get_cost_since(self, since: float) -> float:
        return sum(card.cost_usd or 0 for card in self._cards if (card.updated_at or 0) >= since)

    def has_unpriced_usage_since(self, since: float) -> bool:
        return False

    def list_project_sessions(self, project_key: str) -> frozenset[str]:
        return frozenset(card.id for card in self._cards if card.repository == project_key)

    def search(self, text: str) -> SearchResults:
        return SearchResults()

    def build_economy_report(
        self, grouping: Grouping, period: Period, report_filter: ReportFilter, cards: Sequence[Card]
    ) -> EconomyReport:
        """Return today's sample report, regardless of `period`."""
        usage_by_key, cost_by_provider = defaultdict[str, Usage](Usage), defaultdict[str, float](float)
        for card in self._cards:
            if report_filter.model in (None, card.model) and (
                report_filter.card_ids is None or card.id in report_filter.card_ids
            ):
                keys = {Grouping.PROJECT: card.repository, Grouping.MODEL: card.model, Grouping.PROVIDER: card.provider}
                usage_by_key[keys.get(grouping) or card.id] += card.usage or Usage()
                cost_by_provider[card.provider] += card.cost_usd or 0
        titles, total_cost = {card.id: card.title for card in self._cards}, sum(cost_by_provider.values())
        cost_breakdown = CostBreakdown(total_cost * 0.05, total_cost * 0.55, total_cost * 0.4, total_cost * 4.2)
        report = UsageReport(
            grouping,
            tuple(UsageRow(key, usage, titles.get(key)) for key, usage in usage_by_key.items()),
            cost_breakdown=cost_breakdown,
        )
        time_totals = TimeTotals(19_800, 2_460, 27_000, 57_600)
        return EconomyReport(
            report,
            build_demo_chart(cost_by_provider, self.get_current_time()),
            TimeReport(time_totals, ((0, 9_000),), by_project={"/projects/billing": time_totals}),
            TimeSavedEstimate(2, 30, 5, None, None),
        )
