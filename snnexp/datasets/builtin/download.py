"""Downloads into the user's cache, verified by checksum."""

import os
from pathlib import Path

from snnexp.errors import InputError


def download_file(url: str, checksum: str, subdirectory: str) -> Path:
    """Return the cached file for `url`, and download it into `subdirectory` if it is absent.

    `checksum` is a SHA-256 sum, or ALGORITHM:SUM. The environment variable SNNEXP_DATA
    overrides the cache directory.
    """
    import pooch

    root = Path(os.environ.get("SNNEXP_DATA") or pooch.os_cache("snnexp")).expanduser()
    name, (algorithm, _, digest) = url.rpartition("/")[2], checksum.rpartition(":")
    for path in (root / name, root / subdirectory / name):
        if path.is_file():
            if pooch.file_hash(str(path), algorithm or "sha256") != digest:
                raise InputError(f"{path} fails its checksum. Delete it to download it again.")
            return path
    try:
        return Path(pooch.retrieve(url, checksum, name, root / subdirectory))
    except (OSError, ValueError) as error:
        reason = "it fails its checksum" if type(error) is ValueError else type(error).__name__
        raise InputError(
            f"Cannot download {url} ({reason}). "
            f"Put the file in {root / subdirectory}, or set dataset.path to a local copy."
        ) from error
