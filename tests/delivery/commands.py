"""Run the commands that deliver an answer to a fake agent."""

import json
from typing import NamedTuple


class Receipt(NamedTuple):
    status: str
    detail: str


def run_delivery(agent, command, *arguments, timeout=30):
    """Run `command` on the agent's session, and return the receipt once it is final or `timeout` seconds passed."""
    result = agent.home.run_command(command, agent.transcript.id, "--wait", timeout, "--json", *arguments)
    assert result.stdout, result.stderr
    output = json.loads(result.stdout)
    assert (result.returncode, result.stderr) == (int(output["receipt"] in ("failed", "uncertain")), "")
    return Receipt(output["receipt"], output["detail"])


def send_held_replies(agent):
    """Send the session's held replies, as an open board would. Return at once if there are none."""
    agent.home.run_text("send-held", agent.transcript.id)


def assert_receipt(receipt, expected_status, expected_detail=""):
    assert (receipt.status, expected_detail in receipt.detail) == (expected_status, True), receipt
