"""Files that NEST and PyNWB write, and the Heidelberg layout as Tonic reads it."""

import gzip
import hashlib
import json
import zipfile
from datetime import UTC, datetime
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io

from snnexp.datasets import Shd, SpikeTrains
from snnexp.datasets.builtin import heidelberg
from snnexp.datasets.spike_trains import binning
from snnexp.errors import InputError
from snnexp.networks import LiquidClassifier, NirClassifier

LABELS = np.arange(20) % 2
# Both classes have the same counts in five bins of 4 ms, and differ in the order within each.
RASTERS = np.zeros((20, 20, 3), np.uint8)
for trial, label in enumerate(LABELS):
    RASTERS[trial, ::4, label] = RASTERS[trial, 3::4, 1 - label] = RASTERS[trial, trial, 2] = 1
TRIALS, STEPS, UNITS = np.nonzero(RASTERS)
RASTER_SETTINGS = {"step": 1.0, "duration": 20}


def assert_loads(dataset, expected=RASTERS):
    data = dataset.load()
    assert data.X_test.tolist() == expected[data.test_indices].tolist()
    assert data.y_test.tolist() == LABELS[data.test_indices].tolist()
    assert dataset.load_for_prediction(data.schema).X.tolist() == expected.tolist()
    return data


def write_heidelberg(path, trials=range(20), dtype=np.float32, offset=0.0):
    with h5py.File(path, "w") as file:
        times = file.create_dataset("spikes/times", len(trials), h5py.vlen_dtype(dtype))
        units = file.create_dataset("spikes/units", len(trials), h5py.vlen_dtype(np.uint16))
        for row, trial in enumerate(trials):
            times[row] = ((STEPS[trial == TRIALS] + offset) / 1000).astype(dtype)
            units[row] = UNITS[trial == TRIALS]
        file["labels"], file["extra/speaker"] = LABELS[trials].astype("u2"), np.array(trials) // 4
    return path


@pytest.fixture
def trials_path(tmp_path):
    rows = "".join(f"{20 * k + 10},{20 * k + 30},{label}\n" for k, label in enumerate(LABELS))
    (tmp_path / "trials.csv").write_text(f"start,stop,label\n{rows}")
    return str(tmp_path / "trials.csv")


def record_with_nest(directory, thread_count, **options):
    """Let parrot neurons repeat the rasters, from 10 ms on."""
    import nest

    nest.ResetKernel()
    nest.set(local_num_threads=thread_count, data_path=str(directory), resolution=0.5)
    cells = nest.Create("parrot_neuron", 3)
    for unit, cell in enumerate(cells):
        times = (20.0 * TRIALS + STEPS + 9)[unit == UNITS]
        nest.Connect(nest.Create("spike_generator", params={"spike_times": times}), cell)
    settings = {"record_to": "ascii", "label": "my-cells"} | options
    nest.Connect(cells, nest.Create("spike_recorder", params=settings))
    nest.Simulate(420)
    nest.ResetKernel()
    return sorted(directory.glob("*.dat"))


@pytest.mark.needs_nest
@pytest.mark.parametrize(("thread_count", "time_in_steps"), [(1, True), (2, False), (4, False)])
def test_nest3_files_of_all_threads_are_one_recording(
    tmp_path, trials_path, thread_count, time_in_steps
):
    files = record_with_nest(tmp_path, thread_count, time_in_steps=time_in_steps)
    assert len(files) == thread_count
    build_dataset = partial(SpikeTrains, trials_path=trials_path, **RASTER_SETTINGS)
    for path in files[-1], tmp_path:
        assert_loads(build_dataset(path=str(path), resolution=0.5 if time_in_steps else None))
    if time_in_steps:
        message = r"Set dataset\.resolution"
    elif thread_count == 2:
        files[1].write_text(files[0].read_text())
        message = "share senders"
    else:
        files[1].unlink()
        message = "thread '1' is missing"
    with pytest.raises(InputError, match=message):
        build_dataset(path=str(files[0])).load()


def test_thread_files_in_class_directories_are_one_trial(tmp_path):
    for trial, unit in np.ndindex(20, 3):
        path = tmp_path / str(LABELS[trial]) / f"trial{trial}-9-{unit}.dat"
        path.parent.mkdir(exist_ok=True)
        rows = "".join(f"{unit + 1}\t{t}.000\n" for t in np.flatnonzero(RASTERS[trial, :, unit]))
        path.write_text(f"# NEST version: 3.10.0\nsender\ttime_ms\n{rows}")
    data = SpikeTrains(path=str(tmp_path), **RASTER_SETTINGS).load()
    assert sorted([*data.X_train.tolist(), *data.X_test.tolist()]) == sorted(RASTERS.tolist())


@pytest.mark.parametrize("name", ["spikes.dat", "spikes.csv.gz"])
def test_spike_table_without_header_is_read_by_position(tmp_path, name):
    frame = pd.DataFrame(np.c_[STEPS, UNITS, TRIALS, LABELS[TRIALS]])
    frame.to_csv(tmp_path / name, sep=" ", header=False, index=False)
    columns = {"time": 0, "neuron": 1, "trial": 2, "label": -1}
    assert_loads(SpikeTrains(path=str(tmp_path / name), header=False, **columns, **RASTER_SETTINGS))


def test_nwb_units_are_divided_by_interval_tables(tmp_path, trials_path):
    import pynwb

    content = pynwb.NWBFile("session", "id", datetime(2020, 1, 1, tzinfo=UTC))
    for unit in 2, 0, 1:
        times = (20.0 * TRIALS + STEPS + 10)[unit == UNITS] / 1000
        content.add_unit(id=unit + 8, spike_times=times)
    for name in "choice", "response":
        content.add_trial_column(name, name)
    for k, label in enumerate(LABELS):
        interval = (20 * k + 10) / 1000, (20 * k + 30) / 1000
        content.add_trial(*interval, tags=["a"], choice=str(label), response=[1.0, np.nan][label])
    with pynwb.NWBHDF5IO(path := tmp_path / "session.nwb", "w") as file:
        file.write(content)
    with h5py.File(path, "a") as file:
        file["acquisition/raw"] = h5py.ExternalLink("absent.nwb", "/")
    build_dataset = partial(SpikeTrains, path=str(path), step=1.0)
    assert assert_loads(build_dataset(label="choice")).schema["neurons"] == ["8", "9", "10"]
    assert_loads(build_dataset(trials_path=trials_path))
    for settings, message in (
        ({}, "no 'label' for dataset.label, only .*'choice'"),
        ({"label": "response"}, "Trial 1 .* has no 'response'"),
        ({"epoch": "trial"}, "Did you mean 'trials'"),
        ({"reader": "NWBIO"}, "is stored in another file"),
    ):
        with pytest.raises(InputError, match=message):
            build_dataset(**settings).load()


def test_heidelberg_rasters_equal_tonic_events(tmp_path, monkeypatch):
    import tonic

    monkeypatch.setattr(tonic.datasets.SHD, "download", lambda _: None)
    path = write_heidelberg(tmp_path / "shd_train.h5", dtype=np.float16, offset=0.5)
    with h5py.File(path, "a") as file:
        file["extra/keys"] = [b"zero", b"one"]
    (directory := tmp_path / "SHD").mkdir()
    path = path.rename(directory / path.name)
    expected = np.zeros_like(RASTERS)
    for row, (events, _) in enumerate(tonic.datasets.SHD(str(tmp_path))):
        expected[row, events["t"] // 1000, events["x"]] = 1
    data = assert_loads(
        SpikeTrains(path=str(path), group_by="speaker", **RASTER_SETTINGS), expected
    )
    assert len(set(data.test_indices // 4)) == 1


def test_rasters_keep_counts_or_pack_steps(tmp_path, capsys):
    path = str(write_heidelberg(tmp_path / "words.h5"))
    counts = RASTERS.reshape(20, 4, 5, 3).sum(axis=2)
    assert_loads(SpikeTrains(path=path, step=5.0, keep_counts=True), counts)
    assert "merged" not in capsys.readouterr().err
    assert_loads(SpikeTrains(path=path, step=5.0), counts.clip(max=1))
    assert "40 of 220 spikes are merged" in capsys.readouterr().err
    packed = SpikeTrains(path=path, step=1.0, packed=True)
    schema = assert_loads(packed, np.packbits(RASTERS, axis=1)).schema
    with pytest.raises(InputError, match=r"A saved model keeps dataset\.step=1"):
        SpikeTrains(path=path, step=2.0).load(schema)
    with pytest.raises(InputError, match="requires neuron ids from 0 to 1; got '2'"):
        SpikeTrains(path=path, channels=2).load()


def test_shd_is_downloaded_once_with_checksums_and_keeps_its_split(tmp_path, monkeypatch):
    requests, checksums = [], {}
    for part, trials in ("train", range(14)), ("test", range(14, 20)):
        path = write_heidelberg(tmp_path / f"shd_{part}.h5", trials)
        with zipfile.ZipFile(f"{path}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, path.name)
        checksums[part] = hashlib.md5(path.with_suffix(".h5.zip").read_bytes()).hexdigest()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("SNNEXP_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(heidelberg, "URL", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(InputError, match="fails its checksum"):
            Shd().load()
        monkeypatch.setattr(Shd, "checksums", checksums)
        splits = [Shd(path=path, **RASTER_SETTINGS).load() for path in (None, None, str(tmp_path))]
        server.shutdown()
    assert requests == ["/shd_train.h5.zip", "/shd_train.h5.zip", "/shd_test.h5.zip"]
    for data in splits:
        assert data.X_test.shape == (6, 20, 700)
        assert data.X_test[..., :3].tolist() == RASTERS[14 + data.test_indices].tolist()


def test_invalid_spike_file_error_names_format_or_cause(tmp_path):
    with h5py.File(tmp_path / "arrays.h5", "w") as file:
        file["X"] = RASTERS
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["spikes/times"] = h5py.ExternalLink(
            write_heidelberg(tmp_path / "a.h5"), "spikes/times"
        )
    with h5py.File(tmp_path / "large.h5", "w") as file:
        file.create_dataset("spikes/times", 10**9, h5py.vlen_dtype("f4"), chunks=True)
    scipy.io.savemat(tmp_path / "arrays.mat", {"X": RASTERS})
    (tmp_path / "raw.dat").write_bytes(bytes(range(256)))
    (tmp_path / "v.dat.gz").write_bytes(gzip.compress(b"# NEST version\nsender time_ms V_m\n"))
    for name, message in {
        "arrays.h5": "an HDF5 file without a known layout of spikes: an unsupported format",
        "arrays.mat": "a MATLAB file without a known layout of spikes",
        "raw.dat": "a binary file of unknown format",
        "v.dat.gz": "'V_m', which are not spikes",
        "link.h5": "is stored in another file",
        "large.h5": "1,000,000,000 samples, but the limit",
    }.items():
        with pytest.raises(InputError, match=message):
            SpikeTrains(path=str(tmp_path / name)).load()


@pytest.mark.parametrize("packed", [False, True])
def test_liquid_replays_recorded_times_and_saved_model_keeps_them(cli, monkeypatch, packed):
    monkeypatch.setattr(binning, "MAX_UNPACKED_BYTES", 0 if packed else 10**9)
    path = write_heidelberg("mots parlés (1).h5")
    options = "backend=numba", "report=false", "workers=1"
    run = cli(
        *options, "network=lsm", "network.grid=[3,3,3]", "dataset=spikes", f"dataset.path={path}"
    )
    model = LiquidClassifier.load(run / "model.npz")
    assert (model.duration, model.packed_frames) == (20, 20 if packed else None)
    sample = np.packbits(RASTERS[:1], axis=1) if packed else RASTERS[:1]
    [stimulus] = model.stimuli(sample.reshape(1, -1))
    assert [a.tolist() for a in stimulus["input"]] == [
        a[TRIALS == 0].tolist() for a in (UNITS, STEPS)
    ]
    assert json.loads((run / "metrics.json").read_text())["accuracy"] == 1
    again = cli(
        *options, "task=predict", "dataset=spikes", f"model={run}/model.npz", f"dataset.path={path}"
    )
    assert pd.read_csv(again / "predictions.csv")["prediction"].tolist() == LABELS.tolist()


def test_explicit_bins_give_counts_to_the_liquid(cli):
    options = "backend=numba", "report=false", "workers=1", "network=lsm", "network.grid=[3,3,3]"
    path = write_heidelberg("words.h5")
    run = cli(*options, "dataset=spikes", f"dataset.path={path}", "dataset.bins=5")
    model = LiquidClassifier.load(run / "model.npz")
    assert (model.sample_shape_, model.duration) == ((3, 5), 300)


def test_nir_graph_gets_rasters(cli):
    import nir

    ones = np.ones(2)
    cells = nir.IF(r=1e4 * ones, v_threshold=0.5 * ones, v_reset=0 * ones)
    nir.write("graph.nir", nir.NIRGraph.from_list(nir.Linear(np.eye(2, 3)), cells))
    options = "backend=numba", "report=false", "workers=1", "network=nir", "network.path=graph.nir"
    run = cli(*options, "dataset=spikes", f"dataset.path={write_heidelberg('words.h5')}")
    model = NirClassifier.load(run / "model.npz")
    assert model.sample_shape_ == (20, 3)
    assert model.simulate_output(RASTERS[:2]).tolist() == RASTERS[:2, :, :2].tolist()
