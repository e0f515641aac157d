"""File system events. They only reduce latency: the periodic scan detects the same changes."""

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from agent_inbox.log import suppress_and_log

_WATCHED_EVENT_TYPES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
_WRITE_EVENT_TYPES = (events.FileCreatedEvent, events.FileModifiedEvent)


class _FileEventHandler(events.FileSystemEventHandler):
    def __init__(self, callback: Callable[[str | None], None], is_transcript_path: Callable[[str], bool]) -> None:
        self._callback, self._is_transcript_path = callback, is_transcript_path

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.FileMovedEvent) and not self._is_transcript_path(os.fsdecode(event.src_path)):
            self._callback(os.fsdecode(event.dest_path))
        elif isinstance(event, _WRITE_EVENT_TYPES):
            self._callback(os.fsdecode(event.src_path))
        else:
            self._callback(None)


class FileEventWatcher:
    def __init__(self) -> None:
        # watchdog's warnings would be printed over the board.
        logging.getLogger("watchdog").addHandler(logging.NullHandler())
        self._observer = Observer()
        self._observer.daemon = True
        self._observer.start()
        self._watches: dict[str, tuple[int, ObservedWatch | None]] = {}

    @property
    def has_failed_watch(self) -> bool:
        """True if any directory could not be watched, for example at the system's limit on watches."""
        return any(watch is None for _, watch in self._watches.values())

    def watch_directories(
        self,
        directories: Iterable[str],
        callback: Callable[[str | None], None],
        *,
        recursive: bool,
        is_transcript_path: Callable[[str], bool] = lambda _: False,
    ) -> bool:
        """Watch `directories`, and return True if any of them is new or was replaced.

        `callback` receives the path of a file that was written, or None for any other change. A rename
        counts as a write of its destination, unless `is_transcript_path` is true for its source.
        """
        has_new_directory = False
        for directory in directories:
            try:
                inode = os.stat(directory).st_ino
            except OSError:
                self._remove_watch(directory)
                continue
            if self._watches.get(directory, (None,))[0] != inode:
                self._remove_watch(directory)
                has_new_directory, self._watches[directory] = True, (inode, None)
                with suppress_and_log("watch a directory", OSError):
                    real_path = os.path.realpath(directory)
                    watch = self._observer.schedule(
                        _FileEventHandler(callback, is_transcript_path),
                        real_path,
                        recursive=recursive,
                        event_filter=_WATCHED_EVENT_TYPES,
                    )
                    self._watches[directory] = inode, watch
        return has_new_directory

    def _remove_watch(self, directory: str) -> None:
        if watch := self._watches.pop(directory, (0, None))[1]:
            with suppress(KeyError, OSError):
                self._observer.unschedule(watch)
