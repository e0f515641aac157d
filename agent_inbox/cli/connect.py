"""`connect` and `disconnect`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
lazy from msgspec.structs import replace

from agent_inbox.errors import InboxError, UsageError
from agent_inbox.providers import list_provider_names
from agent_inbox.text import sanitize_text, truncate_line
lazy from agent_inbox.cli import connect_summary
lazy from agent_inbox.integration.installer import Installer, PlannedChange
lazy from agent_inbox.providers import find_roots
lazy from agent_inbox.service.factories import create_installers
lazy from agent_inbox.settings import load_settings

AgentsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="AGENT",
        help=f"One of: {', '.join(list_provider_names())}. Default: all that have a directory here.",
    ),
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", "-n", help="Show the changes without making them.")]
_DRY_RUN_MESSAGE = "Dry run: nothing was changed."

type _Plan = dict[Installer, dict[Path, PlannedChange]]


def _select_installers(agents: list[str] | None) -> list[Installer]:
    names = [name.lower() for name in agents or ()]
    if unknown_names := [name for name in names if name not in list_provider_names()]:
        raise UsageError(f"unknown agent `{unknown_names[0]}`; use {', '.join(list_provider_names())}")
    installers = create_installers(find_roots(replace(load_settings().discovery, enabled=True)))
    return [installer for installer in installers if not names or installer.root.provider in names]


def connect_agents(
    agents: AgentsArgument = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    dry_run: DryRunOption = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show each file and what is written to it.")] = False,
    status_line: Annotated[
        bool,
        typer.Option(
            "--status-line/--no-status-line",
            help="Offer to wrap an agent's status line to read its quota, as by default.",
        ),
    ] = True,
) -> None:
    """Install the integration in agents.

    Gives agents the inbox tools, and the board more exact states and replies. Shows a summary and asks first.
    """
    installers, requested_names = _select_installers(agents), {name.lower() for name in agents or ()}
    errors: list[InboxError] = []
    if (missing_names := requested_names - {installer.root.provider for installer in installers}) or not installers:
        names = ", ".join(sorted(missing_names)) or "any agent"
        errors.append(InboxError(f"found no directory for {names}; start the agent once first"))
    plan: _Plan = {}
    for installer in installers:
        with _collect_error(errors):
            plan[installer] = installer.plan_changes()
    _print_plan(plan, verbose=verbose)
    if dry_run:
        for installer in plan if status_line else ():
            _offer_status_line(installer, verbose=verbose, is_accepted=False)
        print(_DRY_RUN_MESSAGE + ("" if verbose or not any(plan.values()) else " --verbose shows the files."))
        _exit_on_errors(errors)
        return
    if any(plan.values()) and not yes:
        if not sys.stdin.isatty():
            message = "nothing was written; run it in a terminal, or with --yes. --verbose shows the files"
            _exit_on_errors([*errors, InboxError(message)])
        if not _confirm_plan("Apply these changes?", plan):
            _exit_on_errors([*errors, InboxError("nothing was written")])
    connected = []
    for installer, changes in plan.items():
        with _collect_error(errors):
            _print_lines(installer.write_files(changes))
            connected.append(installer)
    if names := ", ".join(dict.fromkeys(installer.root.provider for installer in connected if plan[installer])):
        print(f"Connected {names}. Restart running sessions to load the integration.")
    for installer in connected if status_line and (yes or sys.stdin.isatty()) else ():
        _offer_status_line(installer, verbose=verbose, is_accepted=yes or None)
    _exit_on_errors(errors)


def _offer_status_line(installer: Installer, *, verbose: bool, is_accepted: bool | None) -> None:
    """Show the optional changes, and make them if `is_accepted`. If that is None, ask the user."""
    try:
        if not (changes := installer.plan_changes(optional=True)):
            return
        # A dry run's plan already ends with a blank line.
        _print_lines([] if is_accepted is False else [""])
        _print_lines(connect_summary.format_changes(installer.root, changes, verbose=verbose, note="optional"))
        if _confirm_plan("Wrap the status line?", {installer: changes}) if is_accepted is None else is_accepted:
            installer.write_files(changes)
            print("Wrapped the status line.")
    except InboxError as error:
        print(sanitize_text(f"Skipped the status line: {error}"))


def _confirm_plan(question: str, plan: _Plan) -> bool:
    while True:
        try:
            reply = input(f"{question} [y]es, [N]o, [v]iew files: ").strip().lower()
        except EOFError:
            print()
            return False
        if reply in ("y", "yes", "n", "no", ""):
            return reply.startswith("y")
        if reply in ("v", "view"):
            _print_plan(plan, verbose=True)


def _print_plan(plan: _Plan, *, verbose: bool) -> None:
    for installer, changes in plan.items():
        note = None if changes else "already connected"
        _print_lines(connect_summary.format_changes(installer.root, changes, verbose=verbose, note=note))


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(sanitize_text(line))


@contextmanager
def _collect_error(errors: list[InboxError]) -> Iterator[None]:
    try:
        yield
    except InboxError as error:
        errors.append(error)


def _exit_on_errors(errors: list[InboxError]) -> None:
    sys.stdout.flush()
    for error in errors:
        print(f"agent-inbox: {truncate_line(str(error), 1000)}", file=sys.stderr)
    if errors:
        raise typer.Exit(1)


def disconnect_agents(
    agents: AgentsArgument = None,
    dry_run: DryRunOption = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List each file.")] = False,
) -> None:
    """Remove the integration from agents.

    Removes only what `connect` wrote.
    """
    errors: list[InboxError] = []
    lines: list[str] = []
    for installer in _select_installers(agents):
        result = installer.disconnect(dry_run=dry_run)
        lines += connect_summary.format_removals(installer.root, result, verbose=verbose, dry_run=dry_run)
        errors += result.errors
    if lines:
        _print_lines([*lines, _DRY_RUN_MESSAGE] if dry_run else lines)
    elif not errors:
        print("Nothing was connected.")
    _exit_on_errors(errors)
