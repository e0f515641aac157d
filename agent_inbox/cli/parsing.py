"""Customizations of typer's command classes."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from agent_inbox.cli.options import HostsOption
lazy from agent_inbox.cli.help import format_help, get_summary

_STRING_ANNOTATIONS = (str, str | None)


class SkipDefaultValidation:
    """Skips validation of defaults and plain strings: typer imports pydantic for it, a quarter of a report's time."""

    get_params: Callable[[Any], list[Any]]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for parameter in self.get_params(ctx):
            parameter.process_value = partial(_process_value, parameter, parameter.process_value)
        return super().parse_args(ctx, args)  # type: ignore[misc, no-any-return]


def _process_value(parameter: Any, validate: Any, context: typer.Context, value: object) -> object:
    is_default = value is parameter.default and not parameter.required
    is_text = isinstance(value, str) and parameter.type_descriptor.validation_annotation in _STRING_ANNOTATIONS
    return value if is_default or (is_text and not parameter.callback) else validate(context, value)


class CustomHelp:
    def get_help(self, ctx: Any) -> str:
        return format_help(self, ctx)

    def get_short_help_str(self, limit: int = 0) -> str:
        """Return the summary for shell completion, without truncating it to `limit`."""
        return get_summary(self)


class LocalCommand(SkipDefaultValidation, CustomHelp, TyperCommand):
    pass


class CommandGroup(SkipDefaultValidation, CustomHelp, TyperGroup):
    def list_sections(self, ctx: Any) -> dict[str, dict[str, Any]]:
        """Return the visible subcommands by name, under their headings in the help."""
        return {"Commands": {name: command for name, command in self.commands.items() if not command.hidden}}


class MultiHostCommand(LocalCommand):
    """A command that accepts --host. `load_command_settings` reads the option."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.params.append(_build_host_option())


@cache
def _build_host_option() -> Any:
    def declare_option(hosts: HostsOption = None) -> None: ...

    wrapper_app = typer.Typer(add_completion=False)
    wrapper_app.command()(declare_option)
    [option] = typer.main.get_command(wrapper_app).params
    option.expose_value = False
    return option
