"""Worker processes for indexing a large backlog.

They are plain subprocesses: those of `multiprocessing` share the terminal and cannot start under Textual.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import SimpleQueue

from agent_inbox import __version__
from agent_inbox.discovery.tasks import IndexResult, IndexTask, run_tasks
from agent_inbox.log import suppress_and_log
from agent_inbox.model.snapshot import Diagnostic

MAX_WORKERS = 4
_MAX_QUEUED_CHUNKS_PER_WORKER = 64
# The queue grows by this many chunks per iteration, so that filling it does not delay the first results.
_QUEUE_GROWTH_STEP = 8
_PIPE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)
# A virtual environment's interpreter is deleted on uninstall, so workers use the base interpreter and this `sys.path`.
_INTERPRETER: str = getattr(sys, "_base_executable", sys.executable)
_PACKAGE_PARENT = str(Path(__file__).parents[2])
_BOOTSTRAP = "import sys; sys.path = sys.argv[1:]; from agent_inbox.discovery.worker import main; main()"
IndexResults = list[IndexResult | Diagnostic]


def read_in_workers(take_next_chunk: Callable[[], list[IndexTask]]) -> Iterator[IndexResults]:
    """Yield results as they complete, or an empty list every 0.1 s. Closing the generator kills the workers."""
    workers = [_WorkerProcess() for _ in range(min(MAX_WORKERS, os.process_cpu_count() or 1))]
    idle_workers: SimpleQueue[_WorkerProcess] = SimpleQueue()
    for worker in workers:
        idle_workers.put(worker)

    def run_in_idle_worker(tasks: list[IndexTask]) -> IndexResults:
        worker = idle_workers.get()
        try:
            return worker.run_tasks(tasks)
        finally:
            idle_workers.put(worker)

    executor = ThreadPoolExecutor(len(workers))
    running, done = set[Future[IndexResults]](), set[Future[IndexResults]]()
    try:
        while True:
            # Queue enough chunks to keep the workers busy while the caller writes.
            for _ in range(
                min(_MAX_QUEUED_CHUNKS_PER_WORKER * len(workers) - len(running), _QUEUE_GROWTH_STEP + len(done))
            ):
                if tasks := take_next_chunk():
                    running.add(executor.submit(run_in_idle_worker, tasks))
            if not running:
                return
            done, running = wait(running, timeout=0.1, return_when=FIRST_COMPLETED)
            yield [result for future in done for result in future.result()]
    finally:
        for worker in workers:
            worker.kill()
        executor.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()


class _WorkerProcess:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        with suppress_and_log("start an index process", OSError):
            # -P keeps the working directory, which may be an untrusted repository, off the import path.
            self._process = subprocess.Popen(
                [_INTERPRETER, "-P", "-S", "-c", _BOOTSTRAP, *sys.path, _PACKAGE_PARENT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._is_killed = False

    @cached_property
    def _is_usable(self) -> bool:
        """Whether the worker has started and runs the same release as this process."""
        with suppress_and_log("read an index process's version", *_PIPE_ERRORS):
            return bool(self._process and self._process.stdout and pickle.load(self._process.stdout) == __version__)
        return False

    def run_tasks(self, tasks: list[IndexTask]) -> IndexResults:
        if not self._is_usable:
            return [] if self._is_killed else run_tasks(tasks)
        assert self._process and self._process.stdin and self._process.stdout
        try:
            pickle.dump(tasks, self._process.stdin)
            self._process.stdin.flush()
            results: IndexResults = pickle.load(self._process.stdout)
        except _PIPE_ERRORS:
            return [
                Diagnostic(task.ref.key, "not read yet: an index worker process exited unexpectedly") for task in tasks
            ]
        return results

    def kill(self) -> None:
        self._is_killed = True
        if self._process:
            self._process.kill()

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                pass
            self._process.wait()
