"""`cuda` runs on the GPU with SNNEXP_GPU=1, and otherwise in the simulator."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from snnexp.backends.cuda import engine
from snnexp.backends.cuda.devices.simulator import Simulator

BARRIER_TIMEOUT = 60  # s


class ThreadedSimulator(Simulator):
    """Runs each GPU thread in a Python thread, with warps of 2 lanes and concurrent blocks."""

    warp_size, max_block_size, multiprocessor_count, max_team_size = 2, 4, 2, 2

    def __init__(self):
        super().__init__()
        self.thread, self.condition, self.grids = threading.local(), threading.Condition(), []

    def run_threads(self, kernel, records, grid):
        self.grids.append(grid)
        block_count = grid.team_count * grid.team_size
        thread_count = block_count * grid.block_size
        blocks, warps = (
            [threading.Barrier(size, timeout=BARRIER_TIMEOUT) for _ in range(thread_count // size)]
            for size in (grid.block_size, self.warp_size)
        )
        mailboxes = [[0] * self.warp_size for _ in warps]

        def run_thread(rank):
            thread, (warp, lane) = self.thread, divmod(rank, self.warp_size)
            thread.block, thread.index = divmod(rank, grid.block_size)
            thread.block_barrier, thread.warp_barrier = blocks[thread.block], warps[warp]
            thread.lane, thread.mailbox = lane, mailboxes[warp]
            with np.errstate(all="ignore"):
                kernel(records, 0, grid.team_size)

        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(run_thread, range(thread_count)))

    def exchange_values(self, value):
        thread = self.thread
        thread.mailbox[thread.lane] = value
        thread.warp_barrier.wait()
        values = thread.mailbox.copy()
        thread.warp_barrier.wait()
        return values

    def add_atomic(self, pointer, index, amount):
        with self.condition:
            pointer[index] += amount
            return pointer[index] - amount

    def sync_blocks(self, counter, expected):
        with self.condition:
            counter[0] += 1
            self.condition.notify_all()
            assert self.condition.wait_for(lambda: counter[0] >= expected, BARRIER_TIMEOUT)

    def get_primitives(self):
        return super().get_primitives() | {
            "get_thread_index": lambda: self.thread.index,
            "get_block_index": lambda: self.thread.block,
            "get_block_size": lambda: self.grids[-1].block_size,
            "get_warp_size": lambda: self.warp_size,
            "sync_block": lambda: self.thread.block_barrier.wait(),
            "sync_blocks": self.sync_blocks,
            "vote_warp": lambda bit: sum(b << k for k, b in enumerate(self.exchange_values(bit))),
            "read_lane": lambda value, lane: self.exchange_values(value)[lane],
            "add_atomic": self.add_atomic,
            "accumulate": lambda p, index, amount: amount and self.add_atomic(p, index, amount),
        }


@pytest.fixture
def cuda(load):
    module = load("cuda")
    yield module
    module.setup()


@pytest.fixture
def has_gpu():
    return os.environ.get("SNNEXP_GPU") == "1"


@pytest.fixture
def gpu(has_gpu, cuda):
    if not has_gpu:
        pytest.skip("requires a GPU: make test-gpu")
    return cuda


@pytest.fixture
def concurrent_cuda(has_gpu, cuda, monkeypatch):
    """The module `cuda` with several blocks of several warps, even for a small network."""
    monkeypatch.setattr("snnexp.backends.cuda.plan._MAX_BLOCK_TILES", 0)
    if not has_gpu:
        device = ThreadedSimulator()
        monkeypatch.setattr(engine, "get_device", lambda: device)
    return cuda
