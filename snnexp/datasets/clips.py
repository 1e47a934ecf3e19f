"""The base class of sounds and events: one file per sample, in a directory or zip file."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from snnexp.datasets.base import FileDataset
from snnexp.datasets.directories import list_samples
from snnexp.datasets.samples import Samples, Schema
from snnexp.errors import InputError

MAX_UNPACKED_BYTES = 4 * 10**9


class ClipDataset(FileDataset, abstract=True):
    """A data set of time series files. The first axis of a sample is time."""

    label_by: str | None = None
    """Regular expression that finds the class in a path. None uses the directory name."""
    test_by: str | None = None
    """Regular expression that matches the paths of the test samples."""
    group_by: str | None = None
    """Regular expression that finds the group, such as the speaker, in a path."""

    suffixes: ClassVar[set[str]]
    schema_settings: ClassVar[tuple[str, ...]]  # the settings that must equal a saved model's

    def decode_files(self, files: list[Any], names: list[str]) -> np.ndarray:
        """Return the samples of `files` as one array. `names` identify the files in errors."""
        raise NotImplementedError

    def list_files(self, root: Path, labelled: bool) -> Samples:
        """Return the samples of `root`, with what `decode_files` takes as `X`."""
        patterns = self.group_by, self.label_by, self.test_by
        return list_samples(root, self.suffixes, labelled, *patterns)

    def fit_schema(self, X: Any, train: np.ndarray) -> Schema:
        return {self.name: {key: getattr(self, key) for key in self.schema_settings}}

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        for key, value in schema.get(self.name, {}).items():
            if getattr(self, key) != value:
                raise InputError(f"The model was trained with dataset.{key}={value}; keep it.")
        with _open_directory(self.source) as root:
            samples = self.list_files(root, labelled)
            return samples._replace(X=self.decode_files(samples.X, list(samples.names or [])))


@contextmanager
def _open_directory(path: Path) -> Iterator[Path]:
    if path.is_dir() or path.suffix.lower() != ".zip":
        yield path
        return
    with TemporaryDirectory(prefix=f"{path.name}.") as directory:
        try:
            with zipfile.ZipFile(path) as archive:
                if (size := sum(i.file_size for i in archive.infolist())) > MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{path} unpacks to {size / 1e9:,.1f} GB, but the limit is "
                        f"{MAX_UNPACKED_BYTES / 1e9:g} GB. Unpack it, and set dataset.path."
                    )
                archive.extractall(directory)
        except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
            raise InputError(f"{path} cannot be unpacked: {error}.") from error
        entries = [p for p in Path(directory).iterdir() if not p.name.startswith((".", "__MACOSX"))]
        yield entries[0] if len(entries) == 1 and entries[0].is_dir() else Path(directory)
