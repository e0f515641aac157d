"""The directories that are always searched for feeds."""

import os
from contextlib import suppress

from agent_inbox.feed.reader import FeedReader, FeedStore


def create_feed_reader(directories: list[str], feed_repository: FeedStore) -> FeedReader:
    current_directories = []
    # The current directory may have been deleted.
    with suppress(OSError):
        current_directories = [os.getcwd()]
    return FeedReader(feed_repository, list(dict.fromkeys(map(os.path.realpath, (*current_directories, *directories)))))
