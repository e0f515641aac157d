"""What each agent's hook does when a session starts."""

lazy import subprocess

from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.inbox.schema import open_inbox
from agent_inbox.paths import get_data_directory
lazy from agent_inbox.integration.commands import build_launch_command


def open_listener_registry() -> ListenerRegistry:
    return ListenerRegistry(open_inbox(get_data_directory()), get_data_directory())


def spawn_held_answer_sender(listeners: ListenerRegistry, card_id_prefix: str) -> None:
    """Send the held answers of the cards that match `card_id_prefix`, without a board.

    The sender is a detached process, because the agent must not wait for it.
    """
    if listeners.list_cards_with_held_answers(card_id_prefix):
        devnull = subprocess.DEVNULL
        subprocess.Popen(
            [*build_launch_command(), "send-held", card_id_prefix],
            stdin=devnull,
            stdout=devnull,
            stderr=devnull,
            start_new_session=True,
        )
