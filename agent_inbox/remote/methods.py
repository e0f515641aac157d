"""The methods that a client may call on a host. The strings are the protocol's, and never change."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_type_hints

import msgspec

from agent_inbox.remote import protocol
from agent_inbox.remote.host_service import HostService
from agent_inbox.service.actions import LocalActions
from agent_inbox.service.queries import LocalQueries


class RemoteMethod(NamedTuple):
    """The annotations of `function` are the schema of the arguments and of the result."""

    name: str
    function: Callable[..., Any]
    argument_names: tuple[str, ...]
    """The transmitted name of each parameter of `function` after `self`, in order."""
    affects_agent: bool = False
    """A read-only connection refuses it."""

    def encode_arguments(self, *arguments: object, **keywords: object) -> dict[str, msgspec.Raw]:
        values = inspect.signature(self.function).bind(None, *arguments, **keywords).arguments
        return {
            name: msgspec.Raw(protocol.encode_message(values[parameter]))
            for name, parameter in self._map_parameters().items()
            if parameter in values
        }

    def decode_arguments(self, arguments: Mapping[str, msgspec.Raw]) -> dict[str, Any]:
        """Return keyword arguments for `function`."""
        parameters, types = self._map_parameters(), get_type_hints(self.function)
        return {
            parameters[name]: msgspec.json.decode(raw, type=types[parameters[name]]) for name, raw in arguments.items()
        }

    def decode_result(self, value: msgspec.Raw) -> Any:
        return msgspec.json.decode(value, type=get_type_hints(self.function)["return"])

    def _map_parameters(self) -> dict[str, str]:
        _, *parameters = inspect.signature(self.function).parameters
        return dict(zip(self.argument_names, parameters, strict=True))


QUERY_METHODS = (
    RemoteMethod("details", LocalQueries.get_details, ("card",)),
    RemoteMethod("work", LocalQueries.get_work_summary, ("card",)),
    RemoteMethod("diffs", LocalQueries.get_diffs, ("card",)),
    RemoteMethod("tree", LocalQueries.get_working_tree, ("card", "with_diffs")),
    RemoteMethod("page", LocalQueries.read_transcript_page, ("card", "end")),
    RemoteMethod("agent_page", LocalQueries.read_sub_agent_page, ("card", "agent_id", "end")),
    RemoteMethod("screen", LocalQueries.capture_pane, ("card", "pane_id")),
    RemoteMethod("search", LocalQueries.search, ("text",)),
    RemoteMethod("cost_since", LocalQueries.get_cost_since, ("since", "without")),
    RemoteMethod("has_unpriced_since", LocalQueries.has_unpriced_usage_since, ("since",)),
)
ACTION_METHODS = (
    RemoteMethod("read", LocalActions.mark_read, ("cards",)),
    RemoteMethod("unread", LocalActions.mark_unread, ("card",)),
    RemoteMethod("snooze", LocalActions.snooze_card, ("card", "until")),
    RemoteMethod("archive", LocalActions.archive_card, ("card",)),
    RemoteMethod("restore", LocalActions.restore_card, ("card",)),
    RemoteMethod("rename", LocalActions.rename_card, ("card", "name")),
    RemoteMethod("read_item", LocalActions.mark_item_read, ("card", "item")),
    RemoteMethod("dismiss", LocalActions.dismiss_item, ("card", "item")),
    RemoteMethod("clear_read", LocalActions.dismiss_read_items, ("cards",)),
    RemoteMethod("clear_status", LocalActions.clear_status_line, ("card",)),
    RemoteMethod("was_requested", LocalActions.has_request, ("request",)),
    RemoteMethod("discard", LocalActions.discard_answer, ("card", "receipt"), affects_agent=True),
    RemoteMethod("set_away", LocalActions.set_away, ("is_away",), affects_agent=True),
)
SEND_METHOD = RemoteMethod(
    "send", HostService.send_answer, ("card_id", "answer", "instead_of", "request"), affects_agent=True
)
SERVICE_METHODS = (
    SEND_METHOD,
    RemoteMethod("forget", HostService.forget_card, ("card_id",), affects_agent=True),
    RemoteMethod("economy", HostService.build_economy_report, ("grouping", "days", "zone", "scope")),
)
METHODS_BY_NAME = {method.name: method for method in (*QUERY_METHODS, *ACTION_METHODS, *SERVICE_METHODS)}
METHODS_BY_FUNCTION = {method.function: method for method in METHODS_BY_NAME.values()}
