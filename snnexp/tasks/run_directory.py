"""Run directories: which ones a job may write into, and whether its run has finished there."""

import json
import logging
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import OmegaConf

from snnexp.errors import InputError, SnnexpError, is_interrupt
from snnexp.networks.circuits.script import network as script
from snnexp.tasks import identity
from snnexp.tasks.config import to_dict
from snnexp.tasks.source_hashes import SNNEXP_SOURCE_KEY, compute_source_hashes
from snnexp.tasks.task import Job, RunInputs
from snnexp.utils.hashing import compute_hash
from snnexp.utils.io import write_text

MANIFEST, CHECKPOINT = "outputs.json", "checkpoint.npz"
OUTPUT_PATTERNS = (
    "model.npz arrays.npz recordings.npz metrics.json predictions*.csv report.html spikes.nix "
    "figures figures.npz"
)
LOCK = ".lock"
JOB_LOCK, JOB_LOG, JOB_STATUS = ".job.lock", "log.txt", ".status"  # only in a sweep
# Temporary files of an interrupted write, and what file systems and tools put in any directory.
IGNORED_NAME = re.compile(r"\..+\.[0-9a-f]{32}\.tmp|\.DS_Store|\.git(keep|ignore)|lost\+found")
MIN_FREE_BYTES = 2**20

logger = logging.getLogger(__name__)


@contextmanager
def acquire_run_directory(job: Job, inputs: RunInputs) -> Iterator[bool]:
    """Lock the job's directory, and yield whether the same run has already finished in it.

    The same run has an equal config, data, saved model and source code. Another run's directory is
    rejected. The run is marked as finished when the block ends without an exception.
    """
    directory, versions = job.directory, identity.get_versions()
    config = identity.replace_targets(to_dict(job.config) | inputs.resolved_config)
    hashes = {"data": compute_hash(*inputs.data), **compute_source_hashes(job.config)}
    if job.config.model is not None:
        hashes["model file"] = compute_hash(Path(str(job.config.model)).expanduser())

    def write_identity() -> None:
        write_record(directory / "inputs.json", hashes)  # first, as it marks a run directory
        write_text(directory / "config.yaml", OmegaConf.to_yaml(config))
        write_record(directory / "versions.json", versions)

    validate_run_directory(directory, job.directory_key)
    with lock_directory(directory):
        is_upgrade = _validate_identity(job, config, hashes)
        if has_finished(directory):
            validate_run_outputs(directory)
            yield True
            return
        validate_free_space(directory)
        _archive_outputs(directory)
        if is_upgrade:  # the records stay until the end, so that the old release can still resume
            logger.warning("Resuming from a checkpoint that another version of snnexp wrote.")
            versions["checkpoint"] = read_record(directory / "versions.json")
        else:
            write_identity()
        try:
            yield False
        except BaseException as error:
            if not is_interrupt(error):
                raise
            option = shlex.quote(f"hydra.run.dir={quote_override_value(directory)}")
            print(f"\nInterrupted. To resume, repeat the command with {option}", file=sys.stderr)
            raise KeyboardInterrupt from None
        if is_upgrade:
            write_identity()
        files = [
            p for p in (*_find_outputs(directory), *directory.glob("figures/*")) if p.is_file()
        ]
        manifest = {path.relative_to(directory).as_posix(): compute_hash(path) for path in files}
        write_record(directory / MANIFEST, manifest)


def lock_directory(directory: Path) -> AbstractContextManager[object]:
    """Create `directory` and exclude other runs. The lock is released if this process dies."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(directory / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is using {directory}.") from None


def quote_override_value(value: object) -> str:
    """Return `value` as a quoted string in Hydra's override syntax, without interpolation."""
    return QuotedString(str(value).replace("${", r"\${"), Quote.double).with_quotes()


def read_record(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or an empty one if the file is absent or holds none."""
    with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        if isinstance(record := json.loads(path.read_bytes()), dict):
            return record
    return {}


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Write `record` to `path` as JSON, atomically."""
    write_text(path, json.dumps(record, indent=2) + "\n")


def is_run_directory(directory: Path) -> bool:
    """Return whether `directory` has the two hashes that every run writes first."""
    inputs = read_record(directory / "inputs.json")
    return all(re.fullmatch("[0-9a-f]{24}", str(inputs.get(key))) for key in ("data", "code"))


def has_finished(directory: Path) -> bool:
    """Return whether `directory` has metrics and the manifest, which a run writes last."""
    return (directory / "metrics.json").exists() and bool(read_record(directory / MANIFEST))


def validate_run_directory(directory: Path, directory_key: str) -> None:
    """Reject a directory that is neither empty nor a run directory."""
    if not is_run_directory(directory):
        job_files = (JOB_LOG, JOB_STATUS) if (directory / JOB_LOCK).exists() else ()
        validate_empty(directory, directory_key, job_files)


def validate_empty(directory: Path, directory_key: str, allowed: tuple[str, ...] = ()) -> None:
    """Reject a directory with files other than locks, temporary files and `allowed`."""
    for path in sorted(directory.iterdir()) if directory.exists() else ():
        is_lock = path.name in (LOCK, JOB_LOCK) and path.stat().st_size == 0
        if not (is_lock or path.name in allowed or IGNORED_NAME.fullmatch(path.name)):
            raise InputError(
                f"{directory} already holds {path.name}. Choose a new or empty {directory_key}."
            )


def validate_free_space(directory: Path) -> None:
    """Reject a disk with less than `MIN_FREE_BYTES` free."""
    if (free_bytes := shutil.disk_usage(directory).free) < MIN_FREE_BYTES:
        raise SnnexpError(f"No space left on the disk of {directory}: {free_bytes:,} bytes free.")


def validate_run_outputs(directory: Path) -> None:
    """Reject a finished run whose files differ from its manifest."""
    for name, expected_hash in read_record(directory / MANIFEST).items():
        path = directory / name
        if not path.is_file() or compute_hash(path) != expected_hash:
            problem = "is truncated or modified" if path.exists() else "is missing"
            raise InputError(f"{path} {problem}. Restore it, or delete {MANIFEST} to run again.")


def _validate_identity(job: Job, config: dict[str, Any], hashes: dict[str, str]) -> bool:
    """Reject another run's directory. Return whether it has another release's checkpoint."""
    directory, advice = job.directory, f"Choose a new {job.directory_key}."
    has_checkpoint = (directory / CHECKPOINT).exists()
    if not has_checkpoint and not _find_outputs(directory):
        return False  # a run that stopped before any output may be replaced
    stored, versions = (read_record(directory / f"{name}.json") for name in ("inputs", "versions"))
    changed = identity.find_config_differences(directory, config)
    is_same_version = versions.get("snnexp") == identity.get_version("snnexp")
    is_same_release = is_same_version and SNNEXP_SOURCE_KEY in stored
    if is_same_release:
        changed += identity.find_differences(stored, hashes)
    elif (directory / "metrics.json").exists():
        raise InputError(
            f"{directory} holds a run that another version of snnexp finished. Its files "
            f"remain readable, but this version may compute other results. {advice}"
        )
    else:  # the data hash depends on the release; the checkpoint validates the training data
        keys = ("code", "imported modules", "model file")
        changed += [key for key in keys if key in stored and stored[key] != hashes.get(key)]
    if changed:
        difference = f"differs in its {changed[0]}"
        raise InputError(f"{directory} holds another run, which {difference}. {advice}")
    return has_checkpoint and not is_same_release


def _archive_outputs(directory: Path) -> None:
    """Move an unfinished run's outputs to earlier_N/, as no manifest proves who wrote them."""
    if paths := [*_find_outputs(directory), *directory.glob(f"{script.DIRECTORY_NAME}*/")]:
        archive = next(p for n in count(1) if not (p := directory / f"earlier_{n}").exists())
        archive.mkdir()
        for path in paths:
            path.rename(archive / path.name)
    (directory / MANIFEST).unlink(missing_ok=True)


def _find_outputs(directory: Path) -> list[Path]:
    return sorted(path for pattern in OUTPUT_PATTERNS.split() for path in directory.glob(pattern))
