"""Event files are packed here from their formats' descriptions, or written by Faery."""

import json
import struct

import faery
import numpy as np
import pytest

from snnexp.datasets import Events
from snnexp.datasets.events import faery_files, files
from snnexp.datasets.events.files import read_events
from snnexp.errors import InputError

EVENTS = [(0, 0, 0, 1), (999, 1, 0, 1), (1000, 33, 5, 0), (70_500, 4, 33, 1)]  # µs, x, y, on
DVS128, DAVIS = "ch.unizh.ini.jaer.chip.retina.DVS128", "eu.seebetter.ini.chips.davis.DAVIS240C"


def encode_nmnist(events):
    return b"".join(bytes([x, y]) + (on << 23 | t).to_bytes(3) for t, x, y, on in events)


def encode_aedat2(chip, pairs, start=135_000_000):
    header = f"#!AER-DAT2.0\r\n# AEChip: {chip}\r\n".encode()
    return header + b"".join(struct.pack(">II", a, (start + t) % 2**32) for t, a in pairs)


def encode_dvs128(events, **options):
    pairs = [(t, (127 - y) << 8 | (127 - x) << 1 | 1 - on) for t, x, y, on in events]
    return encode_aedat2(DVS128, [*pairs, (events[-1][0], 1 << 15)], **options)  # and a trigger


def encode_davis(events):
    pairs = [(t, (179 - y) << 22 | (239 - x) << 12 | on << 11) for t, x, y, on in events]
    return encode_aedat2(DAVIS, [*pairs, (events[-1][0], 1 << 31 | 77)])  # and a frame's pixel


def write_aedat4(path, events):
    array = np.array([(t + 10**15, *rest) for t, *rest in events], faery.EVENTS_DTYPE)
    faery.events_stream_from_array(array, (64, 48)).to_file(path, zero_t0=False)
    return path


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def read_event_tuples(path):
    *columns, size = read_events(path, path.name)
    return [tuple(row) for row in np.column_stack(columns).tolist()], size


@pytest.mark.parametrize(
    ("name", "content", "size"),
    [
        ("a.bin", encode_nmnist(EVENTS), (34, 34)),
        ("a.aedat", encode_dvs128(EVENTS), (128, 128)),
        ("clock wraps.aedat", encode_dvs128(EVENTS, start=2**32 - 1000), (128, 128)),
        ("a.AEDAT", encode_davis(EVENTS), (240, 180)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formats_decode_to_same_events(name, content, size, tmp_path):
    assert read_event_tuples(write_file(tmp_path / name, content)) == (EVENTS, size)


def test_aedat4_is_detected_by_signature(tmp_path):
    path = write_aedat4(tmp_path / "a.aedat4", EVENTS)
    assert read_event_tuples(path) == (EVENTS, (64, 48))
    assert read_event_tuples(path.rename(tmp_path / "a.aedat")) == (EVENTS, (64, 48))


def test_event_starting_with_hash_byte_is_not_header(tmp_path):
    events = [(0, 5, 39, 1), (10, 6, 7, 0)]
    assert b"\r\n#\x0e" in encode_davis(events)
    assert read_event_tuples(write_file(tmp_path / "a.aedat", encode_davis(events)))[0] == events


def test_crop_pool_and_step_determine_bins(tmp_path, capsys):
    path = str(write_file(tmp_path / "a.bin", encode_nmnist(EVENTS)))
    counts = Events(path=path, pool=2).recording()
    assert counts.shape == (71, 17, 17, 2)
    assert np.argwhere(counts).tolist() == [[0, 0, 0, 1], [1, 2, 16, 0], [70, 16, 2, 1]]
    assert counts[0, 0, 0, 1] == 2
    assert "25.0% share a spike" in capsys.readouterr().err
    counts = Events(path=path, crop=[1, 0, 33, 10], pool=4, start=0.5, step=0.25).recording()
    assert counts.shape[1:] == (3, 9, 2)
    assert np.argwhere(counts).tolist() == [[1, 0, 0, 1], [2, 1, 8, 0]]


@pytest.mark.parametrize("last", [70_000, 70_499, 70_999])
def test_recording_ends_with_last_event(last, tmp_path):
    path = write_file(tmp_path / "a.bin", encode_nmnist([(last, 0, 0, 1)]))
    counts = Events(path=str(path)).recording()
    assert (len(counts), counts.sum()) == (71, 1)


def test_nmnist_directory_layout_is_loaded(tmp_path):
    for side, digit in np.ndindex(2, 2):
        events = [(1000 * side, 2 * digit, 0, 1)]
        write_file(
            tmp_path / ("Train", "Test")[side] / str(digit) / "00001.bin", encode_nmnist(events)
        )
    data = Events(path=str(tmp_path)).load()
    assert data.X_test.shape == (2, 300, 17, 17, 2)
    assert np.argwhere(data.X_test)[:, 1:].tolist() == [[1, 0, int(y), 1] for y in data.y_test]
    with pytest.raises(InputError, match=r"trained with dataset\.step=1\.0"):
        Events(path=str(tmp_path), step=2.0).load(data.schema)
    write_file(tmp_path / "Train" / "1" / "b.aedat", encode_dvs128(EVENTS))
    with pytest.raises(InputError, match=r"Train/1/b.aedat has \(128, 128\) pixels"):
        Events(path=str(tmp_path)).load()


INVALID_INPUTS = {
    "no events": ("a.bin", b"", {}),
    "holds no events": ("a.aedat", encode_aedat2(DVS128, []), {}),
    "five bytes": ("a.bin", encode_nmnist(EVENTS)[:-1], {}),
    "dataset.sensor": ("a.bin", encode_nmnist([(0, 200, 3, 1)]), {}),
    "is truncated": ("a.aedat", encode_dvs128(EVENTS)[:-3], {}),
    "AEDAT 3.0, an unsupported": ("a.aedat", b"#!AER-DAT3.0\r\n", {}),
    "Cochlea' is not DVS128": ("a.aedat", encode_aedat2("Cochlea", [(0, 1)]), {}),
    "jumps back": ("a.aedat", encode_aedat2(DVS128, [(10**6, 1), (0, 1)]), {}),
    "a.aedat4 cannot be read": ("a.aedat4", b"#!AER-DAT4.0\r\n\4\0\0\0junk", {}),
    "must lie within": ("a.bin", encode_nmnist(EVENTS), {"crop": [30, 0, 5, 5]}),
    "No event lies": ("a.bin", encode_nmnist(EVENTS), {"start": 100.0}),
    "limit is 5,000,000": ("a.bin", encode_nmnist([(8_000_000, 0, 0, 1)]), {"step": 0.001}),
}


@pytest.mark.parametrize("message", INVALID_INPUTS)
def test_invalid_input_error_names_cause(message, tmp_path):
    name, content, settings = INVALID_INPUTS[message]
    with pytest.raises(InputError, match=message):
        Events(path=str(write_file(tmp_path / name, content)), **settings).recording()


def test_truncated_aedat4_file_is_rejected(tmp_path):
    content = write_aedat4(
        tmp_path / "a.aedat4", [(t, t % 64, t % 48, 1) for t in range(5000)]
    ).read_bytes()
    for length in (20, 100, len(content) // 2):
        with pytest.raises(InputError, match="cannot be read as events"):
            read_event_tuples(write_file(tmp_path / "cut.aedat4", content[:length]))


@pytest.mark.parametrize(("module", "limit"), [(files, "MAX_BYTES"), (faery_files, "MAX_EVENTS")])
def test_size_limits_are_enforced(module, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(InputError, match="limit"):
        read_event_tuples(write_aedat4(tmp_path / "a.aedat4", EVENTS))


def test_cli_forecasts_recording(cli, tmp_path):
    events = [(t * 2000, t // 25 % 8 * 4, t % 8, 1) for t in range(1001)]
    path = write_file(tmp_path / "a.aedat", encode_dvs128(events))
    command = "network=lsm_forecast", "backend=numba", "dataset=events", f"dataset.path={path}"
    command += "dataset.crop=[0,0,32,8]", "dataset.pool=4"
    tested, validated = cli(*command), cli(*command, "dataset.validate=true", "report=false")
    assert json.loads((tested / "metrics.json").read_text())["relative_error"] < 0.5
    assert "same as the last window" in (tested / "report.html").read_text()
    starts = [np.load(run / "arrays.npz")["starts"] for run in (validated, tested)]
    assert starts[0].max() < starts[1].min()
