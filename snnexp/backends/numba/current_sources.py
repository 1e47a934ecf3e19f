"""Current sources. NumPy computes their waveforms, and kernels inject them into the cells."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from snnexp.backends.numba.buffers import InputRingBuffer, get_input_row
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.compiler.records import Record, get_block
from snnexp.backends.spec import CURRENT_LATENCY_STEPS, CurrentSourceSpec, NetworkSpec
from snnexp.backends.stochastic_cells.noise import NoiseGenerator, build_noise_seeds
from snnexp.lanes import get_width, load, offset, pack_mask, store


class CurrentInjector:
    """All current sources of a network. Like spikes, currents pass through a ring buffer."""

    def __init__(self, populations: Sequence[Any], network: NetworkSpec) -> None:
        self._populations, self._network = populations, network
        self._receivers: dict[Any, list[Kernel]] = {}
        self._senders: dict[tuple, CurrentSender] = {}

    @cached_property
    def _seeds(self) -> np.random.SeedSequence:
        return build_noise_seeds(self._network)

    def load_amplitudes(self, step_count: int) -> None:
        step = self._network.step
        for source in self._network.current_sources:
            amplitudes = None if source.is_noisy else source.compute_amplitudes(step, step_count)
            for cells in self._populations:
                targets = source.targets - cells.spec.offset
                if len(targets := targets[(targets >= 0) & (targets < cells.size)]):
                    self._get_sender(source, cells).load_amplitudes(targets, amplitudes, step + 1)

    @property
    def receiver_kernels(self) -> list[Kernel]:
        return [kernel for kernels in self._receivers.values() for kernel in kernels]

    @property
    def sender_kernels(self) -> list[Kernel]:
        return [sender.kernel for sender in self._senders.values()]

    def _get_sender(self, source: CurrentSourceSpec, cells: Any) -> "CurrentSender":
        if cells not in self._receivers:
            inputs = InputRingBuffer(cells.size, cells.dtype)
            inputs.reserve(CURRENT_LATENCY_STEPS, self._network.step)
            self._receivers[cells] = [
                Kernel(
                    _receive_currents, Record(inputs=inputs, cells=k.data), partition=k.partition
                )
                for k in cells.kernels
            ]
        if (source, cells) not in self._senders:
            inputs, seed = self._receivers[cells][0].data.inputs, self._seeds.spawn(1)[0]
            self._senders[source, cells] = CurrentSender(source, inputs, seed)
        return self._senders[source, cells]


class CurrentSender:
    """The current from one source into the cells of one population."""

    def __init__(
        self, source: CurrentSourceSpec, inputs: InputRingBuffer, seed: np.random.SeedSequence
    ) -> None:
        self._noise = NoiseGenerator(source, seed)
        self._data = Record(
            inputs=inputs,
            targets=np.empty(0, np.int64),
            target_count=0,
            amplitudes=np.empty(0),
            is_noisy=source.is_noisy,
            first=0,
        )
        self.kernel = Kernel(
            _send_current, self._data, self._draw_noise if source.is_noisy else None
        )

    def load_amplitudes(
        self, targets: np.ndarray, amplitudes: np.ndarray | None, first: int
    ) -> None:
        self._data.targets, self._data.target_count = targets, len(targets)
        if amplitudes is not None:
            self._data.amplitudes, self._data.first = amplitudes.astype(float), first

    def _draw_noise(self, first: int, last: int) -> None:
        self._data.amplitudes = self._noise.draw_amplitudes(first, last, self._data.target_count)
        self._data.first = first


def _send_current(sender: Any, now: int) -> None:
    currents, row = get_input_row(sender.inputs, now + CURRENT_LATENCY_STEPS), now - sender.first
    for k in range(sender.target_count):
        index = row * sender.target_count + k if sender.is_noisy else row
        currents[sender.targets[k]] += sender.amplitudes[index]


def _receive_currents(receiver: Any, now: int) -> None:
    currents = offset(get_input_row(receiver.inputs, now), receiver.cells.first)
    for block in range(receiver.cells.block_count):
        state, first = get_block(receiver.cells.state, block), block * get_width(currents)
        if pack_mask(load(currents, first) != state.injected):
            state.injected = load(currents, first)
            receiver.cells.is_inactive[block] = 0
        store(currents, first, 0)
