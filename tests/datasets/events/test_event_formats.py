"""Files packed from the formats' descriptions, written by Expelliarmus, or read by Tonic too."""

import struct

import numpy as np
import pytest
from expelliarmus import Wizard

from snnexp.datasets import Events
from snnexp.datasets.events.files import read_events
from snnexp.errors import InputError

EVENTS = [(0, 0, 0, 1), (999, 1, 0, 1), (1000, 33, 5, 0), (70_500, 4, 33, 1)]  # µs, x, y, on
V2E_HEADER = b"#!AER-DAT2.0\r\n# Raw AE data by AEDat2Output in v2e (see its manual)\r\n"
AEDAT3_HEADER = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"
DAT_HEADER = b"% Data file containing Event2D events.\n% Version 2\n"
DAT_SIZE = b"% Height 240\n% Width 304\n"


def encode_davis(events, width, height, flags=0):
    addresses = (
        (height - 1 - y) << 22 | (width - 1 - x) << 12 | on << 11 for _, x, y, on in events
    )
    pairs = zip(addresses, events, strict=True)
    return b"".join(struct.pack(">II", address | flags, event[0]) for address, event in pairs)


def encode_packet(events, kind=1, source=1, overflow=0, valid=1, spare=0):
    body = b"".join(
        struct.pack("<II", x << 17 | y << 2 | on << 1 | valid, t) for t, x, y, on in events
    )
    counts = len(events) + spare, len(events), len(events) * valid
    return (
        struct.pack("<hhiiiiii", kind, source, 8, 4, overflow, *counts) + body + b"\1" * 8 * spare
    )


def encode_dat(events, kind=0):
    words = (struct.pack("<II", t + 50, on << 28 | y << 14 | x) for t, x, y, on in events)
    return bytes([kind, 8]) + b"".join(words)


def read_event_tuples(path, content=None, sensor=None):
    if content is not None:
        path.write_bytes(content)
    *columns, size = read_events(path, path.name, sensor)
    return [tuple(row) for row in np.column_stack(columns).tolist()], size


@pytest.mark.parametrize("header", [V2E_HEADER, b"#!AER-DAT2.0\n"], ids=["v2e", "bare"])
@pytest.mark.parametrize("size", [(240, 180), (346, 260), (640, 480)])
def test_aedat2_without_chip_has_davis_addresses(tmp_path, header, size):
    content = header + encode_davis(EVENTS, *size)
    assert read_event_tuples(tmp_path / "a.aedat", content) == (EVENTS, size)


def test_aedat2_without_chip_takes_sensor_setting(tmp_path):
    content = V2E_HEADER + encode_davis(EVENTS, 64, 48, flags=1 << 10)  # marked as noise
    assert read_event_tuples(tmp_path / "a.aedat", content, (64, 48)) == (EVENTS, (64, 48))
    with pytest.raises(InputError, match=r"pixels reach \(63, 47\)"):
        read_event_tuples(tmp_path / "a.aedat", sensor=(40, 40))


def test_aedat3_keeps_valid_polarity_events_across_overflow(tmp_path):
    early = [(t + 2**31 - 1000, *rest) for t, *rest in EVENTS[:2]]
    late = [(t - 1000, *rest) for t, *rest in EVENTS[2:]]
    packets = [
        encode_packet(EVENTS, kind=0),
        encode_packet(early, spare=2),
        encode_packet(early, valid=0),
        encode_packet(early, source=2),
        encode_packet(late, overflow=1),
    ]
    content = AEDAT3_HEADER + b"".join(packets)
    assert read_event_tuples(tmp_path / "a.aedat", content) == (EVENTS, (128, 128))


def test_aedat3_addresses_agree_with_tonic(tmp_path):
    from tonic.io import get_aer_events_from_file

    path = tmp_path / "a.aedat"
    events, _ = read_event_tuples(path, AEDAT3_HEADER + encode_packet(EVENTS))
    rows = get_aer_events_from_file(str(path), 3.1, len(AEDAT3_HEADER)).tolist()
    assert events == [
        (t, data >> 17 & 0x1FFF, data >> 2 & 0x1FFF, data >> 1 & 1) for data, t in rows
    ]


@pytest.mark.parametrize("kind", [0x00, 0x0C])
def test_prophesee_dat_is_decoded(tmp_path, kind):
    path, body = tmp_path / "a_td.dat", encode_dat(EVENTS, kind)
    assert read_event_tuples(path, DAT_HEADER + DAT_SIZE + body) == (EVENTS, (304, 240))
    assert read_event_tuples(path, DAT_HEADER + body, (120, 100)) == (EVENTS, (120, 100))


def test_evt2_words_are_decoded(tmp_path):
    words = [1 << 28 | 9 << 11 | 9]  # before the first time, so it is dropped
    for t, x, y, on in EVENTS:
        words += [8 << 28 | (t + 10**6) >> 6, on << 28 | (t + 10**6) % 64 << 22 | x << 11 | y]
    content = b"% evt 2.0\n% geometry 640x480\n" + np.array([*words, 10 << 28], "<u4").tobytes()
    assert read_event_tuples(tmp_path / "a.raw", content) == (EVENTS, (640, 480))


def test_evt3_vectors_and_clock_overflow_are_decoded(tmp_path):
    untimed = [0x0001, 0x2001, 0x3000, 0x4003]
    early = [0x8FF0, 0x8FFF, 0x6FFF, 0x0007, 0x2805]  # time high and low, y, and one on event
    late = [0x8000, 0x6001, 0x3010, 0x4801, 0x5002]  # a base x of 16, then masks of 12 and 8 bits
    header = b"% evt 3.0\n% format EVT3;height=720;width=1280\n% end\n"
    content = header + np.array(untimed + early + late, "<u2").tobytes()
    expected = [(0, 5, 7, 1), (2, 16, 7, 0), (2, 27, 7, 0), (2, 29, 7, 0)]
    assert read_event_tuples(tmp_path / "a.raw", content) == (expected, (1280, 720))


@pytest.mark.parametrize("encoding", ["dat", "evt2", "evt3"])
def test_files_from_expelliarmus_are_decoded(tmp_path, encoding):
    rng = np.random.default_rng(0)
    columns = np.arange(500) * 37, *(rng.integers(limit, size=500) for limit in (640, 480, 2))
    events = [tuple(row) for row in np.column_stack(columns).tolist()]
    dtype = np.dtype([("t", "<i8"), ("x", "<i2"), ("y", "<i2"), ("p", "u1")], align=True)
    path = tmp_path / ("a.dat" if encoding == "dat" else "a.raw")
    Wizard(encoding).save(path, np.array(events, dtype))
    if encoding == "evt3":  # this writer is correct only within the first 4,096 µs
        with pytest.raises(InputError, match="without the TIME_HIGH words"):
            read_event_tuples(path, sensor=(640, 480))
        Wizard(encoding).save(path, np.array(events := events[:100], dtype))
    assert read_event_tuples(path, sensor=(640, 480))[0] == events


INVALID_FILES = {
    "not those of DVS128 or DAVIS": ("a.aedat", V2E_HEADER + struct.pack(">II", 2**20 + 1, 0)),
    "AEDAT 1.0, an unsupported": ("a.dat", b"#!AER-DAT1.0\r\n"),
    "events: it is truncated": ("a.aedat", AEDAT3_HEADER + encode_packet(EVENTS)[:-8]),
    "at byte 61 is damaged": ("a.aedat", AEDAT3_HEADER + bytes(28)),
    "compressed AEDAT 3.1": ("a.aedat", AEDAT3_HEADER.replace(b"RAW", b"SerializedTS")),
    "no known sensor": (
        "a.aedat",
        AEDAT3_HEADER.replace(b"DVS128", b"File") + encode_packet(EVENTS),
    ),
    "no sensor size; set dataset.sensor": ("a.dat", DAT_HEADER + encode_dat(EVENTS)),
    "truncated, or its header": ("a.dat", DAT_HEADER + DAT_SIZE + encode_dat(EVENTS)[:-1]),
    "holds triggers": ("a.dat", DAT_HEADER + DAT_SIZE + encode_dat(EVENTS, 0x0E)),
    "EVT 2.1, an unsupported": ("a.raw", b"% format EVT21;height=9;width=9\n" + bytes(8)),
    "names no encoding": ("a.raw", b"% geometry 640x480\n" + bytes(8)),
    "a.h5 is an HDF5 file: an unsupported format": ("a.h5", b"\x89HDF\r\n\x1a\n"),
    "a.txt is a text file: an unsupported format": ("a.txt", b"0.1 3 4 1\n"),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_event_file_error_names_cause(tmp_path, message):
    name, content = INVALID_FILES[message]
    with pytest.raises(InputError, match=message):
        read_event_tuples(tmp_path / name, content)


def test_dvs_gesture_recordings_are_divided_by_label_files(tmp_path, capsys):
    for user in range(3):
        times = [50, 10**6 + 1000 * user, 10**6 + 1000 * user + 1, 10**6 + 5000, 2 * 10**6 + 3000]
        events = [(t, 127 * (t > 2 * 10**6), 0, 1) for t in times]
        (tmp_path / f"user0{user}_led.aedat").write_bytes(AEDAT3_HEADER + encode_packet(events))
        rows = "class,startTime_usec,endTime_usec\r\n1,1000000,1005000\r\n11,2000000,2900000\r\n"
        (tmp_path / f"user0{user}_led_labels.csv").write_text(rows)
    (tmp_path / "trials_to_test.txt").write_text("user02_led.aedat\r\n\r\n")
    dataset = Events(path=str(tmp_path), group_by=r"user(\d+)", pool=64, keep_counts=True)
    data = dataset.load()
    order = np.argsort(data.y_test)
    assert (len(data.y_train), data.y_test[order].tolist()) == (4, [1, 11])
    assert np.argwhere(data.X_test[order]).tolist() == [[0, 2, 0, 0, 1], [1, 3, 0, 1, 1]]
    assert data.X_test[order].sum(axis=(1, 2, 3, 4)).tolist() == [2, 1]
    assert "Skipped" not in capsys.readouterr().err
    dataset.path = str(tmp_path / "user01_led.aedat")
    assert dataset.load_for_prediction(data.schema).names == [f"user01_led.aedat:{k}" for k in "01"]
    (tmp_path / "user01_led_labels.csv").unlink()
    with pytest.raises(InputError, match=r"has no user01_led_labels\.csv"):
        Events(path=str(tmp_path)).load()
