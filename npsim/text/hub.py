"""Files from the Hugging Face Hub. Only a name that begins with hf:// is looked for there."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from npsim.errors import NpsimError, UsageError

HUB = "hf://"
_ADDRESS = re.compile(rf"{HUB}([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.+))?")


def hub_file(address: str, usual_name: str) -> Path:
    from huggingface_hub import hf_hub_download

    repository, revision, name = _parts(address)
    with downloading(address):
        return Path(hf_hub_download(repository, name or usual_name, revision=revision))


def hub_folder(address: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    repository, revision, folder = _parts(address)
    with downloading(address):
        found = snapshot_download(repository, revision=revision, allow_patterns=patterns)
    return Path(found, folder or "")


def _parts(address: str) -> tuple[str, ...]:
    found = _ADDRESS.fullmatch(address)
    if not found:
        raise UsageError(f"{address}: write {HUB}owner/name, or {HUB}owner/name@revision/file.")
    return found.groups()


@contextlib.contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The libraries raise many kinds.
        reason = str(error).strip().partition("\n")[0]
        raise NpsimError(f"Downloading {name} failed: {reason}") from error
