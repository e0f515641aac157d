"""Measures of the spend report and its index."""

import json
import subprocess
import sys
from collections import Counter, deque
from contextlib import closing
from pathlib import Path
from timeit import timeit

from agent_inbox.service.snapshots import SnapshotBuilder
from agent_inbox.settings import load_settings
from bench import probes
from bench.tools import INDEX_DIRECTORIES, PRODUCT, build_index, build_report_command, delete_index
from tests.lab.make_store import VOCABULARY
from tests.support.home import TOKEN_KINDS, Home


def has_exact_totals(tool):
    delete_index(tool)
    totals = json.loads(subprocess.run(build_report_command(tool), capture_output=True, check=True).stdout)["totals"]
    return {kind: totals[kind] for kind in TOKEN_KINDS} == json.loads((Path.home() / "expected.json").read_text())[
        "totals"
    ]


def measure_cost_gap(_):
    """Return the largest difference from ccusage in any model's cost, in percent."""

    def run_report(command):
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    ccusage_costs = Counter()
    for day in run_report(build_report_command("ccusage"))["daily"]:
        for breakdown in day["modelBreakdowns"]:
            ccusage_costs[breakdown["modelName"].removeprefix("[pi] ")] += breakdown["cost"]
    product_costs = {
        row["key"]: row["cost_usd"] or 0
        for row in run_report([*build_report_command(PRODUCT), "--by", "model"])["rows"]
    }
    for model in sorted(product_costs.keys() | ccusage_costs.keys()):
        print(f"{model}: ours {product_costs.get(model, 0):.4f}, ccusage {ccusage_costs[model]:.4f}", file=sys.stderr)
    return max(100 * abs(cost - ccusage_costs[model]) / cost for model, cost in product_costs.items() if cost)


def measure_first_report(tool):
    delete_index(tool)
    return probes.time_command(build_report_command(tool))


def measure_repeated_report(tool):
    build_index(tool)
    return probes.time_command(build_report_command(tool))


def measure_report_memory(tool):
    delete_index(tool)
    return probes.measure_peak_memory_mb(build_report_command(tool))


def measure_index_size(tool):
    build_index(tool)
    return (
        sum(path.stat().st_size for name in INDEX_DIRECTORIES[tool] for path in (Path.home() / name).rglob("*")) / 1e6
    )


def measure_search_query(tool):
    """Return the duration of the slowest of several rare and common queries, with full-text search enabled."""
    home = Home(Path.home())
    home.run_text("search", "--enable")
    with closing(SnapshotBuilder(load_settings(), [])) as builder:
        deque(builder.index_transcripts(), 0)
        builder.build_snapshot()
        queries = (*VOCABULARY[:3], " ".join(VOCABULARY[3:5]), "e", "nowhere")
        duration = max(timeit(lambda text=text: builder.queries.search(text), number=1) for text in queries)
    home.run_text("search", "--disable")
    return duration
