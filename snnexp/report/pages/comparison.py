"""The report of a classifier after task=compare."""

from statistics import fmean
from typing import Any

from snnexp.analysis.comparison import MAX_DISTANCES, TIME_SCALE, BackendRun
from snnexp.networks.plastic import format_rule_note
from snnexp.report.figures.spikes import RASTER_NOTE, plot_rasters, select_layers
from snnexp.report.html import Block, Card, Note, Page, Picture, Table, format_percent

MIN_AGREEMENT = 0.98  # the expected fraction of equal predictions between backends
RASTER_SAMPLES = 3


def build_comparison_page(runs: list[BackendRun], metrics: dict[str, Any]) -> Page:
    """Build the page from one run per backend. `metrics` also has the runs with other seeds."""
    evaluation = runs[0].evaluation
    pairs = {
        " / ".join(p["runs"]): p for p in metrics["between_backends"] + metrics["between_seeds"]
    }
    sections: dict[str, list[Block]] = {
        "": _build_headline(metrics),
        "Agreement": [_build_agreement_table(pairs, metrics["trained"], len(evaluation.responses))],
        "Scores, rates and time": _build_run_tables(metrics["runs"]),
        "Spikes": [
            *_build_rasters(runs, metrics["between_backends"]),
            _build_distance_table(pairs),
        ],
        **{title: [Table(rows)] for title, rows in metrics["backend"].items()},
    }
    title = f"Network {evaluation.model.name} on {', '.join(run.name for run in runs)}"
    mode = "Trained and scored on each backend" if metrics["trained"] else "One saved model"
    samples = f"{metrics['n_test']:,} {evaluation.scored_on} samples"
    return Page(title, sections, f"{mode}, with the same connectivity and input spikes; {samples}")


def _build_headline(metrics: dict[str, Any]) -> list[Block]:
    seeds, runs = metrics["between_seeds"], metrics["runs"]
    cards = [
        Card(" / ".join(pair["runs"]), format_percent(pair["predictions"]), "same prediction")
        for pair in metrics["between_backends"]
    ]
    seed_agreement = fmean(pair["predictions"] for pair in seeds)
    cards.append(Card("Another seed", format_percent(seed_agreement), f"on {seeds[0]['runs'][0]}"))
    if all(run["no_answer"] > run["n_test"] / 2 for run in runs.values()):
        text = "so agreement is not informative. task=evaluate diagnoses the cause."
        verdict = Note("Most samples get no answer,", text)
    elif metrics["agreement"] >= MIN_AGREEMENT:
        text = f"on at least {MIN_AGREEMENT:.0%} of predictions."
        verdict = Note("The backends agree", text, problem=False)
    elif metrics["agreement"] >= seed_agreement:
        verdict = Note("The backends differ,", "but by no more than two seeds do.", problem=False)
    else:
        verdict = Note(
            "The backends differ by more than two seeds do.",
            "The first differing spike identifies the layer to examine. "
            "Try backend=numba backend.precision=float64, or a smaller network.timestep.",
        )
    notes = [f"{name}: {note}" for name, run in runs.items() for note in format_rule_note(run)]
    return [*cards, verdict, *notes]


def _build_agreement_table(pairs: dict[str, Any], is_trained: bool, response_count: int) -> Table:
    rows = [
        {"runs": name, "same prediction": format_percent(pair["predictions"])}
        | {"same output spikes": format_percent(pair["output_spikes"])}
        | {f"{k} weight difference": v for k, v in pair["weights"].items() if is_trained}
        for name, pair in pairs.items()
    ]
    weights = "are relative to the largest weight" if is_trained else "are 0 for a saved model"
    caption = (
        f"Fractions of all samples, or of the first {response_count:,} for output spikes. Weight "
        f"differences {weights}. Another seed changes the input spikes and random connectivity."
    )
    return Table(rows, caption)


def _build_run_tables(runs: dict[str, dict[str, Any]]) -> list[Block]:
    scores = [
        {"run": name, "accuracy": format_percent(run["accuracy"]), "R_K": f"{run['r_k']:.3f}"}
        | {"no prediction": run["no_answer"]}
        | {f"{stage} (s)": f"{run['seconds'][stage]:,.1f}" for stage in ("build", "train", "test")}
        for name, run in runs.items()
    ]
    rates = [
        {"run": name} | {f"{label} (Hz)": f"{rate:.3f}" for label, rate in run["rates"].items()}
        for name, run in runs.items()
    ]
    return [
        Table(scores, "Wall-clock time. The first run on a backend includes any compilation."),
        Table(rates, "Mean rate of each layer during the stimulus, for the recorded samples."),
    ]


def _build_rasters(runs: list[BackendRun], pairs: list[dict[str, Any]]) -> list[Block]:
    recording, output = runs[0].recording, runs[0].evaluation.model.output
    n, labels = len(recording.responses), select_layers(pairs[0]["layers"], output)
    start = min((p["first_parting"]["sample"] for p in pairs if p["first_parting"]), default=0)
    samples = slice(start, start + RASTER_SAMPLES)
    titles = [f"sample {index}" for index in range(n)[samples]]
    layers = {run.name: {k: run.recording.build_layer(k, samples) for k in labels} for run in runs}
    duration = len(titles) * recording.slot
    svg = plot_rasters(layers[runs[0].name], duration, titles, recording.duration, runs=layers)
    caption = "Spikes from the first sample that differs, if any. Equal spikes overlap."
    return [
        f"The first {n} samples were presented again with every layer recorded.",
        *(f"{' / '.join(p['runs'])}: {_format_divergence(p['first_parting'])}" for p in pairs),
        Picture("overlaid_rasters", svg, f"{caption} {RASTER_NOTE}"),
    ]


def _build_distance_table(pairs: dict[str, Any]) -> Table:
    rows = [
        {"runs": name, "layer": label, "spikes in common": f"{layer['shared']:.2%}"}
        | {"van Rossum": f"{layer['van_rossum']:.3f}"}
        | {"Victor-Purpura": f"{layer['victor_purpura']:.3f}"}
        for name, pair in pairs.items()
        for label, layer in pair["layers"].items()
    ]
    caption = (
        f"Elephant's spike train distances at a time scale of {TIME_SCALE:g} ms over all recorded "
        f"samples, averaged over the layer from at most {MAX_DISTANCES} differing neurons."
    )
    return Table(rows, caption)


def _format_divergence(spike: dict[str, Any] | None) -> str:
    template = (
        "the first difference is in sample {sample}, {time:g} ms after its onset, when neuron "
        "{neuron} of layer '{layer}' fires on {only_on} only."
    )
    return template.format(**spike) if spike else "all recorded spikes are identical."
