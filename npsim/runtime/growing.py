"""Append to an array in a time that does not depend on its length."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_with_room: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()


def extended(array: NDArray[Any], more: Any) -> NDArray[Any]:
    """Concatenate, and leave room behind the result. Extend only the result from then on."""
    size = len(array) + len(more)
    room = _with_room.get(id(array.base))
    if room is None or len(room) < size:
        room = np.empty((size + size // 4, *array.shape[1:]), array.dtype)
        room[: len(array)] = array
        _with_room[id(room)] = room
    room[len(array) : size] = more
    return room[:size]
