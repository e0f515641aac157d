"""The interface through which a provider describes what `connect` installs."""

from abc import ABC, abstractmethod

from agent_inbox.discovery.store import Root
from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.integration.file_edits import FileEdit
from agent_inbox.observe.state import Observation

NOT_STARTED_MESSAGE = "The integration is not loaded. Restart the session in a trusted directory."


class Integration(ABC):
    def __init__(self, root: Root) -> None:
        self.root = root

    @abstractmethod
    def build_edits(self) -> dict[str, FileEdit]:
        """Return the edit of each file, by path relative to `root`."""

    def get_uncovered_reason(
        self, observation: Observation, listeners: ListenerRegistry, installed_at: float
    ) -> str | None:
        """Return why away mode does not cover the live session of `observation`, or None if it does.

        By default, a session is covered if its process has been bound to it since `installed_at`.
        """
        binding = listeners.find_binding(observation.pid, observation.provider) if observation.pid else None
        return None if binding and binding.updated_at >= installed_at else NOT_STARTED_MESSAGE
