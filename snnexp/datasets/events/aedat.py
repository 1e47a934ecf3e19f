"""AEDAT 2.0 and 3.1.

The addresses are decoded here. Tonic's DVS128 function fails, and its AEDAT 3.1 reader takes
every packet for polarity events and ignores their validity and the timestamp overflow.
"""

import re
import struct
from pathlib import Path

import numpy as np

from snnexp.datasets.events.stream import SENSOR_ADVICE, EventStream, Size
from snnexp.datasets.notes import logger

MAX_HEADER_BYTES = 10**7
DVS128_SIZE = (128, 128)
DAVIS_SIZES = {b"240": (240, 180), b"346": (346, 260), b"640": (640, 480)}

# Type, source, event size, timestamp offset and overflow, capacity, event count, valid count.
_PACKET_HEADER, _POLARITY_TYPE = struct.Struct("<hhiiiiii"), 1


def read_aedat2(path: Path, size: Size | None) -> EventStream:
    """Read big-endian pairs of address and time. `size` is used if the header names no chip."""
    with path.open("rb") as file:
        # Only lines of text: an event can start with "#" too.
        header = re.findall(rb"^(?:#[^\0-\x08\n]*\n)*", file.read(MAX_HEADER_BYTES))[0]
    if (path.stat().st_size - len(header)) % 8:
        raise ValueError("it is truncated, or its header is damaged")
    address, timestamps = np.fromfile(path, ">u4", offset=len(header)).reshape(-1, 2).T
    address = address.astype(np.uint32)
    chip, is_v2e = b"".join(re.findall(rb"AEChip: *(\S+)", header)[:1]), b" v2e " in header
    chip_size = _find_chip_size(chip)
    if chip_size == DVS128_SIZE or not (chip or is_v2e or (address >= 2**16).any()):
        size, is_event = DVS128_SIZE, address < 2**15  # no trigger signals
        x, y, on = address >> 1 & 0x7F, address >> 8 & 0x7F, address & 1 == 0
    elif chip_size or not chip:
        # No frames, motion data or triggers. v2e may mark its noise events as triggers.
        is_event = address & (0x80000000 if is_v2e else 0x80000400) == 0
        x, y, on = address >> 12 & 0x3FF, address >> 22 & 0x1FF, address >> 11 & 1 == 1
        if not chip and (address[is_event] & 0x3FF).any():
            raise ValueError("it names no chip, and its addresses are not those of DVS128 or DAVIS")
        size = chip_size or size or _infer_davis_size(x[is_event], y[is_event])
    else:
        raise ValueError(f"its chip '{chip.decode('ascii', 'replace')}' is not DVS128 or DAVIS")
    timestamps = timestamps.astype(np.uint32)[is_event]  # these wrap around
    times = np.diff(timestamps, prepend=timestamps[:1]).view(np.int32).cumsum(dtype=np.int64)
    if (times < np.maximum.accumulate(times) - 100_000).any():
        raise ValueError("its clock jumps back by more than 0.1 s")
    stream = EventStream(times + timestamps[:1], x[is_event], y[is_event], on[is_event], size)
    if (stream.x >= size[0]).any() or (stream.y >= size[1]).any():
        return stream  # which the caller rejects with these coordinates
    return stream._replace(x=size[0] - 1 - stream.x, y=size[1] - 1 - stream.y)  # both are mirrored


def read_aedat3(path: Path, size: Size | None) -> EventStream:
    """Read the valid polarity events of the first source, and skip all other packets."""
    content = memoryview(path.read_bytes())
    header, marker, _ = bytes(content[:MAX_HEADER_BYTES]).partition(b"#!END-HEADER\r\n")
    if not marker:
        raise ValueError("its header has no end")
    if re.search(rb"#Format: *(?!RAW\s)\S", header):
        raise ValueError("it is compressed AEDAT 3.1, an unsupported format")
    offset, first_source, packets, overflows = len(header) + len(marker), None, [b""], [0]
    while offset + _PACKET_HEADER.size <= len(content):
        kind, source, width, _, overflow, capacity, count, _ = _PACKET_HEADER.unpack_from(
            content, offset
        )
        start = offset + _PACKET_HEADER.size
        offset = start + width * capacity
        if kind < 0 or width <= 0 or not 0 <= count <= capacity:
            raise ValueError(f"the packet at byte {start - _PACKET_HEADER.size:,} is damaged")
        if kind == _POLARITY_TYPE and width == 8:
            first_source = source if first_source is None else first_source
            if source == first_source:
                packets.append(bytes(content[start : start + 8 * count]))
                overflows.append(overflow)
    if offset != len(content):
        raise ValueError("it is truncated")
    data, timestamps = np.frombuffer(b"".join(packets), "<u4").reshape(-1, 2).T
    times = np.repeat(overflows, [len(packet) // 8 for packet in packets]) << 31 | timestamps
    times, data = times[data & 1 == 1], data[data & 1 == 1]
    chip = b"".join(re.findall(rb"#Source %d: *(.*)" % (first_source or 0), header)[:1])
    if len(times) and not (size := _find_chip_size(chip) or size):
        raise ValueError(f"its header names no known sensor; {SENSOR_ADVICE}")
    return EventStream(times, data >> 17, data >> 2 & 0x7FFF, data & 2 == 2, size or (0, 0))


def _find_chip_size(chip: bytes) -> Size | None:
    if davis := re.search(rb"(?i)davis\D*(240|346|640)", chip):
        return DAVIS_SIZES[davis[1]]
    return DVS128_SIZE if re.search(rb"DVS128|Tmpdiff128", chip) else None


def _infer_davis_size(x: np.ndarray, y: np.ndarray) -> Size:
    """Return the size whose edge the events reach, or else v2e's default if they fit that."""
    extent = np.array([x.max(initial=0), y.max(initial=0)]) + 1
    small, default, large = DAVIS_SIZES.values()
    is_small = (extent <= small).all() and (extent == small).any()
    size = small if is_small else default if (extent <= default).all() else large
    logger.warning(
        f"An AEDAT 2 file that names no chip is read as a DAVIS of {size[0]} by {size[1]} pixels. "
        f"If that is wrong, {SENSOR_ADVICE}."
    )
    return size
