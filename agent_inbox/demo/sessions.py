"""The demo's sessions."""

from msgspec import Struct

from agent_inbox.model.ask import Ask, AskKind, Question, QuestionOption
from agent_inbox.model.card import Card, Evidence
from agent_inbox.model.details import FileDiff
from agent_inbox.model.states import Band, SessionState
from agent_inbox.model.usage import Usage
from agent_inbox.model.work import FileChange, TestRunStatus

_MODELS = {"claude": "claude-opus-5-6", "codex": "gpt-6.2-sol", "gemini": "gemini-3.8-flash", "pi": "claude-sonnet-5-6"}
_MIGRATION_DIFF = """@@ -11,5 +11,7 @@
 def upgrade():
-    op.add_column("invoices", Column("total", Float()))
+    op.add_column("invoices", Column("total_cents", Integer()))
+    # Round once, so that stored totals do not drift.
+    op.execute("UPDATE invoices SET total_cents = round(amount * 100)")
     op.create_index("ix_due", "invoices", ["due_at"])
-    op.drop_column("invoices", "amount")
+    op.alter_column("invoices", "amount", nullable=True)
     op.drop_table("invoice_drafts")"""
_MIGRATION_ASK = Ask(
    "1", AskKind.PERMISSION, "migrations/0042_cents.py", ("allow", "deny"), "Edit", diff=_MIGRATION_DIFF
)
_CURRENCY_QUESTION = Question(
    "Which currency is the default?",
    (QuestionOption("Euro", "Most orders come from the EU"), QuestionOption("Dollar", "The price list is in dollars")),
)
_CURRENCY_ASK = Ask("2", AskKind.QUESTION, _CURRENCY_QUESTION.text, ("Euro", "Dollar"), questions=(_CURRENCY_QUESTION,))
_INVOICE_DIFFS = (
    FileDiff(
        FileChange("billing/invoice.py", 1, 1),
        "@@ -8,2 +8,2 @@\n class Invoice(Base):\n-    amount: Mapped[float]\n+    total_cents: Mapped[int]",
    ),
)
_QUEUE_DIFFS = (
    FileDiff(
        FileChange("src/queue.py", 2, 1),
        "@@ -18,3 +18,4 @@\n def drain(self):\n-    self.worker.stop(timeout=0)"
        "\n+    self.idle.wait()\n+    self.worker.stop(timeout=5)\n     return self.done",
    ),
    FileDiff(
        FileChange("tests/test_queue.py", 1, 1),
        "@@ -7,3 +7,3 @@\n queue.put(job)\n-time.sleep(0.1)\n+queue.drain()\n assert job.is_done",
    ),
)


class DemoSession(Struct, frozen=True):
    provider: str
    location: str
    """`PROJECT/BRANCH`."""
    title: str
    state: SessionState
    minutes: float
    """The time in `state`."""
    cost: float
    message: str
    """The agent's last message."""
    ask: Ask | None = None
    activity: str | None = None
    diffs: tuple[FileDiff, ...] = ()
    """A session that has these has also run its tests, which passed."""
    is_read: bool = False


_WAITING, _WORKING, _IDLE = SessionState.WAITING, SessionState.WORKING, SessionState.IDLE
_SESSIONS = (
    DemoSession(
        "claude", "billing/cents", "Migrate billing tables", _WAITING, 12, 4.10,
        "The model now stores **cents**. Next is the migration, which keeps `amount` until the next release.",
        _MIGRATION_ASK, diffs=_INVOICE_DIFFS,
    ),
    DemoSession(
        "codex", "shop/picker", "Add currency picker", _WAITING, 3, 1.32,
        "The picker needs a default for visitors who have not chosen yet.", _CURRENCY_ASK,
    ),
    DemoSession(
        "pi", "api/main", "Fix flaky queue test", _IDLE, 25, 0.61,
        "The test raced the worker. It now waits.", diffs=_QUEUE_DIFFS,
    ),
    DemoSession(
        "claude", "api/import", "Profile the importer", _WORKING, 8, 6.85,
        "Parsing takes most of the time, so I will record a profile.", activity="Bash: py-spy record -o import.svg",
    ),
    DemoSession(
        "codex", "shop/search", "Index product search", _WORKING, 17, 3.47,
        "The index is in place. I am running the search tests.", activity="shell: pytest -q tests/search",
    ),
    DemoSession(
        "gemini", "docs/main", "Rewrite the install guide", _WORKING, 41, 0.42,
        "The guide still describes the old installer.", activity="Thinking",
    ),
    DemoSession(
        "claude", "billing/main", "Explain the refund flow", _IDLE, 70, 1.10,
        "Refunds go through the ledger.", is_read=True,
    ),
    DemoSession(
        "claude", "shop/main", "Upgrade the linter", SessionState.ENDED, 190, 0.55,
        "There are no new warnings.", is_read=True,
    ),
)  # fmt: skip
DEMO_SESSIONS = {f"{session.provider}:sample-{number}": session for number, session in enumerate(_SESSIONS, 1)}
"""By card id."""


def build_demo_card(card_id: str, now: float) -> Card:
    session = DEMO_SESSIONS[card_id]
    (project, _, branch), cost, since = session.location.partition("/"), session.cost, now - session.minutes * 60
    return Card(
        id=card_id,
        provider=session.provider,
        session_id=card_id.partition(":")[2],
        title=session.title,
        state=session.state,
        band=Band.RECENT,
        reason="This is a sample.",
        evidence=(Evidence("demo", "made up", since),),
        state_started_at=since,
        started_at=since - 1500,
        updated_at=since,
        workspace=f"/projects/{project}",
        repository=f"/projects/{project}",
        branch=branch,
        model=_MODELS[session.provider],
        usage=Usage(round(cost * 9e3), round(cost * 1.4e6), round(cost * 52e3), round(cost * 21e3), cost),
        context_tokens=round(30_000 + cost * 19_000),
        context_window=258_400,
        ask=session.ask,
        activity=None if session.ask else session.activity or session.message,
        live=session.state is not SessionState.ENDED,
        changed_files=tuple(file_diff.change for file_diff in session.diffs),
        test_status=TestRunStatus.PASSED if session.diffs else None,
    )
