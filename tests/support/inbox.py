"""Helpers that query a scratch home's inbox and simulate elapsed time in it."""

import sqlite3
import subprocess
from contextlib import closing

from tests.support.home import COMMAND


def list_items(home, *arguments, **options):
    return home.run_json("inbox", "list", *arguments, **options)["items"]


def execute_sql(home, statement, *parameters):
    with closing(sqlite3.connect(home.data_directory / "inbox.db", isolation_level=None)) as db:
        return db.execute(statement, parameters).fetchall()


def expire_items(home):
    execute_sql(home, "UPDATE items SET expires = updated")


def reset_rate_limits(home):
    """Reset every poster's rate limits, as if 60 seconds had passed without a write."""
    execute_sql(home, "UPDATE posters SET rested_at = 0, status_at = status_at - 60")


def start_command(home, *arguments):
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([COMMAND, *arguments], cwd=home.path, env=home.environment, text=True, **pipes)
