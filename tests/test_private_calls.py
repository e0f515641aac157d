"""Each use of a private part of psutil. tests/tui/test_textual_internals.py has those of Textual."""

import os
import subprocess

import psutil

from agent_inbox.observe.processes import Process
from agent_inbox.process_start_time import get_start_time, read_monotonic_create_time


def test_terminal_opened_after_the_first_lookup_is_found(fake_agents):
    terminals = [Process(fake_agents.start_in_terminal("pi").pid).terminal for _ in range(2)]
    assert all(terminals) and terminals[0] != terminals[1]


def test_monotonic_create_time_orders_processes():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        assert read_monotonic_create_time(os.getpid()) < read_monotonic_create_time(child.pid)
        assert read_monotonic_create_time(child.pid) == get_start_time(child.pid)
    assert not psutil.pid_exists(child.pid) and get_start_time(child.pid) is None
