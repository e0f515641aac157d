"""`tmux`, and the subcommands that its configuration binds to keys."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from agent_inbox.cli.parsing import CommandGroup, LocalCommand
from agent_inbox.errors import InboxError, UsageError
from agent_inbox.observe.side_pane import DEFAULT_WIDTH, follow_session, lock_side_pane
lazy from agent_inbox.cards.bands import group_by_band
lazy from agent_inbox.cli.status import load_active_cards
lazy from agent_inbox.cli.tmux_config import TmuxKeys, build_self_command, format_tmux_config
lazy from agent_inbox.model.states import Band
lazy from agent_inbox.observe import navigation
lazy from agent_inbox.settings import load_settings
lazy from agent_inbox.text import format_count

_KEY = re.compile(
    r"(?:[CMS]-)*(?:\S|F[1-9]|F1[0-2]|Up|Down|Left|Right|Home|End|Space|Enter|Escape|B?Tab|BSpace|[ID]C|Insert|Delete"
    r"|[NP]Page|PageUp|PageDown|PgUp|PgDn)",
    re.IGNORECASE,
)

app = typer.Typer(cls=CommandGroup, rich_markup_mode=None)
ClientOption = Annotated[
    str | None,
    typer.Option("--client", metavar="NAME", help="The tmux client to act on, and to show errors in. Default: yours."),
]


@app.callback(invoke_without_command=True)
def print_config(
    context: typer.Context,
    side_key: Annotated[str, typer.Option("--side-key", metavar="KEY", help="Toggles the side pane.")] = "a",
    popup_key: Annotated[str, typer.Option("--popup-key", metavar="KEY", help="Opens the board in a popup.")] = "I",
    next_key: Annotated[str, typer.Option("--next-key", metavar="KEY", help="Goes to the next waiting agent.")] = "N",
    width: Annotated[
        int, typer.Option("--width", min=20, max=500, metavar="COLUMNS", help="The side pane's width.")
    ] = DEFAULT_WIDTH,
    status_line: Annotated[
        bool, typer.Option("--status-line/--no-status-line", help="Add the counts to status-right, as by default.")
    ] = True,
) -> None:
    """Print a tmux configuration.

    It binds three keys after the prefix, and adds the counts to the status line. Sourcing it again is harmless.
    """
    if context.invoked_subcommand:
        return
    keys = TmuxKeys(side_key, popup_key, next_key)
    for option, key in zip(("--side-key", "--popup-key", "--next-key"), keys, strict=True):
        if not _KEY.fullmatch(key):
            raise UsageError(f"{option}: `{key}` is not a tmux key; use a name such as a, C-a, M-a or F5")
        if keys.count(key) > 1:
            raise UsageError(f"{option}: `{key}` is assigned to two actions")
    print(format_tmux_config(build_self_command(), keys, width, status_line=status_line), end="")


@contextmanager
def _open_client(name: str | None) -> Iterator[navigation.ClientPosition]:
    """Yield the client `name`, and show errors in it. tmux would cover an agent's pane with a key's output."""
    client = navigation.find_client(name)
    try:
        yield client
    except InboxError as error:
        if name is None:
            raise
        navigation.show_client_message(client, f"Agent Inbox: {error}")


@app.command("toggle", cls=LocalCommand)
def toggle_side_pane(context: typer.Context, client_name: ClientOption = None) -> None:
    """Open or close the side pane."""
    command = build_self_command()
    board = [*command, *(["--read-only"] if context.find_root().params["read_only"] else [])]
    # A failure stays readable, and `close` restores the window's layout.
    script = f"{shlex.join(board)} || {{ echo Press Enter to close; read _; }}; exec {shlex.join(command)} tmux close"
    with _open_client(client_name) as client, lock_side_pane(client.socket) as side_pane:
        side_pane.toggle(client.session_id, ["sh", "-c", script])


@app.command("close", cls=LocalCommand)
def close_side_pane() -> None:
    """Close the side pane, if it is open."""
    with lock_side_pane(navigation.require_current_socket()) as side_pane:
        side_pane.close()


@app.command("follow", cls=LocalCommand, hidden=True)
def move_side_pane(session_id: Annotated[str, typer.Argument(metavar="SESSION", help="A tmux session's id.")]) -> None:
    """Move the side pane to a session's current window."""
    follow_session(session_id)


@app.command("next", cls=LocalCommand)
def jump_to_next_agent(client_name: ClientOption = None) -> None:
    """Go to the next waiting agent's pane.

    Starts with the longest wait, and cycles in the board's order.
    """
    with _open_client(client_name) as client:
        live_cards, is_fully_observed = load_active_cards(load_settings(), [])
        cards = group_by_band(live_cards)[Band.NEEDS_YOU]
        panes = list(dict.fromkeys(card.pane for card in cards if card.pane))
        if pane := navigation.find_next_pane(panes, client):
            navigation.jump_to_pane(pane, client.name)
        elif count := sum(card.pane is None for card in cards):
            raise InboxError(f"{format_count(count, 'waiting card')} with no known tmux pane; open the board")
        elif not is_fully_observed:
            raise InboxError("found no waiting agent, but not all are observed; see `agent-inbox sources`")
        else:
            raise InboxError(f"no {'other ' if panes else ''}agent is waiting")
