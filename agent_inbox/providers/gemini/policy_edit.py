"""The edit that allows the inbox tools in a policy file."""

import json
from typing import Any

from agent_inbox.integration import toml_text
from agent_inbox.integration.file_edits import FileEdit


class PolicyRuleEdit(FileEdit):
    """Our `[[rule]]` in a Gemini CLI policy file. A rule with any changed value belongs to the user."""

    summary = "Allows the inbox tools without a prompt"
    _HEADER = "[[rule]]"

    def __init__(self, rule: dict[str, Any], released_rule: dict[str, Any]) -> None:
        self._rule, self._released_rule = rule, released_rule
        self.preview, self.fingerprint = toml_text.format_table(self._HEADER, rule), _serialize_rule(rule)

    def is_present(self, text: str) -> bool:
        return self._rule["mcpName"] in text and self._find_index(text) is not None

    def apply_edit(self, text: str) -> str:
        rules, index = _parse_rules(text), self._find_index(text)
        if index is None:
            if any(map(self._is_replacement, rules)):
                return text
            return toml_text.append_table(text, self._HEADER, ("rule", len(rules)), self._rule)
        for key, value in self._rule.items():
            if rules[index].get(key) != value:
                text = toml_text.set_value(text, ("rule", index, key), value)
        return text

    def revert_edit(self, text: str) -> str:
        while (index := self._find_index(text)) is not None:
            text = toml_text.remove_value(text, ("rule", index))
        return text

    def is_empty(self, text: str) -> bool:
        return "".join(text.removeprefix("\ufeff").split()) in ("", "rule=[]")

    def _is_replacement(self, rule: Any) -> bool:
        """Whether the user's `rule` covers several of our tools. Adding ours could then allow what it withholds."""
        if not isinstance(rule, dict) or rule.get("mcpName") != self._rule["mcpName"]:
            return False
        return isinstance(tools := rule.get("toolName", "*"), list) or tools == "*"

    def _find_index(self, text: str) -> int | None:
        valid_fingerprints = self.fingerprint, self.recorded_fingerprint, _serialize_rule(self._released_rule)
        return next(
            (index for index, rule in enumerate(_parse_rules(text)) if _serialize_rule(rule) in valid_fingerprints),
            None,
        )


def _parse_rules(text: str) -> list[Any]:
    rules = toml_text.parse_document(text).get("rule")
    return rules if isinstance(rules, list) else []


def _serialize_rule(rule: object) -> str:
    return json.dumps(rule, sort_keys=True, default=str)
