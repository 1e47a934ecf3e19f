"""Files of named arrays: NumPy, MATLAB and HDF5."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from snnexp.datasets import limits, signatures
from snnexp.datasets.array_files import hdf5, matlab, numpy_files
from snnexp.datasets.array_files.stored import StoredArray
from snnexp.datasets.compression import identify_content, unpack_file
from snnexp.errors import InputError

SUPPORTED = ".npy, MATLAB and HDF5 files, and those of numpy.savez(path, X=samples, y=labels)"

_FORMATS = signatures.NPZ, signatures.NPY, signatures.MAT5, signatures.MAT73, signatures.HDF5
_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, TypeError, LookupError)


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Yield the arrays of a file, or of a directory of .npy files, by name."""
    if path.is_dir():
        if not (files := sorted(path.glob("[!.]*.npy"))):
            raise InputError(f"{path} is a directory without .npy files.")
        with _name_read_errors(path, "a directory of .npy files"):
            yield {file.stem: numpy_files.describe_npy(file) for file in files}
        return
    file_format = identify_content(path)
    if file_format == signatures.BINARY and path.suffix.lower() == ".mat":
        file_format = signatures.MAT5  # version 4 has no signature
    if file_format not in _FORMATS:
        raise signatures.build_format_error(path, file_format, "arrays", SUPPORTED)
    with _name_read_errors(path, file_format.name), ExitStack() as stack:
        file = stack.enter_context(unpack_file(path, limits.MAX_ARRAY_BYTES))
        if file_format == signatures.NPZ:
            yield numpy_files.list_npz_arrays(stack.enter_context(zipfile.ZipFile(file)))
        elif file_format == signatures.NPY:
            yield numpy_files.list_npy_arrays(file)
        elif file_format == signatures.MAT5:
            yield matlab.list_version5_arrays(file)
        elif file_format == signatures.MAT73:
            yield matlab.list_version73_arrays(stack.enter_context(hdf5.open_hdf5(file)))
        else:
            yield hdf5.list_arrays(stack.enter_context(hdf5.open_hdf5(file)))


@contextmanager
def _name_read_errors(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _ERRORS as error:
        raise InputError(f"{path} cannot be read as {format_name} ({error}).") from error
