"""The benchmarks' files: from the folder that NPSIM_DATA names, or downloaded once and checked."""

import functools
import logging
import os
from pathlib import Path

from npsim.errors import NpsimError

log = logging.getLogger("npsim")


@functools.cache
def pinned() -> dict[str, tuple[str, str]]:
    """Each file's SHA-256 and address."""
    lines = Path(__file__).with_name("downloads.txt").read_text("utf-8").splitlines()
    return {name: (digest, url) for name, digest, url in map(str.split, lines)}


def local_file(name: str) -> Path | None:
    folder = os.environ.get("NPSIM_DATA")
    return Path(folder, name) if folder else None


def is_at_hand(name: str) -> bool:
    path = local_file(name)
    return path is not None and path.exists()


def fetch(name: str) -> Path:
    if path := local_file(name):
        if not path.is_file():
            raise NpsimError(f"{path} does not exist. NPSIM_DATA must name the benchmarks' folder.")
        return path
    import pooch

    digest, url = pinned()[name]
    target = Path(os.environ.get("NPSIM_CACHE") or pooch.os_cache("npsim"), name)
    if not target.exists():
        log.info(f"Downloading {url}")
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(pooch.retrieve(url, digest, target.name, target.parent))
    except (OSError, ValueError) as error:
        why = (
            "it does not match its pinned hash"
            if isinstance(error, ValueError)
            else type(error).__name__
        )
        raise NpsimError(
            f"Cannot download {url} ({why}). To work offline, set NPSIM_DATA to a folder that "
            f"holds {name}."
        ) from error
