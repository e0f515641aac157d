"""The settings file. It is optional, and is never read from a repository."""

import math
import os
import re
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

from agent_inbox.errors import InboxError
from agent_inbox.paths import get_settings_path

Theme = Literal["dark", "light", "high-contrast"]


class SettingsSection(Struct, frozen=True, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if isinstance(value, int | float) and not (math.isfinite(value) and value >= 0):
                raise ValueError(f"`{name}` must be a number of 0 or more, not {value}")


def _describe_setting(description: str) -> Meta:
    """Attach `description` to a setting. The manual's table of settings is generated from these."""
    return Meta(description=description)


class PriceSettings(SettingsSection, frozen=True):
    input: Annotated[
        float, _describe_setting("USD per million uncached input tokens, for the model of exactly this name")
    ]
    cached: Annotated[float, _describe_setting("The same for a cache read")]
    output: Annotated[float, _describe_setting("The same for output")]
    write: Annotated[float | None, _describe_setting("The same for a cache write; `input` if unset")] = None


class BudgetSettings(SettingsSection, frozen=True):
    usd: Annotated[float, _describe_setting("The budget, which caps nothing; 0 turns it off")] = 30
    per: Annotated[Literal["day", "month"], _describe_setting("Its period")] = "day"


class AttentionSettings(SettingsSection, frozen=True):
    manual_minutes: Annotated[
        float, _describe_setting("What a session's work would take by hand; 0 turns the figure off")
    ] = 30
    review_minutes: Annotated[float, _describe_setting("What its review takes")] = 5
    hourly_rate: Annotated[
        float | None, _describe_setting("USD for an hour of your time, which gives the return on spend")
    ] = None


class DiscoverySettings(SettingsSection, frozen=True):
    enabled: Annotated[bool, _describe_setting("`false` reads only feeds")] = True
    roots: Annotated[dict[str, list[str]], _describe_setting("More directories to read, by agent")] = {}


class ObserveSettings(SettingsSection, frozen=True):
    enabled: Annotated[bool, _describe_setting("`false` monitors no process, pane or daemon")] = True


class TestCommandSettings(SettingsSection, frozen=True):
    commands: Annotated[list[str], _describe_setting("More commands that run tests, by their first words")] = []


AlertCondition = Literal["always", "absent", "never"]


class AlertEventSettings(SettingsSection, frozen=True):
    needs_you: Annotated[AlertCondition, _describe_setting("When a card that needs you alerts")] = "always"
    finished: Annotated[AlertCondition, _describe_setting("A finished turn")] = "absent"
    update: Annotated[AlertCondition, _describe_setting("An update, or a job that finished")] = "never"
    job_failed: Annotated[AlertCondition, _describe_setting("A job that failed")] = "absent"
    budget: Annotated[AlertCondition, _describe_setting("Crossing the budget")] = "never"
    quota: Annotated[AlertCondition, _describe_setting("Reaching 90% of a quota window")] = "never"


AlertChannel = Literal["bell", "terminal", "tmux", "desktop", "command"]
AlertChannels = tuple[AlertChannel, ...] | None


class AlertChannelSettings(SettingsSection, frozen=True):
    needs_you: Annotated[
        AlertChannels,
        _describe_setting(
            'The channels for a card that needs you: `"bell"`, `"terminal"`, `"tmux"`,'
            ' `"desktop"`, `"command"`; all enabled ones if unset'
        ),
    ] = None
    finished: Annotated[AlertChannels, _describe_setting("The same for a finished turn")] = None
    update: Annotated[AlertChannels, _describe_setting("The same for an update, or a job that finished")] = None
    job_failed: Annotated[AlertChannels, _describe_setting("The same for a job that failed")] = None
    budget: Annotated[AlertChannels, _describe_setting("The same for the budget")] = None
    quota: Annotated[AlertChannels, _describe_setting("The same for a quota window")] = None

    def has_channel(self, event_type: str, channel: AlertChannel) -> bool:
        channels: AlertChannels = getattr(self, event_type)
        return channels is None or channel in channels


class AlertSettings(SettingsSection, frozen=True):
    bell: Annotated[bool, _describe_setting("Ring the terminal's bell")] = True
    title: Annotated[bool, _describe_setting("Count waiting cards in the terminal's title")] = True
    tmux: Annotated[bool, _describe_setting("Show a tmux message")] = True
    terminal: Annotated[Literal["osc9", "osc777", "off"], _describe_setting("The form of a terminal notification")] = (
        "osc9"
    )
    desktop: Annotated[bool, _describe_setting("Notify the local desktop")] = True
    command: Annotated[str, _describe_setting("A shell command that gets each alert as JSON")] = ""
    command_content: Annotated[
        bool, _describe_setting("Also give it the card's title and the command line or message")
    ] = False
    command_seconds: Annotated[float, _describe_setting("The command's timeout")] = 30
    digest_after_minutes: Annotated[
        float, _describe_setting("The absence after which the digest opens; 0 turns it off")
    ] = 10
    events: AlertEventSettings = AlertEventSettings()
    channels: AlertChannelSettings = AlertChannelSettings()


class HostSettings(SettingsSection, frozen=True):
    name: str
    command: str = "agent-inbox"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.@:%\[\]][\w.@:%/+\[\]-]*", self.name):
            raise ValueError(f"`{self.name}` is not a valid ssh host name")


class Settings(SettingsSection, frozen=True):
    theme: Annotated[Theme, _describe_setting("The colours; `NO_COLOR` is honoured")] = "dark"
    hosts: Annotated[
        list[HostSettings], _describe_setting("Other machines, each a name or a table with `name` and `command`")
    ] = []
    keys: Annotated[
        dict[str, str], _describe_setting("Keys by action id; a key is taken from the action that had it")
    ] = {}
    discovery: DiscoverySettings = DiscoverySettings()
    observe: ObserveSettings = ObserveSettings()
    budget: BudgetSettings = BudgetSettings()
    attention: AttentionSettings = AttentionSettings()
    tests: TestCommandSettings = TestCommandSettings()
    prices: dict[str, PriceSettings] = {}
    alerts: AlertSettings = AlertSettings()


def build_setting_error(key: str, reason: str) -> InboxError:
    return InboxError(f"{get_settings_path()}: {key}: {reason}")


def load_settings() -> Settings:
    path = get_settings_path()
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return Settings()
    except OSError as error:
        raise InboxError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InboxError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    try:
        return _validate_settings(msgspec.toml.decode(text))
    except msgspec.DecodeError as error:
        raise InboxError(f"{path}: not valid TOML: {error}") from error


def _validate_settings(table: dict[str, Any]) -> Settings:
    # msgspec's errors omit the key of a dict entry, so tables with user-defined keys are validated first.
    discovery = table.get("discovery")
    for key, entries, expected_type in (
        ("prices", table.get("prices"), PriceSettings),
        ("keys", table.get("keys"), str),
        ("discovery.roots", isinstance(discovery, dict) and discovery.get("roots"), list[str]),
    ):
        for name, value in entries.items() if isinstance(entries, dict) else ():
            _convert_setting(value, expected_type, f'{key}."{name}"' if "." in name else f"{key}.{name}")
    if isinstance(hosts := table.get("hosts"), list):
        table["hosts"] = [{"name": host} if isinstance(host, str) else host for host in hosts]
    settings = _convert_setting(table, Settings, "")
    for provider, roots in settings.discovery.roots.items():
        for root in roots:
            if not os.path.isabs(os.path.expanduser(root)):
                raise build_setting_error(f"discovery.roots.{provider}", f"`{root}` must start with / or ~")
    return settings


def _convert_setting[T](value: object, expected_type: type[T], key: str) -> T:
    try:
        return msgspec.convert(value, expected_type)
    except msgspec.ValidationError as error:
        reason, _, error_path = str(error).partition(" - at `$")
        key += error_path.rstrip("`")
        if field_match := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", reason, re.DOTALL):
            key += f".{field_match[2]}"
            reason = "no such setting" if field_match[1] == "contains unknown" else "this is required"
        elif reason.startswith("Invalid enum value"):
            reason = f"{reason.removeprefix('Invalid enum value ')} is not one of {', '.join(_get_allowed_values(key))}"
        raise build_setting_error(key.lstrip("."), reason) from error


def _get_allowed_values(key: str) -> tuple[str, ...]:
    if key.startswith(".alerts.channels."):
        return get_args(AlertChannel)
    expected_type: Any = Settings
    for name in key.lstrip(".").split("."):
        expected_type = get_type_hints(expected_type)[name]
    return get_args(expected_type)
