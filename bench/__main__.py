"""Print each measure beside the best peer's, and then every command and screen action on each shape of home."""

import argparse
import compileall
import json
import statistics
import subprocess
import sys
from typing import NamedTuple

from bench import peers
from bench.tools import PRODUCT
from tests.lab.sandbox import REPOSITORY_ROOT, run_isolated


class Measure(NamedTuple):
    title: str
    unit: str
    peers: tuple[str, ...]
    target: str
    is_repeated: bool = True


# Each key is the `MODULE.FUNCTION` that takes a sample. The part after `measure_` is its name on the command line.
MEASURES = {
    "reports.measure_cost_gap": Measure("Cost against ccusage, worst model", "%", (), "explained", False),
    "reports.measure_first_report": Measure("First index and report", "s", ("tokscale",), "2× faster"),
    "reports.measure_repeated_report": Measure(
        "Repeated report", "s", ("ccusage", "tokscale", "agentsview"), "2× faster"
    ),
    "boards.measure_first_launch": Measure("First launch to rows", "s", ("4top",), "5× faster"),
    "boards.measure_repeated_launch": Measure("Repeated launch to rows", "s", ("4top",), "2× faster"),
    "reports.measure_report_memory": Measure(
        "Peak memory of a first report", "MB", ("tokscale", "ccusage"), "half", False
    ),
    "reports.measure_index_size": Measure("Index on disk", "MB", ("tokscale",), "no larger", False),
    "boards.measure_idle_cpu": Measure("Idle board, 8 live agents", "% CPU", ("4top",), "half", False),
    "boards.measure_idle_memory": Measure("Idle board's memory", "MB", ("4top",), "90 MB", False),
    "boards.measure_event_to_screen": Measure("Wait to screen, 95th percentile", "s", (), "0.25 s", False),
    "reports.measure_search_query": Measure("Slowest full-text query", "s", (), "0.1 s", False),
    "boards.measure_hosts_key_to_frame": Measure("Key to frame, 20 hosts of 200 cards", "s", (), "0.03 s", False),
    "boards.measure_hosts_idle_bytes": Measure("Idle link to a host", "B/s", (), "100 B/s", False),
    "integration.measure_status": Measure("`status`", "s", ("bare Python",), "15× as long", False),
    "integration.measure_hook": Measure("`hook`, at a session's start", "s", ("bare Python",), "4× as long", False),
    "integration.measure_notify": Measure("`notify`", "s", ("bare Python",), "", False),
    "integration.measure_mcp_start": Measure("MCP server: start", "s", (), ""),
    "integration.measure_mcp_call": Measure("MCP server: first call", "s", (), ""),
    "integration.measure_mcp_memory": Measure("MCP server: memory", "MB", (), "", False),
}

# Maps each shape of home to its title, its store's size in megabytes, and its session count.
SHAPES = {
    "small": ("Small", 20, 30),
    "1gb": ("1 GB", 1000, 800),
    "10gb": ("10 GB", 10_000, 8000),
    "many": ("20,000 sessions", 400, 20_000),
    "huge": ("2 GB file", 20, 30),
    "busy": ("50 writing", 1000, 800),
}


def take_sample(store, function, argument):
    result = run_isolated(
        store, sys.executable, "-m", "bench.sample", function, argument, stdout=subprocess.PIPE, check=True
    )
    return json.loads(result.stdout)


def make_store(size_mb, session_count, day_count, seed):
    shape = {"mb": size_mb, "sessions": session_count, "days": day_count, "seed": seed}
    store = REPOSITORY_ROOT / ".cache/stores" / "-".join(map(str, shape.values()))
    if not (store / "expected.json").exists():
        arguments = [f"--{name}={value}" for name, value in shape.items()]
        subprocess.run([sys.executable, "-m", "tests.lab.make_store", store, *arguments], check=True)
    return store


def measure_row(store, name, options):
    measure = MEASURES[name]
    tools = [PRODUCT, *(peer for peer in measure.peers if peer not in options.without)]
    # Runs are interleaved, so that a load spike affects all tools equally.
    rounds = [
        [take_sample(store, name, tool) for tool in tools] for _ in range(options.runs if measure.is_repeated else 1)
    ]
    product_median, *peer_medians = map(statistics.median, zip(*rounds, strict=True))
    peer_cell = ", ".join(f"{tool} {median:.3g}" for tool, median in zip(tools[1:], peer_medians, strict=True))
    ratio = f"{min(peer_medians) / product_median:.2f}" if peer_medians and product_median else ""
    return f"| {measure.title} | {product_median:.3g} {measure.unit} | {peer_cell} | {ratio} | {measure.target} |"


def print_measures(names, options):
    peers.install_peers()
    store = make_store(options.mb, options.sessions, options.days, options.seed)
    if not take_sample(store, "reports.has_exact_totals", PRODUCT):
        sys.exit(f"the totals of {store} are not exact")
    print("| Measure | Ours | Peers | Best peer ÷ ours | Target |\n|---|---|---|---|---|")
    for name in names:
        print(measure_row(store, name, options), flush=True)


def print_tours(shapes, options):
    tours = []
    for shape in shapes:
        store = make_store(*SHAPES[shape][1:], options.days, options.tour_seed)
        if not take_sample(store, "reports.has_exact_totals", PRODUCT):
            sys.exit(f"the totals of {store} are not exact")
        tours.append(take_sample(store, "tour.run_tour", shape))
    print("\n| ms, unless named |", *(f"{SHAPES[shape][0]} |" for shape in shapes))
    print("|---" * (len(shapes) + 1) + "|")
    for name in tours[0]:
        print(f"| {name} |", *(f"{tour[name]:,.{int(tour[name] < 10)}f} |" for tour in tours))


def main():
    measures = {name.partition(".measure_")[2]: name for name in MEASURES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join((*measures, *SHAPES))}")
    for name, default in {"mb": 4000, "sessions": 3200, "days": 365, "seed": 1, "tour-seed": 4, "runs": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    options = parser.parse_args()
    names = options.names or [*measures, *SHAPES]
    if unknown_names := set(names) - {*measures, *SHAPES}:
        parser.error(f"no such measure or shape: {', '.join(unknown_names)}")

    compileall.compile_dir(REPOSITORY_ROOT / "agent_inbox", quiet=1)
    if measure_names := [measures[name] for name in names if name in measures]:
        print_measures(measure_names, options)
    if shapes := [name for name in names if name in SHAPES]:
        print_tours(shapes, options)


main()
