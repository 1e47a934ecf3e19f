"""Spiking Heidelberg Digits and Spiking Speech Commands (Cramer and others, 2020)."""

from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from snnexp.datasets.builtin.download import download_file
from snnexp.datasets.limits import MAX_TIME_MS
from snnexp.datasets.samples import Samples, Schema
from snnexp.datasets.spike_trains import Count, SpikeTrains
from snnexp.datasets.spike_trains.heidelberg import CompactTrials
from snnexp.errors import InputError

URL = "https://zenkelab.org/datasets"


class HeidelbergDataset(SpikeTrains, abstract=True):
    """700 channels of a cochlea model, with the published split."""

    path: str | None = None  # type: ignore[assignment]
    """Directory of the .h5 files, which may be compressed, or one file. None downloads them."""
    duration: Annotated[float, Field(gt=0, le=MAX_TIME_MS)] | None = 1000.0
    channels: Count | None = 700

    checksums: ClassVar[dict[str, str]]  # the MD5 sum of each part's zip file

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        if self.path is not None and self.source.is_file():
            return super().read_for(schema, labelled)
        parts = [self._read_part(part, labelled) for part in self.checksums]
        trials = CompactTrials(
            [times for part in parts for times in part.X.times],
            [units for part in parts for units in part.X.units],
        )
        if not labelled:
            return Samples(trials, None)
        lengths = [len(part.X) for part in parts]
        is_test = np.repeat([name == "test" for name in self.checksums], lengths)
        groups = None if self.group_by is None else np.concatenate([p.groups for p in parts])
        indices = np.concatenate([np.arange(length) for length in lengths])
        y = np.concatenate([part.y for part in parts])
        return Samples(trials, y, is_test, groups, indices=indices)

    def _read_part(self, part: str, labelled: bool) -> Samples:
        path = self._find_file(part)
        if (samples := self.read_heidelberg_file(path, self.get_tags(labelled))) is None:
            raise InputError(f"{path} is not an HDF5 file with the array spikes/times.")
        return samples

    def _find_file(self, part: str) -> Path:
        name = f"{self.name}_{part}.h5"
        if self.path is None:
            return download_file(f"{URL}/{name}.zip", f"md5:{self.checksums[part]}", self.name)
        for suffix in ("", ".zip", ".gz"):
            if (path := self.source / f"{name}{suffix}").is_file():
                return path
        raise InputError(f"There is no {name}, {name}.zip or {name}.gz in {self.path}.")


class Shd(HeidelbergDataset, name="shd"):
    """Spiking Heidelberg Digits: the spoken digits in English and German, 20 classes."""

    checksums: ClassVar[dict[str, str]] = {
        "train": "f3252aeb598ac776c1b526422d90eecb",
        "test": "1503a5064faa34311c398fb0a1ed0a6f",
    }


class Ssc(HeidelbergDataset, name="ssc"):
    """Spiking Speech Commands: 35 spoken words. The published validation part is not read."""

    min_default_step: ClassVar[float] = 4.0
    checksums: ClassVar[dict[str, str]] = {
        "train": "d102be95e7144fcc0553d1f45ba94170",
        "test": "a35ff1e9cffdd02a20eb850c17c37748",
    }
