"""Time and peak memory of each file reader at three sizes: `python -m benchmarks.readers`."""

import bz2
import gzip
import logging
import lzma
import resource
import struct
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import h5py
import numpy as np
import pandas as pd
import psutil
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from experiments.common import markdown, publish
from snnexp.datasets import Arrays, Events, SpikeTrains, Table
from snnexp.errors import InputError

Writer = Callable[[Path, int], Callable[[], Any]]  # writes a file, and returns its loader

SCALES = (0.01, 1, 10)  # of the usual size
FEATURES, SPIKES_PER_TRIAL, SHD_SPIKES_PER_TRIAL = 20, 100, 8000
METHOD = """
# File readers: time and memory

Written by `python -m benchmarks.readers` on one core, with generated files. Each cell gives the CPU
time of one load and its peak resident memory above that of the idle process. A load includes the
split and the record of training samples; for events it is the reading and binning of one recording.
Libraries are imported beforehand. Growth is the ratio of the last two sizes, and 10 is linear.

Tables have 20 numeric features and arrays 784 bytes per sample. Spike files have 100 spikes per
trial. The Heidelberg file has SHD's shape instead: 8,000 spikes per trial on 700 channels, read as
packed rasters of 1,000 steps, so its largest size is that of SHD.
"""
LIMITS = """
## Files above a limit

The CPU time and peak memory until the error.
"""


def build_frame(count: int) -> pd.DataFrame:
    values = np.random.default_rng(0).random((count, FEATURES)).round(4)
    return pd.DataFrame(values).add_prefix("x").assign(kind=np.arange(count) % 2)


def write_table(path: Path, count: int) -> Callable[[], Any]:
    frame, settings = build_frame(count), {"label": -1}
    if path.suffix == ".data":
        frame.to_csv(path, sep=" ", header=False, index=False)
        settings["header"] = False
    elif path.suffix == ".arff":
        header = "".join(f"@attribute {name} numeric\n" for name in frame.columns[:-1])
        rows = frame.to_csv(header=False, index=False)
        path.write_text(f"@relation data\n{header}@attribute kind {{0,1}}\n@data\n{rows}")
    elif path.suffix == ".libsvm":
        dump_svmlight_file(frame.iloc[:, :-1], frame["kind"], str(path), zero_based=False)
    elif path.suffix == ".parquet":
        import duckdb

        with duckdb.connect() as connection:
            connection.from_df(frame).to_parquet(str(path))
    else:
        level = {".gz": {"compresslevel": 1}, ".xz": {"preset": 0}}.get(path.suffix, {})
        frame.to_csv(path, index=False, compression={"method": "infer", **level})
    return Table(path=str(path), **settings).load


def write_arrays(path: Path, count: int) -> Callable[[], Any]:
    X, y = (
        np.random.default_rng(0).integers(256, size=(count, 28, 28), dtype="u1"),
        np.arange(count),
    )
    arrays, is_version73 = {"X": X, "y": y % 2}, path.stem == "v73"
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".npy":
        np.save(path, X)
        np.save(path.with_stem("y"), arrays["y"])
        return Arrays(path=str(path), label_path=str(path.with_stem("y"))).load
    elif path.stem == "v5":
        savemat(path, arrays, do_compression=True)
    else:
        with h5py.File(path, "w", userblock_size=512 * is_version73) as file:
            file.update({"X": X.T, "y": y[None] % 2} if is_version73 else arrays)
        if is_version73:
            with path.open("r+b") as file:
                file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return Arrays(path=str(path)).load


def write_spikes(path: Path, count: int) -> Callable[[], Any]:
    rng, starts = np.random.default_rng(0), 100.0 * np.arange(count)
    trials = np.arange(count).repeat(SPIKES_PER_TRIAL)
    ids, times = rng.integers(50, size=len(trials)), rng.integers(1000, size=len(trials)) / 10
    trials_path = path.with_name("trials.csv")
    table = pd.DataFrame({"start": starts, "stop": starts + 100, "label": np.arange(count) % 2})
    table.to_csv(trials_path, index=False)
    if path.suffix == ".csv":
        rows = {"trial": trials, "neuron": ids, "time": times, "label": trials % 2}
        pd.DataFrame(rows).to_csv(path, index=False)
        return SpikeTrains(path=str(path)).load
    times += starts[trials]
    if path.suffix == ".nwb":
        import pynwb

        content = pynwb.NWBFile("session", "id", datetime.now(UTC))
        for unit in range(50):
            content.add_unit(spike_times=np.sort(times[ids == unit]) / 1000)
        with pynwb.NWBHDF5IO(path, "w") as file:
            file.write(content)
    else:
        for thread in range(2):
            rows = pd.DataFrame({"sender": ids, "time_ms": times})[ids % 2 == thread]
            text = "# NEST version: 3.10.0\n" + rows.to_csv(sep="\t", index=False)
            path.with_name(f"cells-9-{thread}.dat").write_text(text)
    return SpikeTrains(path=str(path), trials_path=str(trials_path)).load


def write_heidelberg(path: Path, count: int) -> Callable[[], Any]:
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        times = file.create_dataset("spikes/times", count, h5py.vlen_dtype(np.float16))
        units = file.create_dataset("spikes/units", count, h5py.vlen_dtype(np.uint16))
        for row in range(count):
            times[row] = np.sort(rng.random(SHD_SPIKES_PER_TRIAL)).astype(np.float16)
            units[row] = rng.integers(700, size=SHD_SPIKES_PER_TRIAL, dtype=np.uint16)
        file["labels"] = np.arange(count) % 2
    return SpikeTrains(path=str(path), step=1.0, duration=1000, channels=700, packed=True).load


def write_events(path: Path, count: int) -> Callable[[], Any]:
    import faery

    rng, times = np.random.default_rng(0), np.arange(count, dtype="u4")
    x, y, on = (rng.integers(limit, size=count, dtype="u4") for limit in (128, 128, 2))
    if path.stem == "v2":
        pairs = np.c_[x << 12 | y << 22 | on << 11, times].astype(">u4")
        path.write_bytes(b"#!AER-DAT2.0\r\n" + pairs.tobytes())
    elif path.stem == "v3":
        packets = np.array_split(np.c_[x << 17 | y << 2 | on << 1 | 1, times], count // 500)
        body = (struct.pack("<hh6i", 1, 1, 8, 4, 0, *[len(p)] * 3) + p.tobytes() for p in packets)
        path.write_bytes(b"#!AER-DAT3.1\r\n#!END-HEADER\r\n" + b"".join(body))
    else:
        events = np.zeros(count, faery.EVENTS_DTYPE)
        events["t"], events["x"], events["y"], events["on"] = times, x, y, on
        version = path.stem if path.suffix == ".raw" else None
        faery.events_stream_from_array(events, (128, 128)).to_file(path, version=version)
    return Events(path=str(path), sensor=[128, 128]).recording


def write_oversized(path: Path, _: int) -> Callable[[], Any]:
    block = b"0,0\n" * 2_500_000
    compressors = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
    if path.suffix in compressors:  # all three formats allow concatenated streams
        path.write_bytes(compressors[path.suffix](block) * 1000)
    elif path.suffix == ".zip":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open("data.csv", "w") as member,
        ):
            member.writelines([block] * 101)
    elif path.suffix == ".libsvm":
        path.write_text("0 1:1\n1 2000000000:1\n")
    elif path.suffix == ".parquet":
        import duckdb

        with duckdb.connect() as connection:
            connection.sql("SELECT 0 AS kind FROM range(20000000)").to_parquet(str(path))
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("X", (10**6, 10**5), "f8", compression="gzip")
        return Arrays(path=str(path), label=-1).load
    return Table(path=str(path), label=-1).load


READERS: dict[str, tuple[Writer, str, int, str]] = {
    "CSV": (write_table, "a.csv", 10_000, "rows"),
    "Spaces, no header": (write_table, "a.data", 10_000, "rows"),
    **{
        f"CSV, {s}": (write_table, f"a.csv.{s}", 10_000, "rows") for s in ("gz", "bz2", "xz", "zip")
    },
    "ARFF": (write_table, "a.arff", 10_000, "rows"),
    "LIBSVM": (write_table, "a.libsvm", 10_000, "rows"),
    "Parquet": (write_table, "a.parquet", 10_000, "rows"),
    ".npz": (write_arrays, "a.npz", 10_000, "samples"),
    ".npy": (write_arrays, "a.npy", 10_000, "samples"),
    "MATLAB 5": (write_arrays, "v5.mat", 10_000, "samples"),
    "MATLAB 7.3": (write_arrays, "v73.mat", 10_000, "samples"),
    "HDF5": (write_arrays, "a.h5", 10_000, "samples"),
    "Spike table": (write_spikes, "a.csv", 1000, "trials"),
    "NEST 3, two threads": (write_spikes, "cells-9-0.dat", 1000, "trials"),
    "NWB": (write_spikes, "a.nwb", 1000, "trials"),
    "Heidelberg": (write_heidelberg, "a.h5", 1000, "trials"),
    "AEDAT 2": (write_events, "v2.aedat", 10**6, "events"),
    "AEDAT 3.1": (write_events, "v3.aedat", 10**6, "events"),
    "AEDAT 4": (write_events, "a.aedat4", 10**6, "events"),
    "Prophesee DAT": (write_events, "a.dat", 10**6, "events"),
    "Prophesee EVT 2": (write_events, "evt2.raw", 10**6, "events"),
    "Prophesee EVT 3": (write_events, "evt3.raw", 10**6, "events"),
}
OVERSIZED = {
    "gzip of 10 GB of text": "a.csv.gz",
    "bzip2 of 10 GB of text": "a.csv.bz2",
    "xz of 10 GB of text": "a.csv.xz",
    "zip of 1.01 GB of text": "a.csv.zip",
    "LIBSVM with the index 2,000,000,000": "a.libsvm",
    "Parquet of 20 million rows": "a.parquet",
    "HDF5 that declares 800 GB": "a.h5",
}


def measure_load(load: Callable[[], Any]) -> tuple[float, float]:
    """Return the CPU seconds and the increase of the peak resident memory in MB."""
    logging.getLogger("snnexp").setLevel(logging.ERROR)
    memory, start = psutil.Process().memory_info().rss, process_time()
    load()
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return process_time() - start, max(peak - memory, 0) / 1e6


def load_rejected(load: Callable[[], Any]) -> None:
    """Call `load`, which must reject its file for exceeding a limit."""
    try:
        load()
    except InputError as error:
        if "limit" in str(error):
            return
        raise
    raise RuntimeError("The oversized file was accepted.")


def run_in_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new process, whose peak memory is independent of earlier calls."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def measure_file(write: Writer, name: str, count: int) -> tuple[float, float]:
    with TemporaryDirectory() as directory:
        load = run_in_process(write, Path(directory, name), count)
        is_oversized = write is write_oversized
        return run_in_process(measure_load, partial(load_rejected, load) if is_oversized else load)


def main() -> None:
    import arff  # noqa: F401  (so that no measurement includes an import)
    import duckdb  # noqa: F401
    import faery  # noqa: F401

    rows, limit_rows = [], []
    for title, (write, name, count, unit) in READERS.items():
        results = [measure_file(write, name, round(count * scale)) for scale in SCALES]
        cells = (f"{seconds:.2f} s, {memory:,.0f} MB" for seconds, memory in results)
        growth = np.divide(results[2], results[1])
        row = {"Reader": title, "Usual size": f"{count:,} {unit}"}
        row |= dict(zip(("A hundredth", "Usual", "Ten times"), cells, strict=True))
        rows.append(row | {"Growth: time, memory": f"{growth[0]:.1f}, {growth[1]:.1f}"})
        print(*rows[-1].values(), sep="; ", flush=True)
    for title, name in OVERSIZED.items():
        seconds, memory = measure_file(write_oversized, name, 0)
        limit_rows.append({"File": title, "Rejected after": f"{seconds:.2f} s, {memory:,.0f} MB"})
    publish("readers", METHOD, markdown(rows), LIMITS, markdown(limit_rows))


if __name__ == "__main__":
    main()
