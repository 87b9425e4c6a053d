"""Keep the pairs that judge a model apart from those that train it."""

import logging
import string
from collections.abc import Sequence

import numpy as np

from npsim.nn.arrays import Ints
from npsim.tables.pairs import Pairs
from npsim.text.words import keys_of

_PUNCTUATION = str.maketrans("", "", string.punctuation)

log = logging.getLogger("npsim")


def text_keys(texts: Sequence[str]) -> Ints:
    """Equal for texts that differ only in case, punctuation and spacing."""
    return keys_of(text.translate(_PUNCTUATION) for text in texts)


def _pair_keys(pairs: Pairs) -> Ints:
    """Equal for the same two texts in either order."""
    a, b = text_keys(pairs.a), text_keys(pairs.b)
    return np.minimum(a, b) * 1_000_003 + np.maximum(a, b)


def without(pairs: Pairs, *others: Pairs) -> Pairs:
    """Drop the pairs that stand in any of `others` too, and say how many."""
    if not others:
        return pairs
    shared = np.isin(_pair_keys(pairs), np.concatenate([_pair_keys(other) for other in others]))
    if shared.any():
        names = " or ".join(other.name for other in others)
        log.info(f"{pairs.name}: dropped {shared.sum():,} pairs that are also in {names}.")
    return pairs.take(~shared)


def hold_out(pairs: Pairs) -> tuple[Pairs, Pairs]:
    """Split into train and dev, with no text on both sides where the data allows it.

    The texts decide, not a seed or the rows' order. So after rows are added, nearly the same pairs
    are held out, and a model that goes on training is not judged on pairs that it has seen.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(pairs)
    wanted = _dev_size(count)
    keys, places = np.unique(
        np.concatenate([text_keys(pairs.a), text_keys(pairs.b)]), return_inverse=True
    )
    a, b = places.reshape(2, -1)

    # Each way gives every pair the key of a group, and a group stays on one side.
    if pairs.kind == "matching" and count >= 2 * len(np.unique(b)):
        # With many questions for each answer, the job is to match new questions to these answers.
        ways = {"no first text on both sides": keys[a]}
    else:
        links = coo_array((np.ones(count), (a, b)), (len(keys), len(keys)))
        _, component = connected_components(links)
        _, first_text = np.unique(component, return_index=True)
        ways = {"no text on both sides": keys[first_text[component[a]]]}
    ways["some texts on both sides, as they link most pairs together"] = _pair_keys(pairs)

    for how, groups in ways.items():  # noqa: B007
        dev = _whole_groups(groups, wanted)
        is_large_enough = 2 * dev.sum() >= wanted
        has_enough_labels = len(set(pairs.values[dev])) > 1 or np.ptp(pairs.values) == 0
        if is_large_enough and has_enough_labels:
            break
    log.info(f"Held out {dev.sum():,} pairs as dev, with {how}.")
    return pairs.take(~dev), pairs.take(dev)


def hold_out_by_category(texts: Sequence[str], categories: Ints, draw: int) -> Ints:
    """A mask that differs by `draw`. Equal texts stay together, and each category keeps one."""
    keys = text_keys(texts)
    is_held = _whole_groups(keys * (2 * draw + 1), _dev_size(len(texts)))
    is_lost = ~np.isin(categories, categories[~is_held])
    return is_held & ~np.isin(keys, keys[is_lost])


def _dev_size(count: int) -> int:
    return min(count // 5, max(1000, count // 20), 5000)


def _whole_groups(groups: Ints, wanted: int) -> Ints:
    """Groups of at most `wanted` rows together, as a mask. A group's key is a hash of its text."""
    keys, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(keys * 6364136223846793005)  # The product overflows, which shuffles them.
    order = order[sizes[order] <= max(1, wanted // 2)]
    return np.isin(groups, order[sizes[order].cumsum() <= wanted])
