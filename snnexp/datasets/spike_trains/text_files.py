"""Spike trains from tables."""

from collections.abc import Iterable

import numpy as np

from snnexp.datasets.labels import parse_labels
from snnexp.datasets.notes import logger
from snnexp.datasets.spike_trains.trials import SpikeTrial, build_trial
from snnexp.datasets.tabular.columns import Column, NumberFormat
from snnexp.datasets.tabular.rows import Row
from snnexp.errors import InputError
from snnexp.spikes import Spikes


def parse_lines(rows: Iterable[Row], number_format: NumberFormat, ms_per_unit: float) -> SpikeTrial:
    """Parse one line of spike times per neuron. A blank line is a silent neuron."""
    column, counts = Column("times", number_format, is_text=False), []
    for line, cells in rows:
        cells = list(filter(str.strip, cells))
        counts.append(len(cells))
        column.append_cells(cells, [line] * len(cells))
    number_format.validate_separators()
    times = ms_per_unit * column.get_numbers("Check dataset.delimiter.")
    return build_trial(np.split(times, np.cumsum(counts[:-1], dtype=int)))


def parse_columns(
    time: Column, neuron: Column, trial: Column | None, tags: dict[str, Column], ms_per_unit: float
) -> list[SpikeTrial]:
    """Parse one row per spike. A row without a time declares a trial that may have no spikes."""
    path, times = time.format.path, ms_per_unit * time.get_numbers(allow_missing=True)
    is_spike, neuron_texts = ~np.isnan(times), neuron.texts
    is_named = ~neuron_texts.categories.isin(filter(neuron.is_missing, neuron.first_lines))
    if not is_named[neuron_texts.codes[is_spike]].all():
        raise InputError(f"{path} has a spike time without a neuron.")
    for text in filter(None, time.first_lines):
        raise time.build_error(text, "but a spike needs a time. For no spike, leave it empty.")
    if not is_spike.all():
        logger.warning(f"{np.count_nonzero(~is_spike):,} rows have no time and count as no spike.")
    id_of_code = np.zeros(len(is_named), np.int64)
    labels = parse_labels(np.array(neuron.words, str))
    neurons, id_of_code[is_named] = np.unique(labels, return_inverse=True)
    neuron_names = neurons.astype(str).tolist()

    codes = np.zeros(len(times), int) if trial is None else trial.get_required_texts().codes
    names = ["the recording"] if trial is None else list(trial.first_lines)
    tag_texts = {tag: column.get_required_texts() for tag, column in tags.items()}
    tag_values = {tag: list(column.first_lines) for tag, column in tags.items()}
    rows_by_trial = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    trials = []
    for name, rows in zip(names, rows_by_trial, strict=True):
        trial_tags = {"name": name}
        for tag, texts in tag_texts.items():
            trial_tags[tag], *others = (tag_values[tag][c] for c in np.unique(texts.codes[rows]))
            if others:
                raise InputError(
                    f"{path}: trial '{name}' has both '{trial_tags[tag]}' and '{others[0]}' in "
                    f"column '{tag}'. dataset.trial must name a column that identifies trials."
                )
        rows = rows[is_spike[rows]]
        spikes = Spikes(id_of_code[neuron_texts.codes[rows]], times[rows])
        trials.append(SpikeTrial(neuron_names, spikes, tags=trial_tags))
    spans = np.array([(t.min(), t.max()) for own in trials if len(t := own.spikes.times)])
    if len(spans) > 5 and (spans[1:, 0] > spans[:-1, 1]).all():
        raise InputError(
            f"The times in {path} increase from trial to trial. Make them relative to each trial's "
            "start, or list the starts in a second table and set dataset.trials_path."
        )
    return trials
