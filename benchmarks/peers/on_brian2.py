"""Brian2 in C++ standalone mode, in single precision, with the whole protocol in one program.

STDP traces are kept per neuron, and constants are written into the code.
"""

from math import exp
from tempfile import TemporaryDirectory
from typing import Any

import brian2 as b2
import numpy as np

from benchmarks.peers.clock import cpu_seconds
from benchmarks.peers.description import Cells, InDegree, Inputs, Link, Network, Pairs, TripletStdp

_DECAYS = "dexc/dt = -exc*loss_E/dt : 1\ndinh/dt = -inh*loss_I/dt : 1\n"
_LEAK = "(v_rest - v)/tau_m + i_offset/c_m"
# Forward Euler is Brian2's fastest method. These are written so that it gives an accurate step:
# synaptic input enters as its mean over the step, and `rate` keeps large conductances stable.
_EQUATIONS = {
    "IF_curr_delta": f"dv/dt = ({_LEAK})*mean_m/ms : 1 (unless refractory)\n",
    "IF_curr_exp": _DECAYS
    + f"dv/dt = ({_LEAK} + (exc*mean_E + inh*mean_I)/c_m)*mean_m/ms : 1 (unless refractory)\n",
    "IF_cond_exp": _DECAYS
    + f"drive = {_LEAK} + (exc*mean_E*(e_rev_E - v) - inh*mean_I*(e_rev_I - v))/c_m : 1\n"
    "rate = (1/tau_m + (exc*mean_E - inh*mean_I)/c_m)*dt/ms : 1\n"
    "dv/dt = drive*(1 + rate/2)/(1 + rate + rate*rate/2)/ms : 1 (unless refractory)\n",
}


def standalone(dt: float, device: str = "cpp_standalone") -> None:
    b2.set_device(device, build_on_run=False)
    b2.prefs.core.default_float_dtype = np.float32
    b2.prefs.codegen.cpp.extra_link_args = ["-ffast-math"]  # flushes denormals to zero
    if device == "cpp_standalone":
        b2.prefs.devices.cpp_standalone.extra_make_args_unix = []  # one core, like the others
    b2.defaultclock.dt = dt * b2.ms


class OnBrian2:
    def __init__(self, device: str = "cpp_standalone") -> None:
        self.device = device

    def measure(self, network: Network) -> dict:
        start, self.network = cpu_seconds(), network
        self.parts: list[Any] = []
        standalone(network.dt, self.device)
        b2.seed(1)
        self.groups = {name: self.create(name, group) for name, group in network.groups.items()}
        synapses = [self.connect(link) for link in network.links]
        monitor = b2.SpikeMonitor(self.groups[network.output])
        if network.training:
            self.adapt_between_samples(synapses[0])
        whole = b2.Network(*self.groups.values(), *synapses, *self.parts, monitor)
        whole.run(network.n_samples * network.duration * b2.ms, namespace={})
        with TemporaryDirectory() as folder:
            b2.device.build(folder, with_output=False)
            total, simulate = cpu_seconds() - start, b2.device._last_run_time
            samples = (monitor.t / b2.ms // network.duration).astype(int)
        spikes = np.bincount(samples, minlength=network.n_samples).tolist()
        return {"build": total - simulate, "simulate": simulate, "spikes": spikes}

    def adapt_between_samples(self, plastic: Any) -> None:
        network, output = self.network, self.groups[self.network.output]
        clock, (theta_plus, weight_sum) = b2.Clock(network.duration * b2.ms), network.training
        plastic.summed_updaters["total_post"]._clock = clock
        w_max = network.links[0].stdp.w_max
        scaled = f"clip(w*{weight_sum}/total_post, 0, {w_max})"
        update = f"w += int(count_post > 0)*({scaled} - w)"
        plastic.run_regularly(update, clock=clock, when="groups", order=1)
        update = f"theta += {theta_plus}*count\ncount = 0"
        output.run_regularly(update, clock=clock, when="groups", order=2)

    def create(self, name: str, group: Cells | Inputs) -> Any:
        if isinstance(group, Inputs):
            # Brian2 stamps a spike with the start of its step, the others with the end.
            times = (group.spikes.times - self.network.dt) * b2.ms
            return b2.SpikeGeneratorGroup(group.size, group.spikes.ids, times, sorted=True)
        dt = self.network.dt
        p = group.compute_constants(dt)
        equations, threshold, reset = _EQUATIONS[group.model], "v >= v_thresh", "v = v_reset"
        if self.network.training and name == self.network.output:
            equations += "theta : 1\ncount : 1\ntotal : 1"
            threshold, reset = f"{threshold} + theta", f"{reset}\ncount += 1"
        refractory = (p["tau_refrac"] + dt) * b2.ms
        cells = b2.NeuronGroup(
            group.size,
            equations,
            threshold=threshold,
            reset=reset,
            refractory=refractory,
            method="euler",
            namespace=p,
        )
        cells.v = group.v
        if group.poisson:
            (rate, weight), n_inputs = group.poisson, 1000
            self.parts.append(
                b2.PoissonInput(cells, "v", n_inputs, rate / n_inputs * b2.Hz, weight)
            )
        return cells

    def connect(self, link: Link) -> Any:
        pre, post, rule = self.groups[link.pre], self.groups[link.post], link.rule
        pre = pre[link.sources] if link.sources else pre
        jumps = self.network.groups[link.post].model == "IF_curr_delta"
        target = "v" if jumps else "inh" if link.inhibitory else "exc"
        delay = None if np.ndim(link.delay) else link.delay * b2.ms
        if link.stdp:
            synapses = self.plastic(link, pre, post)
        else:
            synapses = b2.Synapses(pre, post, on_pre=f"{target}_post += {link.weight}", delay=delay)
        if isinstance(rule, InDegree):
            synapses.connect(i=f"k for k in sample(N_pre, size={rule.n})")
        elif isinstance(rule, Pairs):
            synapses.connect(i=rule.pre, j=rule.post)
        else:
            apart = f"if k//{rule.cluster} != i//{rule.cluster}" if rule.cluster else ""
            synapses.connect(j=f"k for k in sample(N_post, p={float(rule.p)}) {apart}")
        if delay is None:
            synapses.delay = np.ravel(link.delay) * b2.ms
        if link.stdp:
            synapses.w = np.ravel(link.weight) if np.ndim(link.weight) else link.weight
        if isinstance(link.stdp, TripletStdp):
            synapses.arrival = -1 * b2.second  # the trace has decayed to 0
        return synapses

    def plastic(self, link: Link, pre: Any, post: Any) -> Any:
        stdp = link.stdp
        tau, w_max, is_triplet = stdp.tau, stdp.w_max, isinstance(stdp, TripletStdp)
        # With varied delays, x differs between synapses. Storing a spike time is the fastest form.
        x = f"z*exp((arrival - t)/({tau}*ms))" if is_triplet else "x"
        synapses = b2.Synapses(
            pre,
            post,
            "w : 1"
            + "\narrival : second" * is_triplet
            + "\ntotal_post = w : 1 (summed)" * bool(self.network.training),
            on_pre=f"w = clip(w - {stdp.A_minus * w_max}*y, 0, {w_max})\nexc_post += w"
            + "\narrival = t" * is_triplet,
            on_post=f"w = clip(w + {stdp.A_plus * w_max}*{x}, 0, {w_max})",
            delay=None if np.ndim(link.delay) else link.delay * b2.ms,
        )
        if is_triplet:
            self.add_trace(synapses, "z", post, "_postsynaptic_idx", stdp.tau_slow, is_triplet)
        else:
            self.add_trace(synapses, "x", pre, "_presynaptic_idx", tau, is_triplet)
        self.add_trace(synapses, "y", post, "_postsynaptic_idx", tau, is_triplet)
        return synapses

    def add_trace(
        self, synapses: Any, name: str, cells: Any, index: str, tau: float, is_nearest: bool
    ) -> None:
        """Give each of `cells` a trace `name`, which `synapses` reads through `index`."""
        loss = 1 - exp(-self.network.dt / tau)
        traces = b2.NeuronGroup(len(cells), f"d{name}/dt = -{name}*{loss}/dt : 1", method="euler")
        marks = b2.Synapses(cells, traces, on_pre=f"{name}_post {'=' if is_nearest else '+='} 1")
        marks.connect(j="i")
        if is_nearest:
            marks.pre.order = synapses.post.order + 1  # potentiation reads the previous value
        synapses.variables.add_reference(name, traces, index=index)
        self.parts += [traces, marks]
