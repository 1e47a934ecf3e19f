"""network=lsm_forecast: predicts an event camera's next events, after Kaiser et al. (2017).

Each pooled pixel has a copy of one small liquid, which receives the events of the neighbouring
pixels. All copies share one read-out, whose features are the liquid state and the pixel's event
count in the previous window.
"""

from dataclasses import field
from math import prod
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from snnexp.decoders.readout import LinearReadout, filtered
from snnexp.encoders.series import replay_series
from snnexp.errors import InputError
from snnexp.networks.classifiers.lsm.liquid import CELL, NO_LIQUID_CONTROL, Grid, Liquid
from snnexp.networks.network import Probability
from snnexp.networks.system import Layer, Result, Score, SpikingSystem
from snnexp.networks.timeline import LEAD_STEPS, Activity, Timeline
from snnexp.spikes import Spikes
from snnexp.utils.memory import validate_memory

LAST_WINDOW = "same as the last window"
LIQUID_ONLY = "liquid alone"
BYTES_PER_CELL_SECOND = 1000  # spike storage per neuron and second, at about 20 Hz


class LiquidForecast(Liquid, SpikingSystem, name="lsm_forecast"):
    """Predicts the event counts of the next time window.

    `run((counts, step))` takes event counts of shape (n_frames, n_rows, n_columns, n_polarities)
    and the frame duration `step` in ms.
    """

    grid: Grid = field(default_factory=lambda: [4, 4, 4])
    recurrence: NonNegativeFloat = 0.3
    fan_in: PositiveFloat = 2.0
    input_inhibition: Probability = 0.2
    drive: PositiveFloat = 2.0

    window: PositiveFloat = 50.0
    """Length of the predicted window, in ms."""
    radius: NonNegativeInt = 1
    """Radius of the pixel neighbourhood that drives each liquid, in pooled pixels."""
    train_share: Annotated[float, Field(gt=0, lt=1)] = 0.6
    """Fraction of the recording used for training. The remainder is the test period."""

    score = Score("relative_error", lower_is_better=True)
    reads_data = True

    def read(self, dataset: Any) -> tuple[np.ndarray, float]:
        if not hasattr(dataset, "recording"):
            raise InputError(f"network={self.name} needs dataset=events dataset.path=RECORDING.")
        counts = dataset.recording()
        n_frames = int(self.train_share * len(counts)) if dataset.validate else None
        return counts[:n_frames], dataset.step

    def measure(self, data: tuple[np.ndarray, float]) -> Result:
        counts, windows = self._split_windows(*data)
        n_train, n_pixels = int(self.train_share * len(windows)) - 1, prod(counts.shape[1:3])
        boundaries = self.window * np.arange(1, len(windows))
        activity, sizes = self._simulate_liquids(counts, data[1], boundaries[:n_train])
        events, split = windows.reshape(-1, counts.shape[3]), n_train * n_pixels
        last, future = events[:-n_pixels], events[n_pixels:]  # one row per time and pixel
        states = {}
        for label, size in sizes.items():
            values = filtered(activity[label], n_pixels * size, boundaries, self.tau_state)
            states[label] = values.reshape(-1, size)
        liquid, direct, predictions = states["liquid"], states["input"], {}
        variants = {
            "liquid": [liquid, last],
            LIQUID_ONLY: [liquid],
            NO_LIQUID_CONTROL: [direct, last],
        }
        for name, features in variants.items():
            rows = np.hstack(features)
            readout = LinearReadout.fit(rows[:split], future[:split])
            predictions[name] = np.maximum(readout(rows[split:]), 0).reshape(-1, *windows.shape[1:])
        truth = windows[n_train + 1 :]
        predictions |= {LAST_WINDOW: windows[n_train:-1], "no events": np.zeros_like(truth)}
        # The raster shows only the liquid of the most active pixel.
        peak_pixel = int(windows.sum(axis=(0, 3)).argmax())
        layers = {k: _select_copy(activity[k], sizes[k], peak_pixel) for k in ("input", "liquid")}
        starts = boundaries[n_train:]
        window_errors = {k: ((v - truth) ** 2).mean(axis=(1, 2, 3)) for k, v in predictions.items()}
        errors = {name: float(values.mean()) for name, values in window_errors.items()}
        if not errors[LAST_WINDOW]:
            raise InputError("The held-out events are constant. Lower network.train_share.")
        relative = {name: error / errors[LAST_WINDOW] for name, error in errors.items()}
        problem = "The last window predicts as well. Lower network.window, or record for longer."
        return Result(
            f"On {len(truth):,} held-out windows of {self.window:g} ms, the squared error is "
            f"{relative['liquid']:.2f} times that of '{LAST_WINDOW}'; "
            f"with no liquid, {relative[NO_LIQUID_CONTROL]:.2f} times.",
            {
                "relative_error": relative["liquid"],
                "liquid_alone": relative[LIQUID_ONLY],
                "without_liquid": relative[NO_LIQUID_CONTROL],
                "windows_won": float(np.mean(window_errors["liquid"] < window_errors[LAST_WINDOW])),
                "n_test": len(truth),
                "errors": errors,
            },
            layers,
            starts[-1] + self.window,
            arrays={"starts": starts, "truth": truth, "predicted": predictions["liquid"]},
            problems=[problem] if relative["liquid"] >= 1 else [],
            details={"errors": window_errors, "last_window": predictions[LAST_WINDOW]},
        )

    def _split_windows(self, counts: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames of all complete windows, and the summed counts per window."""
        self.validate_steps("window")
        frames = round(self.window / step)
        if np.ndim(counts) != 4 or not (np.asarray(counts) >= 0).all():
            raise InputError("Events must be counts of shape (frames, rows, columns, polarities).")
        if step < self.timestep or abs(frames * step - self.window) > 1e-6:
            raise InputError(
                f"dataset.step={step:g} must divide network.window={self.window:g}, "
                f"and be at least network.timestep={self.timestep:g}."
            )
        if int(self.train_share * (n_windows := len(counts) // frames)) < 3:
            raise InputError(
                f"{len(counts) * step:g} ms leave fewer than three windows to train on. "
                "Lower network.window."
            )
        counts = counts[: n_windows * frames]
        return counts, counts.reshape(-1, frames, *counts.shape[1:]).sum(axis=1, dtype=np.float32)

    def _simulate_liquids(
        self, counts: np.ndarray, step: float, training: np.ndarray
    ) -> tuple[Activity, dict[str, int]]:
        """Return, per population, the spikes of all copies and the size of one copy."""
        n_pixels, duration = prod(counts.shape[1:3]), len(counts) * step
        sizes = {"input": (2 * self.radius + 1) ** 2 * counts.shape[3], "liquid": prod(self.grid)}
        bytes_per_cell = duration * (BYTES_PER_CELL_SECOND / 1000 + 20 / self.window) + 2000
        validate_memory(f"{n_pixels:,} liquids", n_pixels * sum(sizes.values()) * bytes_per_cell)
        spikes = self._encode_neighbourhoods(counts, step)
        features = filtered(spikes, n_pixels * sizes["input"], training, CELL["tau_m"])
        wiring = self.draw_liquid(features.reshape(-1, sizes["input"]))
        with self.session() as sim:
            parts = self.build_liquid(sim, wiring, sizes["input"], n_pixels)
            timeline = Timeline(sim, parts, duration + LEAD_STEPS * self.timestep, None)
            return timeline.show([{"input": spikes}])[0], sizes

    def _encode_neighbourhoods(self, counts: np.ndarray, step: float) -> Spikes:
        """Return one input spike per event and liquid whose neighbourhood contains it.

        Spikes are delayed to the end of their frame, so no state depends on the predicted window.
        """
        side, (_, height, width, n_polarities) = 2 * self.radius + 1, counts.shape
        steps = round(len(counts) * step / self.timestep)
        ids, times = replay_series(counts.reshape(len(counts), -1), steps, self.timestep)
        y, x, polarity = (index[:, None] for index in np.unravel_index(ids, counts.shape[1:]))
        row_offset, column_offset = np.divmod(np.arange(side**2), side)
        y, x = y + row_offset - self.radius, x + column_offset - self.radius
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        channels = ((y * width + x) * side**2 + np.arange(side**2)) * n_polarities + polarity
        delay = int(step / self.timestep + 1e-6) * self.timestep
        return Spikes(channels[inside], times.repeat(inside.sum(axis=1)) + delay)


def _select_copy(spikes: Spikes, size: int, copy: int) -> Layer:
    selected = spikes.ids // size == copy
    return Layer(size, Spikes(spikes.ids[selected] % size, spikes.times[selected]))
