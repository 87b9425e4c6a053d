"""Who gets whom. Candidate pairs compete for their rows, and the higher score wins.

Each contest also gives decoys: scores that rows would get by chance if they had no partner.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from npsim.nn.arrays import Floats, Ints
from npsim.runtime.jit import kernel

NO_LIMIT = 2**60


@dataclass
class Contest:
    """Pair p links node asking[p] with node partner[p]."""

    asking: Ints
    partner: Ints
    room: Ints  # A node can take so many partners: one for each of its copies, or any number.

    def winners(self, scores: Floats) -> Ints:
        """The pairs that would be matches at the lowest threshold, best first."""
        return self.shares(scores)[0]

    def shares(self, scores: Floats) -> tuple[Ints, Ints]:
        """-> the winners, and how many copies of its rows each one links"""
        order = np.argsort(-scores, kind="stable")
        taken = _in_turn(self.asking[order], self.partner[order], self.room.copy())
        return order[taken > 0], taken[taken > 0]

    def decoys(self, scores: Floats, winners: Ints, sure: float) -> Floats:
        """What each row with a sure partner would win if that partner were gone."""
        held = self._highest(self.partner[winners], scores[winners])
        held[self.room == NO_LIMIT] = 0
        can_win = scores > held[self.partner]
        can_win[winners] = False
        next_best = self._highest(self.asking[can_win], scores[can_win])
        decoys = next_best[self.asking[winners[scores[winners] >= sure]]]
        return decoys[decoys > 0]

    def _highest(self, nodes: Ints, scores: Floats) -> Floats:
        highest = np.zeros(len(self.room), scores.dtype)
        np.maximum.at(highest, nodes, scores)
        return highest


@kernel
def _in_turn(asking: Ints, partner: Ints, room: Ints) -> Ints:
    taken = np.zeros(len(asking), np.int64)
    for p in range(len(asking)):
        taken[p] = min(room[asking[p]], room[partner[p]])
        room[asking[p]] -= taken[p]
        room[partner[p]] -= taken[p]
    return taken


class Grouping(Contest):
    """Within one table, a row may have any number of partners."""

    def winners(self, scores: Floats) -> Ints:
        """The pairs that join two groups, when all are taken from the best down."""
        from scipy.sparse.csgraph import minimum_spanning_tree

        order = np.argsort(-scores, kind="stable")
        places = np.arange(1.0, len(order) + 1), (self.asking[order], self.partner[order])
        forest = minimum_spanning_tree(sparse.coo_matrix(places, (len(self.room),) * 2))
        return order[np.sort(forest.data).astype(np.int64) - 1]

    def decoys(self, scores: Floats, winners: Ints, sure: float) -> Floats:
        """A row's scores fall from 1, for itself. After the steepest fall comes a stranger's."""
        count = len(self.room)
        nodes = np.concatenate([np.arange(count), self.asking, self.partner])
        falling = np.concatenate([np.ones(count, scores.dtype), scores, scores])
        order = np.lexsort((-falling, nodes))
        nodes, falling = nodes[order], falling[order]
        is_same_node = nodes[1:] == nodes[:-1]
        falls = np.where(is_same_node, falling[:-1] - falling[1:], -1)
        steepest = self._highest(nodes[1:], falls)
        return falling[1:][falls == steepest[nodes[1:]]]

    def groups(self, scores: Floats, threshold: float) -> Ints:
        """Each node's group, named by one of its nodes.

        Two groups join only if the mean of the scores between them meets the threshold, so one
        stray pair cannot chain them.
        """
        order = np.argsort(-scores, kind="stable")
        links = order[scores[order] >= threshold]
        is_linked = np.zeros(len(self.room), bool)
        is_linked[self.asking[links]] = is_linked[self.partner[links]] = True
        between = is_linked[self.asking] & is_linked[self.partner]
        edges: list[list[tuple[int, float]]] = [[] for _ in self.room]
        known = (each[between].tolist() for each in (self.asking, self.partner, scores))
        for a, b, score in zip(*known, strict=True):
            edges[a].append((b, score))
            edges[b].append((a, score))

        group = list(range(len(self.room)))
        members = [[node] for node in group]
        refused = set()
        for a, b in zip(self.asking[links].tolist(), self.partner[links].tolist(), strict=True):
            small, large = sorted((group[a], group[b]), key=lambda name: len(members[name]))
            attempt = small, large, len(members[small]), len(members[large])
            if small == large or attempt in refused:
                continue
            across = [score for node, score in edges[small] if group[node] == large]
            if sum(across) < threshold * len(across):
                refused.add(attempt)
                continue
            for node in members[small]:
                group[node] = large
            members[large] += members[small]
            edges[large] += edges[small]
        return np.array(group, np.int64)
