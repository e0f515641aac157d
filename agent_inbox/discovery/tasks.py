"""Index tasks, which run in this process or in an index process."""

from msgspec import Struct

from agent_inbox.discovery.batches import Cursor, IndexBatch
from agent_inbox.discovery.store import TranscriptRef
from agent_inbox.log import log_exception
from agent_inbox.model.snapshot import Diagnostic


class IndexTask(Struct, frozen=True):
    ref: TranscriptRef
    cursor: Cursor | None


class IndexResult(Struct, frozen=True):
    task: IndexTask
    batch: IndexBatch


def run_tasks(tasks: list[IndexTask]) -> list[IndexResult | Diagnostic]:
    """Return a result or a diagnostic for each task, except for a deleted transcript. An error affects one task."""
    results: list[IndexResult | Diagnostic] = []
    for task in tasks:
        try:
            results.append(IndexResult(task, task.ref.root.store.read_batch(task.ref, task.cursor)))
        except FileNotFoundError:
            continue
        except Exception as error:
            log_exception("index a transcript", error)
            # Report only the exception type: its message could quote the transcript.
            message = (
                f"cannot be read: {error.strerror}"
                if isinstance(error, OSError) and error.strerror
                else f"its reader failed with {type(error).__name__}"
            )
            results.append(Diagnostic(task.ref.key, message))
    return results
