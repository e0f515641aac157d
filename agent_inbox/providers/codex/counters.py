"""Distinguishing new responses from repeats in Codex's cumulative token counts."""

from msgspec import Struct, field

from agent_inbox.providers.codex.records import Usage


class CounterHistory(Struct, omit_defaults=True):
    """Totals are only compared, never subtracted: they restart, rewind and interleave."""

    latest_total: str | None = field(name="latest", default=None)
    current_turn_totals: list[str] = field(name="in_turn", default=[])
    previous_turn_totals: list[str] = field(name="in_turn_before", default=[])
    has_model_output: bool = field(name="model_spoke", default=False)
    """Whether the model has produced output since `latest_total`."""
    recorded_usage_key: str | None = field(name="itemised", default=None)
    """The usage key of a response that has a usage record, and that no total has included yet."""

    def begin_turn(self) -> None:
        self.previous_turn_totals, self.current_turn_totals = self.current_turn_totals or self.previous_turn_totals, []

    def skip_total(self, total: Usage) -> None:
        """Advance to `total` without reporting a response, because all of its responses have usage records."""
        self.latest_total, self.has_model_output, self.recorded_usage_key = build_usage_key(total), False, None

    def detect_new_response(self, total: Usage, last: Usage, *, has_inherited_history: bool) -> str | None:
        """Return a key for the response that `total` and `last` report, or `None` if they repeat an earlier count."""
        total_key = build_usage_key(total)
        is_counter_reset = total_key == build_usage_key(last)
        if self.recorded_usage_key == build_usage_key(last) and not self.has_model_output:
            is_repeat = True
        elif self.latest_total is None:
            # A file that continues another may begin by restating the other's last count.
            is_repeat = not self.has_model_output and has_inherited_history
        elif total_key in self.previous_turn_totals:
            is_repeat = (
                total_key == self.latest_total
                or total_key in self.current_turn_totals
                or not (is_counter_reset and self.has_model_output)
            )
            if not is_repeat:
                self.previous_turn_totals = []
        else:
            is_repeat = total_key == self.latest_total or total_key in self.current_turn_totals
        self.latest_total = total_key
        if total_key not in self.current_turn_totals:
            self.current_turn_totals.append(total_key)
        if is_repeat:
            return None
        self.has_model_output = False
        return total_key


def build_usage_key(usage: Usage) -> str:
    return f"{usage.input_tokens or 0}/{usage.cached_input_tokens or 0}/{usage.output_tokens or 0}"
