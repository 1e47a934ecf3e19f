"""The measurements as a page of tables and a plot."""

from textwrap import fill

from matplotlib.figure import Figure

from benchmarks.peers.cases import COMPARISONS, PEERS, REFERENCE, SCALING
from benchmarks.peers.networks import BRUNEL_INPUTS
from snnexp.report.style import BLUE, FULL, GREY, ORANGE, create_figure

ACTIVITY_TOLERANCE = 0.1
_TITLE_WIDTH = 52  # characters
_TICKS = (0.001, 0.01, 0.1, 1, 10, 100)  # seconds

_INTRODUCTION = """# Speed of the Numba backend

Written by `python -m benchmarks.peers`. Times are processor seconds on one core of {machine}.
[docs/reference/benchmarks.md](../docs/reference/benchmarks.md) gives the method.

![Simulation time of every peer, and scaling](benchmarks.svg)

## Against the fastest peer

Each ratio is the best peer's time over the Numba backend's.
"""


def _seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _finished(results: dict, case: str) -> dict[str, dict]:
    found = results.get(case, {})
    return {peer: found[peer] for peer in PEERS if "simulate" in found.get(peer, ())}


def brief(result: dict) -> str:
    return result.get("missing") or _seconds(result["simulate"])


def _activity(result: dict, reference: dict) -> float | None:
    """The output's spikes over the reference's, in as many samples as this peer ran."""
    expected = reference.get("spikes", {}).get(str(result["samples"]))
    return result["spikes"][str(result["samples"])] / expected if expected else None


def _matches(result: dict, reference: dict) -> bool:
    activity = _activity(result, reference)
    return activity is None or abs(activity - 1) <= ACTIVITY_TOLERANCE


def mismatches(results: dict) -> list[str]:
    return [
        f"{case} on {peer}"
        for case in COMPARISONS
        for peer, result in _finished(results, case).items()
        if not _matches(result, results[case].get(REFERENCE, {}))
    ]


def _summary(results: dict) -> str:
    rows = []
    for name, case in COMPARISONS.items():
        finished = _finished(results, name)
        rivals = {peer: result for peer, result in finished.items() if not PEERS[peer].ours}
        if rivals and {"numba32", "numba64"} <= finished.keys():
            single, double = finished["numba32"], finished["numba64"]
            fastest = min(rivals, key=lambda peer: rivals[peer]["simulate"])
            quickest_build = min(result["build"] for result in rivals.values())
            ratios = [rivals[fastest]["simulate"] / ours["simulate"] for ours in (single, double)]
            ratios.append(quickest_build / max(single["build"], double["build"]))
            rows.append([case.title, PEERS[fastest].title, *(f"{r:.1f}" for r in ratios)])
    return _table(["Network", "Fastest peer", "float32", "float64", "Building"], rows)


def _details(results: dict, name: str) -> str:
    rows, notes, finished = [], "", _finished(results, name)
    for peer in filter(results[name].__contains__, PEERS):
        result = results[name][peer]
        if peer not in finished:
            rows.append([PEERS[peer].title, "", result["missing"], ""])
            continue
        reference = finished.get(REFERENCE, {})
        activity = _activity(result, reference)
        shown = "" if activity is None else f"{activity:.2f}"
        shown += "" if _matches(result, reference) else " (**differs**)"
        digits = f" (mean of {result['samples']:,})" if result["samples"] > 1 else ""
        build, simulate = _seconds(result["build"]), _seconds(result["simulate"]) + digits
        rows.append([PEERS[peer].title, build, simulate, shown])
        if "inside" in result:
            notes += f"\n{PEERS[peer].title} spends {100 * result['inside']:.0f} % of its time"
            notes += " inside NEST's simulation"
            if stock := finished.get("pynn.nest"):
                notes += f" and is {stock['simulate'] / result['simulate']:.0f} times as fast as"
                notes += " stock PyNN on NEST"
            notes += ".\n"
    header = ["Peer", "Building", "Simulating", "Spikes, relative"]
    return f"\n## {COMPARISONS[name].title}\n\n{_table(header, rows)}{notes}"


def _scaling(results: dict) -> list[tuple[int, dict]]:
    """Each size's synapse count and result."""
    found = [_finished(results, case).get(REFERENCE) for case in SCALING]
    return [(result["cells"] * sum(BRUNEL_INPUTS), result) for result in found if result]


def _scaling_table(results: dict) -> str:
    rows = []
    for synapses, result in _scaling(results):
        events = result["spikes"]["1"] * sum(BRUNEL_INPUTS)
        rows.append(
            [
                f"{synapses:,}",
                _seconds(result["build"]),
                _seconds(result["simulate"]),
                f"{result['simulate'] / events * 1e9:.2f}",
                f"{result['bytes'] / 1e6:,.0f}",
                f"{result['bytes'] / synapses:.0f}",
            ]
        )
    header = ["Synapses", "Building", "Simulating", "ns a delivery", "Peak MB", "Bytes a synapse"]
    return f"\n## Scaling: Brunel's network in float64, 200 ms\n\n{_table(header, rows)}"


def page(results: dict, machine: str) -> str:
    details = "".join(_details(results, name) for name in COMPARISONS if results.get(name))
    introduction = _INTRODUCTION.format(machine=machine)
    return f"{introduction}\n{_summary(results)}{details}{_scaling_table(results)}"


@create_figure
def plot(results: dict) -> Figure:
    figure = Figure(figsize=(FULL, 12))
    figure.suptitle("Processor time to simulate, on one core", fontsize="large")
    *panels, time, memory = figure.subplots(6, 2).flat
    for axes, (name, case) in zip(panels, COMPARISONS.items(), strict=True):
        finished = _finished(results, name)
        for row, peer in enumerate(case.peers):
            if peer in finished:
                seconds = finished[peer]["simulate"]
                axes.plot(seconds, row, "o", color=BLUE if peer.startswith("numba") else GREY)
                axes.annotate(
                    _seconds(seconds), (seconds, row), (6, -3), textcoords="offset points"
                )
            elif missing := results.get(name, {}).get(peer):
                axes.text(1.3e-4, row, missing["missing"], color=GREY, va="center")
        axes.set_yticks(range(len(case.peers)), [PEERS[peer].title for peer in case.peers])
        axes.set(xscale="log", xlim=(1e-4, 300), ylim=(len(case.peers) - 0.5, -0.5))
        axes.set_xticks(_TICKS, map(_seconds, _TICKS))
        axes.minorticks_off()
        axes.set_title(fill(case.title, _TITLE_WIDTH))
    sizes = [synapses / 1e6 for synapses, _ in _scaling(results)]
    for axes, key, unit, label, colour in (
        (time, "build", 1, "building", ORANGE),
        (time, "simulate", 1, "simulating 200 ms", BLUE),
        (memory, "bytes", 1e9, None, BLUE),
    ):
        values = [result[key] / unit for _, result in _scaling(results)]
        axes.plot(sizes, values, "o-", color=colour, label=label)
    for axes, label in (time, "seconds"), (memory, "peak memory, GB"):
        axes.set(xlabel="million synapses", ylabel=label, xlim=0, ylim=0)
        axes.set_title("Brunel's network on snnexp numba, float64")
    time.legend(loc="upper left")
    return figure
