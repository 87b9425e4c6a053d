"""Cut a long job into parts, so that its memory stays bounded."""

import itertools
from collections.abc import Iterable, Iterator

TEXTS_AT_ONCE = 20_000  # Splitting texts into words takes about 30 bytes for each of their bytes.


def chunks[Item](items: Iterable[Item], size: int = TEXTS_AT_ONCE) -> Iterator[list[Item]]:
    """Lists of `size` items, of which the last may be shorter."""
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk
