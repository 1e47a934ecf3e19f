"""Single files compressed with gzip, bzip2, xz or zip. Size limits apply to the unpacked bytes."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from snnexp.datasets import signatures
from snnexp.datasets.limits import validate_file_size
from snnexp.datasets.notes import format_values
from snnexp.errors import InputError

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
CHUNK_BYTES = 2**20

_OPENERS: dict[signatures.FileFormat, Any] = {
    signatures.GZIP: gzip.open,
    signatures.BZIP2: bz2.open,
    signatures.XZ: lzma.open,
}
_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def get_content_suffix(path: Path) -> str:
    """Return the suffix in lower case, without that of the compression: .csv for a.csv.gz."""
    is_compressed = path.suffix.lower() in COMPRESSED_SUFFIXES
    return (Path(path.stem) if is_compressed else path).suffix.lower()


def is_compressed(path: Path) -> bool:
    """Return whether `path` has the signature of a supported compression."""
    return signatures.identify_file(path) in (*_OPENERS, signatures.ZIP)


@contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream of the unpacked content of `path`, which need not be compressed."""
    if not is_compressed(path):
        with path.open("rb") as file:
            yield file
        return
    try:
        with ExitStack() as stack:
            if opener := _OPENERS.get(signatures.identify_file(path)):
                yield stack.enter_context(opener(path))
            else:
                archive = stack.enter_context(zipfile.ZipFile(path))
                yield stack.enter_context(archive.open(_get_only_member(path, archive)))
    except _ERRORS as error:
        raise InputError(f"{path} cannot be unpacked: {error}.") from error


def identify_content(path: Path) -> signatures.FileFormat:
    """Return the format of the unpacked content of `path`."""
    with open_unpacked(path) as file:
        return signatures.identify_bytes(file.read(signatures.HEAD_BYTES))


def validate_unpacked_size(path: Path, max_bytes: int) -> None:
    """Raise InputError if `path` or its content exceeds `max_bytes`. Memory use is constant."""
    validate_file_size(path, max_bytes)
    if not is_compressed(path):
        return
    with open_unpacked(path) as file:
        if isinstance(file, zipfile.ZipExtFile):  # zipfile stops at the declared size
            with zipfile.ZipFile(path) as archive:
                size = _get_only_member(path, archive).file_size
        else:  # these formats declare no reliable size
            size = 0
            while size <= max_bytes and (chunk := file.read(CHUNK_BYTES)):
                size += len(chunk)
    if size > max_bytes:
        raise InputError(
            f"{path} unpacks to more than the limit for its format, {max_bytes / 1e6:,.0f} MB. "
            "Use a subset."
        )


@contextmanager
def unpack_file(path: Path, max_bytes: int) -> Iterator[Path]:
    """Yield `path` or, if it is compressed, an unpacked temporary copy for random access."""
    if not is_compressed(path):
        yield path
        return
    validate_unpacked_size(path, max_bytes)
    with TemporaryDirectory(prefix="snnexp.") as directory:
        copy = Path(directory, path.stem)
        with open_unpacked(path) as source, copy.open("wb") as target:
            target.writelines(iter(lambda: source.read(CHUNK_BYTES), b""))
        yield copy


def _get_only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [n for n in names if not n.startswith("__MACOSX") and Path(n).name[:1] != "."]
    if len(names) != 1:
        raise InputError(
            f"{path} is a zip archive of {len(names)} files ({format_values(names, 5)}); expected "
            "one. Unpack it, and set dataset.path to the data file."
        )
    return archive.getinfo(names[0])
