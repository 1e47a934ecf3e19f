"""Izhikevich's twenty firing patterns: `python -m experiments.izhikevich`."""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from experiments.common import markdown, publish
from snnexp.backends.choice import Brian2, Nest, Numba
from snnexp.report.style import FULL, GREY, create_figure

STEP = 0.05  # ms
END = 400.0
TEXT = f"""
# Izhikevich's twenty firing patterns

Written by `python -m experiments.izhikevich`, after figure 1 of Izhikevich (2004), with the
constants of his script for it. Each panel is PyNN's standard `Izhikevich` cell under a step
current, on NEST. The grey line is the current. Departures:

- One time step of {STEP} ms, with NEST's Euler method. His steps are 0.1 to 0.5 ms, and update u
  from the new v.
- His script changes the equations for G, L and R. G and L are the standard cell with v shifted by
  11.25 mV, so their spikes are cut off at another height. R is the standard cell in the limit of
  small a and large b.
- Three patterns depend on his step and were retuned. P's second pulse is at 206.5 ms, not 216,
  which here misses the phase that stops the firing. Q has d = -19.3, not -21, which gives three
  spikes. T has d = -0.7, not -2, which gives a burst that never ends.
- Pulses in I and K are as wide as his step makes them: 2.8 and 3.75 ms.
"""


class Pattern(NamedTuple):
    """`pulses` are (start, stop, height), or ramps from 0 to that height; they add to `bias`."""

    a: float
    b: float
    c: float
    d: float
    v: float
    duration: float
    pulses: list[tuple[float, float, float]]
    bias: float = 0.0
    ramps: bool = False
    variant: str = ""

    def current(self, times: np.ndarray) -> np.ndarray:
        current = np.full(len(times), float(self.bias))
        for start, stop, height in self.pulses:
            shape = (times - start) / (stop - start) if self.ramps else 1
            current += height * shape * ((times >= start) & (times < stop))
        return current

    def standard(self) -> tuple[dict[str, float], dict[str, float], float]:
        """The standard cell's parameters and initial values, and how far below his its v lies."""
        a, b, u, shift, extra = self.a, self.b, self.b * self.v, 0.0, 0.0
        if self.variant == "4.1 v + 108":
            shift = 11.25
            u, extra = u - b * shift, 0.04 * shift**2 + 4.1 * shift - 32 - b * shift
        elif self.variant == "u integrates v + 65":
            a, b = a / 1e5, b * 1e5
            u, extra = -16 - 65 * b, -65 * b
        cell = {"a": a, "b": b, "c": self.c - shift, "d": self.d}
        return cell | {"i_offset": (self.bias + extra) / 1000}, {"v": self.v - shift, "u": u}, shift


def _train(starts: list[float], width: float, height: float) -> list[tuple[float, float, float]]:
    return [(start, start + width, height) for start in starts]


# fmt: off
PATTERNS = {
    "tonic spiking": Pattern(0.02, 0.2, -65, 6, -70, 100, [(10, END, 14)]),
    "phasic spiking": Pattern(0.02, 0.25, -65, 6, -64, 200, [(20, END, 0.5)]),
    "tonic bursting": Pattern(0.02, 0.2, -50, 2, -70, 220, [(22, END, 15)]),
    "phasic bursting": Pattern(0.02, 0.25, -55, 0.05, -64, 200, [(20, END, 0.6)]),
    "mixed mode": Pattern(0.02, 0.2, -55, 4, -70, 160, [(16, END, 10)]),
    "frequency adaptation": Pattern(0.01, 0.2, -65, 8, -70, 85, [(8.5, END, 30)]),
    "class 1 excitable": Pattern(
        0.02, -0.1, -55, 6, -60, 300, [(30, 330, 22.5)], ramps=True, variant="4.1 v + 108"),
    "class 2 excitable": Pattern(0.2, 0.26, -65, 0, -64, 300, [(30, 330, 4.5)], -0.5, ramps=True),
    "spike latency": Pattern(0.02, 0.2, -65, 6, -70, 100, [(10.2, 13, 7.04)]),
    "subthreshold oscillations": Pattern(0.05, 0.26, -60, 0, -62, 200, [(20, 25, 2)]),
    "resonator": Pattern(0.1, 0.26, -60, -1, -62, 400, _train([40, 60, 280, 320], 3.75, 0.65)),
    "integrator": Pattern(
        0.02, -0.1, -55, 6, -60, 100, _train([9, 14, 70, 80], 2, 9), variant="4.1 v + 108"),
    "rebound spike": Pattern(0.03, 0.25, -60, 4, -64, 200, [(20, 25, -15)]),
    "rebound burst": Pattern(0.03, 0.25, -52, 0, -64, 200, [(20, 25, -15)]),
    "threshold variability": Pattern(
        0.03, 0.25, -60, 4, -64, 100, [(10, 15, 1), (70, 75, -6), (80, 85, 1)]),
    "bistability": Pattern(0.1, 0.26, -60, 0, -61, 300, _train([37.5, 206.5], 5, 1), 0.24),
    "depolarising after-potential": Pattern(1, 0.2, -60, -19.3, -70, 50, [(9, 11, 20)]),
    "accommodation": Pattern(
        0.02, 1, -55, 4, -65, 400, [(0, 200, 8), (300, 312.5, 4)], ramps=True,
        variant="u integrates v + 65"),
    "inhibition-induced spiking": Pattern(-0.02, -1, -60, 8, -63.8, 350, [(50, 250, -5)], 80),
    "inhibition-induced bursting": Pattern(-0.026, -1, -45, -0.7, -63.8, 350, [(50, 250, -5)], 80),
}
# fmt: on


class Response(NamedTuple):
    v: np.ndarray  # at each step
    spikes: np.ndarray


def respond(sim: ModuleType, patterns: dict[str, Pattern] = PATTERNS) -> dict[str, Response]:
    times = np.arange(round(END / STEP)) * STEP
    cells = sim.Population(len(patterns), sim.Izhikevich())
    for i, pattern in enumerate(patterns.values()):
        parameters, start, _ = pattern.standard()
        cells[i : i + 1].set(**parameters)
        cells[i : i + 1].initialize(**start)
        nanoamperes = (pattern.current(times + STEP / 2) - pattern.bias) / 1000
        sim.StepCurrentSource(times=times, amplitudes=nanoamperes).inject_into(cells[i : i + 1])
    cells.record(["v", "spikes"])
    sim.run(END)
    v = cells.get_data().segments[0].analogsignals[0].magnitude
    ids, fired = cells.take_spikes()
    return {
        name: Response(
            v[: round(p.duration / STEP), i] + p.standard()[2],
            fired[(ids == i) & (fired < p.duration)],
        )
        for i, (name, p) in enumerate(patterns.items())
    }


@create_figure
def panels(responses: dict[str, Response]) -> Figure:
    figure = Figure((FULL, 8))
    for k, (axes, name) in enumerate(zip(figure.subplots(5, 4).flat, responses, strict=True)):
        v = responses[name].v.copy()
        v[np.rint(responses[name].spikes / STEP).astype(int) - 1] = 30
        times = np.arange(len(v)) * STEP
        current = PATTERNS[name].current(times)
        axes.plot(times, v, linewidth=0.8)
        axes.plot(
            times, 15 * (current - current.min()) / np.ptp(current) - 110, GREY, linewidth=0.8
        )
        axes.set(title=f"{chr(ord('A') + k)}  {name}", yticks=[-70, 0], ylim=(-115, 35))
    figure.supxlabel("time (ms)", fontsize=9)
    figure.supylabel("potential (mV)", fontsize=9)
    return figure


if __name__ == "__main__":
    found = {}
    for backend in Nest(), Brian2(), Numba(precision="float64"):
        with backend.session(STEP, 0) as sim:
            found[backend.name] = respond(sim)
    rows = [
        {
            "Backend": name,
            "Spikes": sum(len(response.spikes) for response in own.values()),
            "Patterns with every spike in NEST's step": sum(
                np.array_equal(own[key].spikes, found["nest"][key].spikes) for key in PATTERNS
            ),
        }
        for name, own in found.items()
    ]
    publish("izhikevich", TEXT, markdown(rows), izhikevich_patterns=panels(found["nest"]))
