"""Cards and runs that use every field."""

from agent_inbox.demo.backend import DemoBackend

FULL_RUN = {
    "status": "running",
    "summary": "Rolling out",
    "stage": "Canary",
    "tests": "running",
    "testSummary": "41 of 60",
    "actionLabel": "Approve",
    "tags": ["release"],
    "sessionUrl": "https://example.com/run/1",
    "startedAt": "2027-01-04T09:00:00Z",
    "updatedAt": "2027-01-04T10:30:00+01:00",
    "elapsedMinutes": 30,
    "attentionMinutes": 2,
    "savedMinutes": 45.5,
    "inputTokens": 1200,
    "outputTokens": 300,
    "toolCalls": 7,
    "cost": 1.25,
    "inputCost": 0.5,
    "outputCost": 0.5,
    "toolCost": 0.25,
    "progress": 40,
    "failed": False,
    "files": [{"path": "src/app.py", "additions": 3, "deletions": 1}],
    "trace": [{"stage": "Build", "minutes": 4, "message": "Built"}],
    "history": [0, 5, 10],
}


def build_sample_cards():
    snapshots = []
    DemoBackend().start(snapshots.append)
    return snapshots[0].cards
