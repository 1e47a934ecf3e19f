"""File formats by their signature, so that an unsupported format can be named."""

import re
from pathlib import Path
from typing import NamedTuple

from snnexp.errors import InputError

HEAD_BYTES = 4096  # enough for every signature


class FileFormat(NamedTuple):
    """A format's name with its article, and the `dataset=` that reads it, if there is one."""

    name: str
    dataset: str | None = None


GZIP, BZIP2 = FileFormat("a gzip file"), FileFormat("a bzip2 file")
XZ, ZIP = FileFormat("an xz file"), FileFormat("a zip file")
NPY, NPZ = FileFormat("a NumPy .npy file", "arrays"), FileFormat("a NumPy .npz file", "arrays")
MAT5, MAT73 = FileFormat("a MATLAB file", "arrays"), FileFormat("a MATLAB 7.3 file", "arrays")
HDF5, PARQUET = FileFormat("an HDF5 file", "arrays"), FileFormat("a Parquet file", "table")
NEST = FileFormat("a NEST recording", "spikes")
TEXT, BINARY = FileFormat("a text file", "table"), FileFormat("a binary file of unknown format")

_SIGNATURES = {
    rb"\x1f\x8b": GZIP,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": BZIP2,
    rb"\xfd7zXZ\0": XZ,
    rb"PK\x03\x04.{26}[^\0]{1,200}\.npy": NPZ,
    rb"PK(\x03\x04|\x05\x06)": ZIP,
    rb"\x93NUMPY": NPY,
    rb".{124}(\0\x02IM|\x02\0MI)": MAT73,
    rb".{124}(\0\x01IM|\x01\0MI)": MAT5,
    rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n\x1a\n": HDF5,
    rb"PAR1\x15": PARQUET,
    rb"(\xef\xbb\xbf)?# NEST version": NEST,
    rb"#!AER-DAT": FileFormat("an AEDAT file", "events"),
    rb"(% [^\n]*\n)+[^\n]{0,40}[\0-\x08]": FileFormat("a Prophesee event file", "events"),
    rb"RIFF.{4}WAVE|fLaC": FileFormat("an audio file", "sounds"),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*": FileFormat("an image", "images"),
    rb"\xd0\xcf\x11\xe0": FileFormat("a legacy Microsoft Office file"),
    rb"\x80[\x02-\x05]": FileFormat("a Python pickle, which can run code"),
    rb"\x28\xb5\x2f\xfd": FileFormat("a Zstandard file"),
    rb"\x1f\x9d": FileFormat("a file from Unix compress"),
    rb"7z\xbc\xaf": FileFormat("a 7z archive"),
    rb"Rar!\x1a": FileFormat("a RAR archive"),
    rb".{257}ustar(\0|  \0)": FileFormat("a tar archive"),
    rb"ARROW1\0|FEA1\0": FileFormat("an Arrow or Feather file"),
    rb"SQLite format 3\0": FileFormat("an SQLite database"),
    rb"RD[ABX][23]\n|X\n\0\0\0": FileFormat("an R data file"),
    rb"\$FL[23]@": FileFormat("an SPSS file"),
    rb"<stata_dta>": FileFormat("a Stata file"),
    rb"CDF[\x01\x02\x05]": FileFormat("a NetCDF 3 file"),
    rb"%PDF-": FileFormat("a PDF document"),
    rb"#ROSBAG": FileFormat("a ROS bag"),
    rb"Event Stream[\0-\x08]": FileFormat("an Event Stream file"),
    rb"sion.{0,4}\0": FileFormat("a SIONlib file"),
    rb"# Created by Octave": FileFormat("an Octave text file"),
    rb"\s*(?i:<\?xml|<!doctype html|<html)": FileFormat("an XML or HTML document"),
    rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\[': FileFormat("a JSON file"),
    rb"\xff\xfe|\xfe\xff|([^\0]\0){4}|(\0[^\0]){4}": TEXT,  # UTF-16
}


def identify_bytes(head: bytes) -> FileFormat:
    """Return the format of a file that starts with `head`."""
    formats = (kind for pattern, kind in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL))
    control_count = len(re.findall(rb"[\0-\x08\x0e-\x19]", head))  # text may have a stray one
    return next(formats, BINARY if control_count > max(len(head) // 50, 2) else TEXT)


def identify_file(path: Path) -> FileFormat:
    """Return the format of the file `path`, without unpacking it."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    with path.open("rb") as file:
        return identify_bytes(file.read(HEAD_BYTES))


def build_format_error(
    path: Path | str, file_format: FileFormat, dataset: str, supported: str
) -> InputError:
    """Return an error that names the format of `path`, and the `supported` ones of `dataset`."""
    is_readable = file_format.dataset not in (None, dataset)
    advice = f" Try dataset={file_format.dataset}." if is_readable else ""
    return InputError(
        f"{path} is {file_format.name}: an unsupported format for dataset={dataset}, "
        f"which reads {supported}.{advice}"
    )
