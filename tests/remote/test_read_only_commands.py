"""With --read-only, no command lets another host send a held answer."""

import json

from tests.support.home import COMMAND
from tests.support.hosts import RemoteHost
from tests.support.inbox import list_items


def test_marking_an_item_opens_a_read_only_connection(home):
    remote_host = RemoteHost(home)
    remote_host.run_text("notify", "Deployed")
    [item] = list_items(remote_host)
    requests_path = remote_host.write_file("requests", "")
    command = remote_host.write_file("record-requests", f"#!/bin/sh\ntee -a {requests_path} | {COMMAND} $1")
    command.chmod(0o755)
    home.write_settings(f"[[hosts]]\nname = 'far'\ncommand = '{command}'")
    home.run_text("--read-only", "inbox", "read", item["id"])
    assert json.loads(requests_path.read_text().partition("\n")[0])["read_only"] is True
    assert list_items(remote_host, "--unread") == []
