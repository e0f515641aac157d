"""The mapping of keys to actions, with the overrides from the settings."""

import re

from agent_inbox.settings import build_setting_error
from agent_inbox.tui.actions import ACTIONS, Action

_KEY_NAME_PATTERN = re.compile(
    r"(?:(?:ctrl|alt|shift)\+)*(?:.|f\d\d?|enter|escape|tab|space|backspace|delete|insert|home|end|page(?:up|down)|up|down|left|right)"
)
_KEY_LABELS = {"escape": "esc", "down": "↓", "up": "↑", "left": "←", "right": "→", "pagedown": "pgdn", "pageup": "pgup"}


class Keymap:
    def __init__(self, overrides: dict[str, str], *, read_only: bool = False) -> None:
        """`overrides` maps action ids to keys. Such a key is removed from the action that has it by default."""
        self._actions_by_key = {
            key: action for action in ACTIONS.values() if action.id not in overrides for key in action.keys.split()
        }
        action_ids_by_key: dict[str, str] = {}
        for action_id, keys in overrides.items():
            if action_id not in ACTIONS:
                raise build_setting_error(f"keys.{action_id}", f"no such action; use {', '.join(ACTIONS)}")
            for key in (key if len(key) == 1 else key.lower() for key in keys.split()):
                if not _KEY_NAME_PATTERN.fullmatch(key):
                    raise build_setting_error(
                        f"keys.{action_id}", f"`{key}` is no key; use a character, or a name such as f2"
                    )
                if action_ids_by_key.setdefault(key, action_id) != action_id:
                    raise build_setting_error(f"keys.{action_id}", f"`{key}` is also given to {action_ids_by_key[key]}")
                self._actions_by_key[key] = ACTIONS[action_id]

        self.read_only = read_only

    def is_enabled(self, action: Action) -> bool:
        return not (self.read_only and action.affects_agent)

    def find_action(self, key: str, character: str | None) -> Action | None:
        return self._actions_by_key.get(key) or (
            self._actions_by_key.get(character or "") if "+" not in key[:-1] else None
        )

    def list_keys(self, action_id: str) -> list[str]:
        return [_KEY_LABELS.get(key, key) for key, action in self._actions_by_key.items() if action.id == action_id]

    def format_keys(self, action_id: str) -> str:
        return " ".join(self.list_keys(action_id)).replace("1 2 3 4 5 6 7 8 9", "1-9")

    def get_primary_key(self, action_id: str) -> str:
        return next(iter(self.list_keys(action_id)), "")
