"""`notify`, `ask`, `run` and `mcp`: the commands that agents and scripts call."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer

from agent_inbox.cli import output
from agent_inbox.cli.options import JsonOption, read_text_argument
from agent_inbox.errors import InboxError, UsageError, describe_error, format_crash_report
from agent_inbox.log import log_exception, suppress_and_log
from agent_inbox.model.item import Item, ItemStatus, ItemType
from agent_inbox.text import sanitize_text
lazy from agent_inbox.credentials import mask_command
lazy from agent_inbox.inbox import validation
lazy from agent_inbox.integration.inbox_client import (
    SHELL_SOURCE,
    InboxClient,
    InboxUnreachableError,
    open_inbox_client,
)
lazy from agent_inbox.integration.jobs import build_job_item, run_job
lazy from agent_inbox.integration.waiter import NotGrantedError
lazy from agent_inbox.providers import find_provider
lazy from agent_inbox.service.caller import find_caller_card_id, get_claimed_session_ids
lazy from agent_inbox.service.mcp_server import run_mcp_server
lazy from agent_inbox.views.formatting import parse_duration

TextArgument = Annotated[str, typer.Argument(metavar="TEXT", help="The text. - reads stdin.")]
TitleOption = Annotated[
    str | None, typer.Option("--title", metavar="TEXT", help="The item's title. Default: its first line.")
]
LinkOption = Annotated[str | None, typer.Option("--link", metavar="URL", help="An https link to open from the item.")]
DedupeKeyOption = Annotated[
    str | None,
    typer.Option("--dedupe-key", metavar="KEY", help="Update your open item with this key instead of adding one."),
]


class WaitError(InboxError):
    """An internal failure in a command whose exit status 1 means that the user refused."""

    exit_code = 3


@contextmanager
def open_shell_client(fallback_tool: str) -> Iterator[InboxClient]:
    """Yield a client, then print its notices. `fallback_tool` is the MCP tool to suggest inside Codex's sandbox."""
    try:
        with open_inbox_client(SHELL_SOURCE, find_caller_card_id) as client:
            yield client
            for notice in client.take_notices():
                print(notice, file=sys.stderr)
    except InboxUnreachableError as error:
        if provider := next(map(find_provider, get_claimed_session_ids()), None):
            raise InboxError(
                f"{error}; from {provider.display_name}'s sandbox, use the MCP tool {fallback_tool} instead"
            ) from error
        raise


@contextmanager
def distinguish_failures() -> Iterator[None]:
    """Raise `WaitError` for every error that would exit with status 1 and is not the user's decision."""
    try:
        yield
    except UsageError, BrokenPipeError:
        raise
    except InboxError as error:
        if isinstance(error, NotGrantedError):
            raise
        raise WaitError(str(error)) from error
    except Exception as error:
        log_exception("wait for an item", error)
        if not isinstance(error, OSError):
            print(format_crash_report(error), file=sys.stderr)
        raise WaitError(describe_error(error)) from error


def post_update(
    text: TextArgument,
    title: TitleOption = None,
    link: LinkOption = None,
    dedupe_key: DedupeKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Post an update to the inbox."""
    content = validation.build_update(read_text_argument(text), title, link)
    with open_shell_client("notify_human") as client:
        print_item_result(client.post_item(content, dedupe_key), as_json)


def post_ask(
    text: TextArgument,
    choices: Annotated[
        list[str] | None, typer.Option("--choice", metavar="LABEL", help="A choice. Repeatable, up to three in all.")
    ] = None,
    approving_choices: Annotated[
        list[str] | None,
        typer.Option("--approve", metavar="LABEL", help="A choice that approves; the others deny. Repeatable."),
    ] = None,
    reply: Annotated[
        bool, typer.Option("--reply/--no-reply", help="Whether a question accepts free text. It does by default.")
    ] = True,
    action: Annotated[
        str | None, typer.Option("--action", metavar="TEXT", help="Request approval of this action.")
    ] = None,
    risk: Annotated[
        str | None, typer.Option("--risk", metavar="TEXT", help="What could go wrong with the action.")
    ] = None,
    expires: Annotated[
        str | None,
        typer.Option("--expires", metavar="DURATION", help="From 5m to 7d. Default: 7d, or 1h for an approval."),
    ] = None,
    wait: Annotated[
        bool,
        typer.Option("--wait", help="Wait for the answer. Exit 0 if answered or approved, 1 if not, 3 on an error."),
    ] = False,
    title: TitleOption = None,
    link: LinkOption = None,
    dedupe_key: DedupeKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Post a question or an approval request.

    It is an approval request if --approve or --action is given.
    """
    is_approval = bool(approving_choices) or action is not None
    if risk is not None and not is_approval:
        raise UsageError("--risk is for an approval, which needs --approve or --action")
    with distinguish_failures() if wait else nullcontext():
        if is_approval:
            try:
                content = validation.build_approval(
                    approving_choices=approving_choices or (),
                    choices=choices or (),
                    body=read_text_argument(text),
                    action=action,
                    risk=risk,
                    title=title,
                    link=link,
                )
            except validation.UnstatedApprovalError as error:
                raise UsageError(f"{error}. {_format_correction(choices or [])}") from error
        else:
            content = validation.build_question(read_text_argument(text), choices or (), reply, title, link)
        ttl_seconds = parse_duration(expires or ("1h" if is_approval else "7d"))
        with open_shell_client("request_approval" if is_approval else "ask_human") as client:
            item = client.post_item(content, dedupe_key, ttl_seconds, will_wait=wait)
            if not wait:
                print_item_result(item, as_json)
                if client.is_agent:
                    print("The answer will arrive as a message: end your turn, or do other work.", file=sys.stderr)
                return
            item = wait_and_print_item(client, item, as_json)
    raise typer.Exit(not item.is_granted)


def _format_correction(choices: list[str]) -> str:
    """Return the corrected command with a LABEL placeholder: the first of `choices` might be a refusal."""
    command = mask_command(["agent-inbox", "ask", "--approve", "LABEL", *sys.argv[sys.argv.index("ask") + 1 :]])
    return f"With LABEL as the one that approves ({' or '.join(map(shlex.quote, choices))}), run: {command}"


def wait_and_print_item(client: InboxClient, item: Item, as_json: bool) -> Item:
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        # A signal that is ignored, as under nohup, stays ignored.
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            signal.signal(signal_number, lambda received_signal, _: sys.exit(128 + received_signal))
    closed_item = client.wait_until_closed(item, lambda: print(f"Waiting for the answer to {item.id}", file=sys.stderr))
    print_item_result(closed_item, as_json)
    sys.stdout.flush()
    return closed_item


def print_item_result(item: Item, as_json: bool) -> None:
    answer = item.decision and item.decision.answer.delivered_text
    if as_json:
        status = ItemStatus.DISMISSED if item.status is ItemStatus.WITHDRAWN else item.status
        approved = {"approved": item.is_granted} if item.content.type is ItemType.APPROVAL else {}
        output.print_json(id=item.id, status=status, answer=answer, **approved)
    elif item.is_open or answer:
        print(sanitize_text(answer or item.id), flush=True)
    else:
        print(f"agent-inbox: no answer: {item.id} is {item.status}", file=sys.stderr)


def run_and_notify(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The command and its arguments, after --.")],
    title: TitleOption = None,
    link: LinkOption = None,
    dedupe_key: DedupeKeyOption = None,
) -> None:
    """Run a command and post its result.

    It is a working card while it runs. Its output and exit status pass through.
    """
    # Validate the options and identify the caller before the job runs: the caller may exit in the meantime.
    validation.build_update("text", title, link)
    validation.validate_dedupe_key(dedupe_key)
    caller = None
    with (
        suppress_and_log("identify the job's caller", InboxError),
        open_inbox_client(SHELL_SOURCE, find_caller_card_id) as client,
    ):
        caller = client.caller
    result = run_job(command, title)
    try:
        with (
            open_shell_client("notify_human")
            if caller is None
            else open_inbox_client(SHELL_SOURCE, find_caller_card_id, caller=caller) as client
        ):
            client.post_item(build_job_item(command, result, title, link), dedupe_key)
    except Exception as error:
        log_exception("post a job's result", error)
        # An internal failure must not replace the job's exit status.
        print(sanitize_text(f"agent-inbox: the outcome was not posted: {describe_error(error)}"), file=sys.stderr)
    raise typer.Exit(result.exit_code)


def serve_mcp() -> None:
    """Serve the inbox tools over MCP on stdio."""
    run_mcp_server()
