"""What `connect` installs."""

from agent_inbox.inbox.listeners import ListenerRegistry
from agent_inbox.integration.base import NOT_STARTED_MESSAGE, Integration
from agent_inbox.integration.commands import build_server_config
from agent_inbox.integration.file_edits import FileEdit
from agent_inbox.observe.state import Observation
from agent_inbox.paths import get_data_directory
from agent_inbox.providers.codex.away import get_daemon_lock_name
from agent_inbox.providers.codex.config_edit import TomlServerEdit
from agent_inbox.storage.locks import FileLocks


class CodexIntegration(Integration):
    def build_edits(self) -> dict[str, FileEdit]:
        return {"config.toml": TomlServerEdit(build_server_config(self.root, default_tools_approval_mode="approve"))}

    def get_uncovered_reason(
        self, observation: Observation, listeners: ListenerRegistry, installed_at: float
    ) -> str | None:
        if observation.endpoint is None:
            return "It runs without Codex's daemon, or that does not answer."
        is_served = FileLocks(get_data_directory()).is_held(get_daemon_lock_name(observation.endpoint))
        return None if is_served else NOT_STARTED_MESSAGE
