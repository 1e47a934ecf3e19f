"""The formats that Faery decodes: AEDAT 4, and Prophesee's DAT and RAW."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from snnexp.datasets.events.stream import SENSOR_ADVICE, EventStream, Size
from snnexp.errors import import_extra

MAX_EVENTS = 50_000_000

_HEADER = re.compile(rb"(?:(?!% end\n)% [^\0-\x08\n]*\n)*(?:% end\n)?")
_MAX_HEADER_BYTES = _SEARCH_WORDS = 2**16
_TIME_LOW_TYPE, _TIME_HIGH_TYPE = 6, 8


def read_aedat4(path: Path) -> EventStream:
    """Read the first event stream."""
    faery = import_extra("faery", "events")
    with faery.aedat.Decoder(path=path) as container:
        if not any(track.data_type == "events" for track in container.tracks()):
            raise ValueError("it holds no events")
    decoder = faery.events_stream_from_file(path, file_type="aedat")
    return _build_stream(decoder, "on", decoder.dimensions())


def read_prophesee(path: Path, size: Size | None) -> EventStream:
    """Read DAT, or RAW in EVT 2.0 or 3.0. `size` is used if the header states none."""
    with path.open("rb") as file:
        header = _HEADER.findall(file.read(_MAX_HEADER_BYTES))[0]
    if not size and not re.search(rb"(?i)% width |% geometry |width=", header):
        raise ValueError(f"its header has no sensor size; {SENSOR_ADVICE}")
    if match := re.search(rb"(?i)% (?:evt |format EVT)(\d)\.?(\d?)", header):
        return _read_raw(path, len(header), f"{int(match[1])}.{int(match[2] or 0)}", size)
    if path.suffix.lower() == ".raw":
        raise ValueError("its header names no encoding, such as '% evt 3.0'")
    if (path.stat().st_size - len(header) - 2) % 8:  # after the event type and the event size
        raise ValueError("it is truncated, or its header is damaged")
    # Not `events_stream_from_file`, which rejects the event type "2d" of the published data sets.
    with import_extra("faery", "events").dat.Decoder(path, size, "dat2") as decoder:
        if decoder.event_type == "trigger":
            raise ValueError("it holds triggers, not pixel events")
        return _build_stream(decoder, "payload", decoder.dimensions)


def _read_raw(path: Path, offset: int, version: str, size: Size | None) -> EventStream:
    if version not in ("2.0", "3.0"):
        raise ValueError(f"it is Prophesee EVT {version}, an unsupported format")
    word = np.dtype("<u4" if version == "2.0" else "<u2")
    if (path.stat().st_size - offset) % word.itemsize:
        raise ValueError("it is truncated, or its header is damaged")
    with import_extra("faery", "events").evt.Decoder(path, size, f"evt{version[0]}") as decoder:
        packets = (packet["events"] for packet in decoder if "events" in packet)
        stream = _build_stream(packets, "on", decoder.dimensions)
    words = np.fromfile(path, word, _SEARCH_WORDS, offset=offset)
    if version == "3.0" and _lacks_time_high(words):
        raise ValueError("its clock wraps without the TIME_HIGH words that EVT 3.0 requires")
    skipped = _count_untimed_events(words)
    times, x, y, on = (values[skipped:] for values in stream[:4])
    return EventStream(times, x, y, on, stream.size)


def _lacks_time_high(words: np.ndarray) -> bool:
    """Return whether TIME_LOW wraps on its own, as Expelliarmus writes it. Faery's clock stops."""
    clock = words[np.isin(words >> 12, [_TIME_LOW_TYPE, _TIME_HIGH_TYPE])].astype(int)
    is_low = clock >> 12 == _TIME_LOW_TYPE
    return bool((np.diff(clock)[is_low[1:] & is_low[:-1]] < -2048).any())


def _count_untimed_events(words: np.ndarray) -> int:
    """Count the events before the first TIME_HIGH word, which Faery dates to the time 0."""
    kinds = words >> (8 * words.itemsize - 4)
    count = int(np.argmax(kinds == _TIME_HIGH_TYPE))
    kinds, words = kinds[:count], words[:count]
    if words.itemsize == 4:
        return int(np.count_nonzero(kinds <= 1))
    masks = np.select([kinds == 4, kinds == 5], [words & 0xFFF, words & 0xFF])  # VECT_12, VECT_8
    return int(np.count_nonzero(kinds == 2) + np.bitwise_count(masks).sum())


def _build_stream(packets: Iterable[np.ndarray], polarity: str, size: Size) -> EventStream:
    parts, count = [], 0
    for packet in packets:  # compressed, so the file's size does not bound their number
        parts.append(packet)
        if (count := count + len(packet)) > MAX_EVENTS:
            raise ValueError(f"it holds more than the limit of {MAX_EVENTS:,} events")
    if not count:
        raise ValueError("it holds no events")
    events = np.concatenate(parts)
    times = events["t"].astype(np.int64)
    return EventStream(times, events["x"], events["y"], events[polarity] > 0, size)
