"""The jobs that `run` is running. Each holds a file lock, so no row outlives a SIGKILL or a reboot as running."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from agent_inbox.errors import InboxError
from agent_inbox.inbox import validation
from agent_inbox.inbox.items import Caller
from agent_inbox.inbox.posters import PosterRepository
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.log import suppress_and_log
from agent_inbox.model.card import JOB_CARD_PREFIX, SCRIPT_PROVIDER
from agent_inbox.process_start_time import get_start_time
from agent_inbox.storage import write_transaction
from agent_inbox.storage.locks import FileLocks
from agent_inbox.text import truncate_line

# A locked database must not hold up the job.
_LOCK_TIMEOUT_SECONDS = 2
_LOST_JOB_MESSAGE = "`agent-inbox run` was killed, or the machine restarted, before it could post the job's result."


class RunningJob(NamedTuple):
    card_id: str
    title: str
    command_line: str
    workspace: str | None
    started_at: float
    pid: int | None
    """The pid of `run`. With `process_start_time`, it identifies that process on its own host."""
    process_start_time: float | None

    @property
    def lock_name(self) -> str:
        return self.card_id.partition(":")[2]


class JobRepository:
    def __init__(self, db: sqlite3.Connection, data_directory: Path) -> None:
        self._db, self._locks = db, FileLocks(data_directory)

    def _list_jobs(self) -> list[RunningJob]:
        return [
            RunningJob(card_id, title, command_line, workspace and os.fsdecode(workspace), *columns)
            for card_id, title, command_line, workspace, *columns in self._db.execute(
                "SELECT card, title, command, workspace, started, pid, pid_started FROM jobs"
            )
        ]

    def is_running(self, job: RunningJob) -> bool:
        return self._locks.is_held(job.lock_name)

    def load_running_jobs(self) -> dict[str, RunningJob]:
        return {job.card_id: job for job in self._list_jobs() if self.is_running(job)}

    def insert_job(self, job: RunningJob) -> None:
        row = job._asdict() | {"workspace": job.workspace and os.fsencode(job.workspace)}
        self._db.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", tuple(row.values()))

    def delete_job(self, job: RunningJob) -> bool:
        return bool(self._db.execute("DELETE FROM jobs WHERE card = ?", (job.card_id,)).rowcount)

    def close_lost_jobs(self) -> None:
        """Delete each job whose `run` has exited, and post an update if it was killed and so posted no result."""
        for job in self._list_jobs():
            if not self.is_running(job):
                with write_transaction(self._db):
                    # `run` removes its lock file when the job ends, even if it then fails to delete the row.
                    if self.delete_job(job) and self._locks.has_lock_file(job.lock_name):
                        self._post_unknown_result(job)
                self._locks.remove_lock(job.lock_name)

    def _post_unknown_result(self, job: RunningJob) -> None:
        content = validation.build_update(
            validation.truncate_bytes(f"{_LOST_JOB_MESSAGE}\n{job.command_line}"),
            truncate_line(f"Job result unknown: {job.title}", validation.MAX_TITLE_LENGTH),
            None,
        )
        caller = Caller(get_script_card_id(job.workspace), job.workspace, "shell", job.lock_name)
        PosterRepository(self._db).insert_item(caller, content)


def get_script_card_id(directory: str | None) -> str:
    """Return the id of the card that the scripts of `directory` share."""
    return f"{SCRIPT_PROVIDER}:{xxh3_64_hexdigest(os.fsencode(directory or ''))[:12]}"


@contextmanager
def register_job(data_directory: Path, title: str, command_line: str, workspace: str | None) -> Iterator[None]:
    """Show a working card for the duration of the block. A failure is only logged, so that the job still runs."""
    card_id, pid = JOB_CARD_PREFIX + os.urandom(5).hex(), os.getpid()
    job = RunningJob(card_id, title, command_line, workspace, time.time(), pid, get_start_time(pid))
    locks, errors = FileLocks(data_directory), (InboxError, OSError, sqlite3.Error)

    def unregister_job() -> None:
        with suppress_and_log("unregister a job", *errors):
            locks.remove_lock(job.lock_name)
            with closing(open_inbox(data_directory, _LOCK_TIMEOUT_SECONDS)) as db:
                JobRepository(db, data_directory).delete_job(job)

    with ExitStack() as stack:
        with (
            suppress_and_log("register a job", *errors),
            closing(open_inbox(data_directory, _LOCK_TIMEOUT_SECONDS)) as db,
        ):
            stack.enter_context(locks.acquire_lock(job.lock_name))
            stack.callback(unregister_job)
            JobRepository(db, data_directory).insert_job(job)
        yield
