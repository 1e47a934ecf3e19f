"""The time loop, on one thread or several."""

import ctypes
from collections.abc import Sequence
from math import inf
from threading import Thread
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from snnexp.backends.numba.compiler.kernels import Kernel, call_address
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.compiler.synchronization import Barrier

_MIN_CHUNK_STEPS = 32
_WINDOW_SECONDS = 0.02  # of one timing; starting a thread can take a millisecond
_PROBE_INTERVALS = 0.05, 2.0  # the shortest and longest time between timings of the slower mode


class Phases(NamedTuple):
    """The kernels of one step. Only those in `exchange` may read another partition's memory."""

    advance: list[Kernel]
    exchange: list[Kernel]
    deliver: list[Kernel]


class Loop:
    """Calls `kernels` in order in each step, without the GIL."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self._kernels = kernels  # keeps their records alive
        calls = [(kernel.compiled.address, kernel.data.address) for kernel in kernels]
        self._data = Record(calls=np.array(calls, np.int64), count=len(calls), last=0)
        address = Kernel(_run_steps, self._data).compiled.address
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(address)

    def run(self, first: int, last: int) -> None:
        self._data.last = last
        self._function(self._data.address, first)


def _run_steps(loop: Any, first: int) -> None:
    calls, count = loop.calls, loop.count
    for now in range(first, loop.last + 1):
        for k in range(count):
            call_address(calls[2 * k], calls[2 * k + 1], now)


class _ThreadedLoop:
    """One loop per thread, each with the kernels of its partitions."""

    def __init__(self, phases: Phases, thread_count: int) -> None:
        self._barriers = advanced, exchanged = Barrier(thread_count), Barrier(thread_count)
        self._loops = []
        for thread in range(thread_count):
            advance, exchange, deliver = (
                [kernel for kernel in phase if kernel.partition % thread_count == thread]
                for phase in phases
            )
            kernels = [exchanged.build_wait(lag=1), *advance, advanced.build_arrival(thread)]
            kernels += [advanced.build_wait(lag=0), *exchange, exchanged.build_arrival(thread)]
            self._loops.append(Loop([*kernels, *deliver]))

    def run(self, first: int, last: int) -> None:
        self._set_counters(first - 1)
        threads = [Thread(target=loop.run, args=(first, last)) for loop in self._loops[1:]]
        try:
            for thread in threads:
                thread.start()
            self._loops[0].run(first, last)
        finally:
            self._set_counters(last)  # after Ctrl-C, no thread waits for one that never started
            for thread in filter(Thread.is_alive, threads):
                thread.join()

    def _set_counters(self, step: int) -> None:
        for barrier in self._barriers:
            barrier.counters.fill(step)


class ModeSelector:
    """Chooses between several threads and one, by timing both. The results are the same.

    One thread is faster for very short runs, and while other processes occupy the cores.
    """

    def __init__(self) -> None:
        self.is_threaded = self._prefers_threads = True
        self._step_seconds = {True: inf, False: inf}  # the last timing, by `is_threaded`
        self._window_seconds, self._window_steps = 0.0, 0
        self._unprobed_seconds, self._probe_interval = 0.0, _PROBE_INTERVALS[0]

    def get_chunk_steps(self) -> int:
        expected_steps = int(1.2 * _WINDOW_SECONDS / self._step_seconds[self.is_threaded])
        return max(_MIN_CHUNK_STEPS, expected_steps or 2 * self._window_steps)

    def add_timing(self, seconds: float, step_count: int) -> None:
        self._window_seconds += seconds
        self._window_steps += step_count
        if self._window_seconds < _WINDOW_SECONDS:
            return
        self._step_seconds[self.is_threaded] = self._window_seconds / self._window_steps
        self._unprobed_seconds += self._window_seconds
        self._window_seconds, self._window_steps = 0.0, 0
        prefers_threads = self._step_seconds[True] <= self._step_seconds[False]
        if prefers_threads != self._prefers_threads:  # check again soon: it may be an outlier
            self._unprobed_seconds, self._probe_interval = 0.0, _PROBE_INTERVALS[0]
        self.is_threaded = self._prefers_threads = prefers_threads
        if self._unprobed_seconds > self._probe_interval:
            self.is_threaded, self._unprobed_seconds = not prefers_threads, 0.0
            self._probe_interval = min(4 * self._probe_interval, _PROBE_INTERVALS[1])


class Schedule:
    """Runs the kernels of `phases` on `thread_count` threads, or on one while that is faster."""

    def __init__(self, phases: Phases, thread_count: int) -> None:
        self.phases = phases
        kernels = [kernel for phase in phases for kernel in phase]
        self._before = [kernel.before for kernel in kernels if kernel.before]
        self._after = [kernel.after for kernel in kernels if kernel.after]
        self._serial = Loop(kernels)
        self._threaded = _ThreadedLoop(phases, thread_count) if thread_count > 1 else None
        self._selector = ModeSelector()

    def run(self, first: int, last: int) -> None:
        for hook in self._before:
            hook(first, last)
        if self._threaded is None:
            self._serial.run(first, last)
        else:
            self._run_timed(self._threaded, first, last)
        for hook in self._after:
            hook(first, last)

    def _run_timed(self, threaded: _ThreadedLoop, first: int, last: int) -> None:
        while first <= last:
            step_count = min(self._selector.get_chunk_steps(), last + 1 - first)
            loop, start = threaded if self._selector.is_threaded else self._serial, perf_counter()
            loop.run(first, first + step_count - 1)
            self._selector.add_timing(perf_counter() - start, step_count)
            first += step_count
