"""`prices`."""

from typing import Annotated

import typer

from agent_inbox.cli import output
from agent_inbox.cli.options import JsonOption, load_command_settings
from agent_inbox.cli.parsing import CommandGroup, LocalCommand
lazy from agent_inbox.service.price_update import update_prices
lazy from agent_inbox.text import format_count
lazy from agent_inbox.views import formatting
lazy from agent_inbox.views.as_json import serialize_usage

app = typer.Typer(cls=CommandGroup, help="Update the price list.", rich_markup_mode=None)


@app.command("update", cls=LocalCommand)
def update_price_list(
    context: typer.Context,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Download the list from this address, such as a mirror.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Download the current prices.

    Validates the genai-prices list, then reprices history with it.
    """
    result = update_prices(load_command_settings(context), url, output.show_progress)
    output.warn_if_incomplete(result.incomplete_reason)
    if as_json:
        totals = {"before": serialize_usage(result.usage_before), "after": serialize_usage(result.usage_after)}
        output.print_json(url=result.url, models=result.model_count, **totals, incomplete=result.incomplete_reason)
        return
    print(f"Downloaded the prices of {format_count(result.model_count, 'model')}.")
    cost, previous_cost = map(formatting.format_usage_cost, (result.usage_after, result.usage_before))
    print(f"Total cost: {cost} (was {previous_cost}).")
    if result.usage_after.unpriced_tokens:
        token_count = formatting.format_quantity(result.usage_after.unpriced_tokens)
        print(f"{token_count} tokens still have no price. `agent-inbox usage --by model` lists their models.")
