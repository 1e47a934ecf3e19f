"""The section "Cost" of a report, from the entry `cost` of metrics.json."""

from typing import Any

from snnexp.analysis.cost.metrics import CostRecord
from snnexp.report.html import Block, Card, Note, Table, format_cell

MAX_LAYER_ROWS = 30
DEFINITIONS = (
    "Dense operations count every entry of a weight matrix in every time step, and effective "
    "operations only a nonzero input with a nonzero weight, as in NeuroBench. MAC is a "
    "multiply-accumulate and AC an accumulate. The footprint is 4 bytes per value, zeros included."
)


def build_classifier_cost_blocks(metrics: dict[str, Any]) -> list[Block]:
    """Return the cost per sample of a classifier, beside that of its non-spiking control."""
    cost = metrics["cost"]
    control, host = cost["control"], cost["host"]
    host_operations = host["effective_macs"] + host["effective_acs"]
    detail = f"per sample, {_format_count(host_operations)} of them on the host"
    blocks: list[Block] = [
        Card("Effective operations", _format_count(cost["effective_operations"]), detail)
    ]
    if ratio := cost["control_ratio"]:
        factor = format_cell(float(f"{max(ratio, 1 / ratio):.3g}"))
        detail = f"the network needs {factor} times {'fewer' if ratio > 1 else 'as many'}"
        count = _format_count(control["effective_operations"])
        blocks.append(Card("Effective operations of the control", count, detail))
    blocks.append(Card("Footprint", _format_bytes(cost["footprint_bytes"]), "network and host"))
    if not host["is_complete"]:
        text = "Define count_host_operations for this network's features and decode_predictions."
        blocks.append(Note("Some host work is not counted.", text))
    models = {"this network and its host": cost} | (
        {"non-spiking control": control} if control else {}
    )
    caption = (
        f"Means over the first {cost['n_samples']:,} of {metrics['n_test']:,} "
        f"{metrics['scored_on']} samples (presentations per sample: {cost['presentations']:.3g}). "
        f"Training is not counted, nor are the {_format_count(cost['neuron_updates'])} neuron "
        f"updates per sample. The network's sparsities exclude the host. {DEFINITIONS}"
    )
    rows = _build_layer_rows(cost) + _build_stage_rows("host", host["stages"])
    rows += _build_stage_rows("control", control["stages"]) if control else []
    stage_caption = "Per sample. Synaptic events are each source's spikes times its out-degree."
    return [*blocks, _build_total_table(models, caption), Table(rows, stage_caption)]


def build_system_cost_blocks(cost: Any) -> list[Block]:
    """Return the cost per simulated second. A network's own metric may have replaced `cost`."""
    if not isinstance(cost, dict) or "counted_fraction" not in cost:
        return []
    blocks: list[Block] = []
    if (fraction := cost["counted_fraction"]) < 1:
        title = "The effective operations are a lower bound."
        text = f"Spikes were recorded for the sources of only {fraction:.1%} of the synapses."
        blocks.append(Note(title, text))
    caption = (
        f"Per simulated second, over {cost['simulated_seconds']:,g} s. Host work is not counted. "
        f"An unrecorded Poisson source has its expected spike count. {DEFINITIONS}"
    )
    blocks.append(_build_total_table({"this network": cost}, caption))
    if rows := _build_layer_rows(cost):
        blocks.append(Table(rows, "Per simulated second. A dash marks an unrecorded source."))
    return blocks


def _build_total_table(models: dict[str, CostRecord], caption: str) -> Table:
    rows = [
        {
            "model": name,
            "effective operations": _format_count(cost["effective_operations"]),
            "dense operations": _format_count(cost["dense_operations"]),
            "footprint": _format_bytes(cost["footprint_bytes"]),
            "connection sparsity": _format_sparsity(cost["connection_sparsity"]),
            "activation sparsity": _format_sparsity(cost["activation_sparsity"]),
        }
        for name, cost in models.items()
    ]
    return Table(rows, caption)


def _build_layer_rows(cost: CostRecord) -> list[dict[str, Any]]:
    """Return the layers in their order, or those with the most events if there are many."""
    layers = cost["network"]["layers"]
    shown = sorted(layers, key=lambda name: -layers[name]["synaptic_events"])[:MAX_LAYER_ROWS]
    rows = []
    for name, layer in layers.items():
        if name in shown:
            row = {"stage": name, "synapses": layer["synapses"]}
            row |= {"synaptic events": _format_count(layer["synaptic_events"])}
            row |= _build_operation_cells(layer)
            unknown = dict.fromkeys(("synaptic events", "effective ACs"))
            rows.append(row if layer["is_counted"] else row | unknown)
    if omitted_count := len(layers) - len(shown):
        rows.append({"stage": f"{omitted_count} more in metrics.json"})
    return rows


def _build_stage_rows(prefix: str, stages: CostRecord) -> list[dict[str, Any]]:
    return [
        {"stage": f"{prefix}: {name}", **_build_operation_cells(stage)}
        for name, stage in stages.items()
    ]


def _build_operation_cells(stage: CostRecord) -> dict[str, str]:
    titles = {
        "effective_acs": "effective ACs",
        "effective_macs": "effective MACs",
        "dense": "dense",
    }
    cells = {title: _format_count(stage[key]) for key, title in titles.items()}
    return cells | {"footprint": _format_bytes(stage["footprint_bytes"])}


def _format_count(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def _format_sparsity(fraction: float | None) -> str | None:
    return None if fraction is None else f"{fraction:.2%}"


def _format_bytes(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count:.0f} B"
