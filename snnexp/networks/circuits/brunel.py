"""The sparse random network of Brunel (2000), model A: weights in mV, times in ms."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from snnexp.networks.recordings import collect_recordings
from snnexp.networks.system import Result, Score, SpikingSystem

CELL = {"tau_m": 20.0, "tau_refrac": 2.0, "v_rest": 0.0, "v_reset": 10.0, "v_thresh": 20.0}


class Brunel(SpikingSystem, name="brunel"):
    """Excitatory and inhibitory neurons with sparse random connections and Poisson input."""

    g: NonNegativeFloat = 5.0
    """Ratio of the inhibitory to the excitatory weight."""
    eta: NonNegativeFloat = 2.0
    """External input in units of 10 kHz, the rate whose mean reaches the threshold."""
    size: PositiveInt = 2500
    """Number of inhibitory neurons, a quarter of the excitatory ones. In-degrees are constant."""
    duration: PositiveFloat = 1200.0
    """Simulated time in ms, including the transient."""
    transient: NonNegativeFloat = 200.0
    timestep: PositiveFloat = 0.1
    score = Score("populations.E.rate_hz")

    def measure(self, data: None) -> Result:
        with self.session() as sim:
            cell, v = sim.IF_curr_delta(**CELL), {"v": sim.RandomDistribution("uniform", (0, 20))}
            exc = sim.Population(4 * self.size, cell, initial_values=v, label="E")
            inh = sim.Population(self.size, cell, initial_values=v, label="I")
            for cells in exc, inh:
                drive = sim.Population(cells.size, sim.SpikeSourcePoisson(rate=1e4 * self.eta))
                sim.Projection(drive, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=0.1))
                for source, count, weight in (exc, 1000, 0.1), (inh, 250, -0.1 * self.g):
                    rule = sim.FixedNumberPreConnector(count, with_replacement=True)
                    sim.Projection(source, cells, rule, sim.StaticSynapse(weight=weight, delay=1.5))
                cells.record("spikes")
            exc[:3].record("v")
            sim.run(self.duration)
            return Result(f"g={self.g:g}, eta={self.eta:g}.", {}, **collect_recordings([exc, inh]))
