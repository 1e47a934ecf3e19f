"""The record of a model's training samples, which keeps them out of later test sets.

The record is the JSON dictionary `schema["seen"]`:

- "data": a hash of all samples and labels, which also salts the other hashes;
- "rows": a bit mask of the training rows;
- "samples": hashes of the training samples that tolerate rounding (see `sample_hashes`);
- "groups", "copy_offsets": hashes of the training groups, and the duplicates, if there are any.

Version 0.1 stored only "data", "rows" and "prints", which are hashes of the exact values.

A model whose training was continued has the records of its other trainings in the list
`schema["seen_elsewhere"]`, where None stands for a training without a record.
"""

import hashlib
import re
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from snnexp.datasets import sample_hashes
from snnexp.datasets.labels import normalize_name
from snnexp.datasets.notes import collect_notes, logger
from snnexp.datasets.sample_hashes import HASH_DTYPE, compute_hashes, decode_array, encode_array
from snnexp.datasets.samples import Samples, Schema
from snnexp.datasets.splits import RowSplit, Splitter
from snnexp.errors import InputError

Record = dict[str, Any]

_INTEGER = re.compile(r"^0*(\d+)(\.0*)?$")


def hash_data(X: np.ndarray, y: np.ndarray) -> str:
    """Return a hash of the samples and their class indices, in order."""
    digest = hashlib.sha256(np.ascontiguousarray(X).data)
    digest.update(np.unique(y, return_inverse=True)[1].data)
    return digest.hexdigest()


def hash_training_samples(
    samples: Samples, train: np.ndarray, first_copies: np.ndarray | None
) -> Record:
    """Return the record of a model that is trained on the row indices `train`."""
    salt, row_count = hash_data(samples.X, samples.y), len(samples.y)
    record: Record = {"data": salt, "rows": _encode_rows(train, row_count)}
    record["samples"] = sample_hashes.hash_samples(samples.X, train, salt)
    if samples.groups is not None:
        record["groups"] = encode_array(np.unique(_hash_groups(samples.groups[train], salt)))
    if first_copies is not None:  # as offsets, which are mostly 0 and compress well
        record["copy_offsets"] = encode_array((np.arange(row_count) - first_copies).astype("<i4"))
    return record


def mark_unrecorded_training(schema: Schema) -> Schema:
    """Return `schema` for a model that was also trained on samples which no record covers."""
    return schema | {"seen_elsewhere": [None, *filter(None, schema.get("seen_elsewhere", []))]}


def split_for_testing(
    splitter: Splitter, samples: Samples, y: np.ndarray, schema: Schema
) -> RowSplit:
    """Return the rows on which to test a saved model. `y` has the labels in the model's type."""
    records, own = _find_records(schema, samples.X, y)
    if records and not own:
        test = _select_unseen_rows(splitter, samples, records, schema["classes"])
        return test[:0], test
    return _split_around_records(splitter, samples, records, own)[0]


def split_for_continuation(
    splitter: Splitter, samples: Samples, y: np.ndarray, schema: Schema
) -> tuple[RowSplit, Schema]:
    """Return the rows on which to train a saved model further and test it, and its next schema."""
    records, own = _find_records(schema, samples.X, y)
    (train, test), first_copies = _split_around_records(splitter, samples, records, own)
    if own and own["rows"] == _encode_rows(train, len(y)):
        return (train, test), schema
    record = hash_training_samples(samples._replace(y=y), train, first_copies)
    return (train, test), schema | {"seen": record, "seen_elsewhere": _list_records(schema)}


def count_unseen_samples(schema: Schema, X: np.ndarray) -> int:
    """Return how many samples of `X` equal no recorded training sample."""
    rows = np.arange(len(X))
    for record in filter(None, _list_records(schema)):
        rows = rows[~_match_values(record, X, rows)] if len(rows) else rows
    return len(rows)


def _list_records(schema: Schema) -> list[Record | None]:
    return [*schema.get("seen_elsewhere", []), schema.get("seen")]


def _find_records(
    schema: Schema, X: np.ndarray, y: np.ndarray
) -> tuple[list[Record], Record | None]:
    """Return the model's records, and the latest one of exactly this data, if there is one."""
    records = list(filter(None, _list_records(schema)))
    if None in _list_records(schema):
        part = "some of its" if records else "its"
        logger.warning(f"The model has no record of {part} training samples; some may be tested.")
    data_hash = hash_data(X, y) if records else None
    return records, next((r for r in reversed(records) if r["data"] == data_hash), None)


def _split_around_records(
    splitter: Splitter, samples: Samples, records: list[Record], own: Record | None
) -> tuple[RowSplit, np.ndarray | None]:
    """Return a split whose test rows are in no record, and the duplicates that it groups."""
    if own:
        first_copies = _decode_first_copies(own)
        train, test = _reproduce_split(splitter, samples, own)
    else:
        first_copies = splitter.find_duplicates(samples)
        train, test = splitter.split_rows(samples, first_copies)
    for record in (record for record in records if record is not own):
        if own and record["data"] == own["data"] and "prints" not in record:
            is_seen = _decode_rows(record)[test]
            test = _exclude_rows(splitter, test, is_seen, "are from an earlier training")
        else:
            test = _exclude_recorded_rows(splitter, test, samples, record)
    return (train, test), first_copies


def _decode_first_copies(record: Record) -> np.ndarray | None:
    if "copy_offsets" not in record:
        return None
    offsets = decode_array(record["copy_offsets"], "<i4")
    return np.arange(len(offsets)) - offsets


def _reproduce_split(splitter: Splitter, samples: Samples, record: Record) -> RowSplit:
    """Split the data of the training run, and reject test rows that were trained on."""
    is_trained, is_legacy = _decode_rows(record)[: len(samples.y)], "prints" in record
    # A version 0.1 model may predate its data set's default split by group.
    if is_legacy and samples.groups is not None and not _is_same_split(splitter, samples, record):
        logger.warning("The model was trained with another split. Testing its held-out rows.")
        by_row = samples._replace(groups=None, is_test=~is_trained)
        return replace(splitter, fold=0, validate=False, n_train=None).split_rows(by_row)
    train, test = splitter.split_rows(samples, _decode_first_copies(record))
    if not splitter.test_seen and (count := is_trained[test].sum()):
        raise InputError(
            f"The model was trained on {count:,} of these {len(test):,} test samples. "
            "Restore the split settings of the training run, or add dataset.test_seen=true."
        )
    with collect_notes(muted=True):  # version 0.1 split duplicates by row
        has_split_duplicates = is_legacy and splitter.find_duplicates(samples) is not None
    if has_split_duplicates:
        test = _exclude_training_values(splitter, test, samples.X, record)
    return train, test


def _select_unseen_rows(
    splitter: Splitter, samples: Samples, records: list[Record], classes: list[Any]
) -> np.ndarray:
    """Return the test rows of new data: all but its training part and the model's samples."""
    y = samples.y
    rows = np.arange(len(y)) if samples.is_test is None else np.flatnonzero(samples.is_test)
    rows = splitter.filter_classes(rows, y, classes)
    for record in records:
        rows = _exclude_recorded_rows(splitter, rows, samples, record)
    if not len(rows) or (splitter.n_test or len(rows)) < len(rows):
        rows = splitter.select_subset(rows, y, "n_test")
    logger.warning(f"This is not the data of the training run. Testing {len(rows):,} samples.")
    return rows


def _exclude_recorded_rows(
    splitter: Splitter, rows: np.ndarray, samples: Samples, record: Record
) -> np.ndarray:
    """Exclude the rows that `record` identifies by their values, position or group."""
    rows, groups = _exclude_training_values(splitter, rows, samples.X, record), samples.groups
    if _is_rounded_data(splitter, samples, record):
        is_seen = _decode_rows(record)[rows]
        rows = _exclude_rows(splitter, rows, is_seen, "have the position of a training sample")
    if "groups" in record and groups is not None:
        hashes = decode_array(record["groups"], HASH_DTYPE)
        is_seen = np.isin(_hash_groups(groups[rows], record["data"]), hashes)
        rows = _exclude_rows(splitter, rows, is_seen, "belong to training groups")
    elif "groups" in record or groups is not None:
        source = "This data has" if groups is None else "The model records"
        logger.warning(f"{source} no groups, so samples of training groups cannot be excluded.")
    return rows


def _exclude_training_values(
    splitter: Splitter, rows: np.ndarray, X: np.ndarray, record: Record
) -> np.ndarray:
    return _exclude_rows(splitter, rows, _match_values(record, X, rows), "equal training samples")


def _match_values(record: Record, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if "prints" in record:
        hashes = compute_hashes((X[row].astype(np.float64).tobytes() for row in rows), salt="")
        return np.isin(hashes, np.frombuffer(b64decode(record["prints"]), HASH_DTYPE))
    return sample_hashes.match_samples(record["samples"], X, rows, salt=record["data"])


def _exclude_rows(
    splitter: Splitter, rows: np.ndarray, is_seen: np.ndarray, reason: str
) -> np.ndarray:
    if not is_seen.any():
        return rows
    summary = f"{is_seen.sum():,} of the {len(rows):,} samples {reason}"
    if splitter.test_seen:
        logger.warning(f"{summary}, which inflates the score.")
        return rows
    if is_seen.all():
        raise InputError(f"{summary}. To test them anyway, add dataset.test_seen=true.")
    logger.warning(f"{summary} and are left out. dataset.test_seen=true keeps them.")
    return rows[~is_seen]


def _is_rounded_data(splitter: Splitter, samples: Samples, record: Record) -> bool:
    """Return whether `samples` are the data of the training run, in order, with rounded values."""
    if "prints" in record:  # no checksums, but an equal split implies the same order of labels
        return _is_same_split(splitter, samples, record)
    train = np.flatnonzero(_decode_rows(record))
    return sample_hashes.is_rounded_copy(record["samples"], samples.X, train)


def _is_same_split(splitter: Splitter, samples: Samples, record: Record) -> bool:
    """Return whether `splitter` selects the recorded training rows, with or without validate."""
    for validate in (False, True):
        with collect_notes(muted=True), suppress(InputError):
            train, _ = replace(splitter, validate=validate).split_rows(samples)
            if record["rows"] == _encode_rows(train, len(samples.y)):
                return True
    return False


def _encode_rows(rows: np.ndarray, row_count: int) -> str:
    return b64encode(np.packbits(np.bincount(rows, minlength=row_count) > 0).tobytes()).decode()


def _decode_rows(record: Record) -> np.ndarray:
    """Return the mask of training rows, padded with False to a multiple of 8."""
    return np.unpackbits(np.frombuffer(b64decode(record["rows"]), np.uint8)) == 1


def _hash_groups(groups: np.ndarray, salt: str) -> np.ndarray:
    """Ignore letter case and number format, since a spreadsheet saves 007 as 7 or 7.0."""
    names, codes = np.unique(groups.astype(str), return_inverse=True)
    normalized = (_INTEGER.sub(r"\1", normalize_name(name)) for name in names.tolist())
    return compute_hashes(map(str.encode, normalized), salt)[codes]
