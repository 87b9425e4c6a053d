"""The study's Tree-LSTM and translator in PyTorch, from the same weights."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.torch_peer import torch_order
from npsim.study.trees.head import GRADES


class Twin:
    """`w` has each of a network's parameters as a tensor, by its name."""

    def __init__(self, network, table):
        self.network, self.table = network, torch.tensor(table, requires_grad=True)
        self.w = {
            name: torch.tensor(value, requires_grad=True)
            for name, value in network.named_values().items()
        }

    def linear(self, name, x):
        return x @ self.w[f"{name}.W"] + self.w[f"{name}.b"]

    def gradients(self):
        return {name: tensor.grad.numpy() for name, tensor in self.w.items()}

    def dense(self):
        return list(self.w.values())


class Trees(Twin):
    def _cell(self, z, kept):
        g, i, o = z.chunk(3, -1)
        c = i.sigmoid() * g.tanh() + kept
        return o.sigmoid() * c.tanh(), c

    def _below(self, h, owner, count):
        """What U and U_f multiply, from the children's states."""
        if self.network.cell.sides == 2:
            return (h.reshape(count, -1),) * 2
        return h.new_zeros(count, h.shape[1]).index_add(0, owner, h), h

    def by_height(self, batch):
        """It gets npsim's own layout ready made, with one input product for each distinct word."""
        forest, H = batch.forest, self.network.cell.width
        wx = self.linear("cell.input", torch.from_numpy(batch.x))[torch.from_numpy(forest.row)]
        by_level = wx.split(np.diff(forest.steps).tolist())
        h = c = wx.new_zeros(0, H)
        for own, (nodes, edges) in zip(by_level, forest.levels(), strict=True):
            (z, z_f), kept = own.split([3 * H, H], 1), 0
            if nodes.start:
                child = torch.from_numpy(forest.child[edges])
                owner = torch.from_numpy(forest.parent[edges] - nodes.start)
                for_gates, for_f = self._below(h.index_select(0, child), owner, len(z))
                z = z.addmm(for_gates, self.w["cell.U"])
                f = z_f.index_select(0, owner) + (for_f @ self.w["cell.U_f"]).reshape(-1, H)
                kept = torch.zeros_like(z_f).index_add(
                    0, owner, f.sigmoid() * c.index_select(0, child)
                )
            h, c = map(torch.cat, zip((h, c), self._cell(z, kept), strict=True))
        return h[forest.roots]

    def by_node(self, batch):
        """This is how Tree-LSTMs are usually written: each node calls for its children."""
        forest, H = batch.forest, self.network.cell.width
        wx = self.linear("cell.input", torch.from_numpy(batch.x[forest.row])).split(1)

        def states(node):
            z, z_f = wx[node].split([3 * H, H], 1)
            children = forest.child[forest.starts[node] : forest.starts[node + 1]].tolist()
            if not children:
                return self._cell(z, 0)
            h, c = map(torch.cat, zip(*map(states, children), strict=True))
            for_gates, for_f = self._below(h, torch.zeros(len(h), dtype=torch.long), 1)
            f = (z_f + (for_f @ self.w["cell.U_f"]).reshape(-1, H)).sigmoid()
            return self._cell(z + for_gates @ self.w["cell.U"], (f * c).sum(0))

        return torch.cat([states(root)[0] for root in forest.roots.tolist()])

    def loss(self, roots, labels):
        a, b = roots[0::2], roots[1::2]
        hidden = self.linear("head.hidden", torch.cat([a * b, (a - b).abs()], 1)).tanh()
        log_q = self.linear("head.output", hidden).log_softmax(1)
        p = (1 - 4 * torch.from_numpy(abs(labels[:, None] - GRADES))).clamp(min=0).to(log_q.dtype)
        return functional.kl_div(log_q, p / p.sum(1, keepdim=True), reduction="sum")


class Translator(Twin):
    """Each direction of each layer is a padded nn.LSTM. Only real tokens reach the softmax."""

    def __init__(self, network, table):
        super().__init__(network, table)
        self.cells = {}
        for name in [name.removesuffix(".U") for name in self.w if name.endswith(".U")]:
            W, U, b = (
                self.w.pop(f"{name}.{part}").detach() for part in ("input.W", "U", "input.b")
            )
            self.cells[name] = cell = nn.LSTM(len(W), len(U), dtype=W.dtype)
            for ours, theirs in zip((W, U, b), cell.all_weights[0], strict=False):
                theirs.data.copy_(torch.tensor(torch_order(ours.numpy())))
            cell.bias_hh_l0.requires_grad_(False).zero_()

    def dense(self):
        return [
            *self.w.values(),
            *(p for cell in self.cells.values() for p in cell.all_weights[0][:3]),
        ]

    def _stack(self, name, x, mirror=None):
        for depth, level in enumerate(getattr(self.network, name).levels):
            h = self.cells[f"{name}.levels.{depth}.cells.0"](x)[0]
            if mirror is not None:
                h = torch.cat(
                    [h, self.cells[f"{name}.levels.{depth}.cells.1"](x[mirror])[0][mirror]], 2
                )
            x = x + h if level.skip else h
        return x

    @staticmethod
    def inputs(pairs):
        """Padded sources, previous tokens and following ones, with the lengths of each side."""
        tokens, starts = pairs.tokens.values, pairs.tokens.starts
        spans = (
            (starts[:-1], starts[:-1] + pairs.keys),
            (starts[:-1] + pairs.keys, starts[1:] - 1),
            (starts[:-1] + pairs.keys + 1, starts[1:]),
        )
        sides = [[torch.tensor(tokens[a:b]) for a, b in zip(*span, strict=True)] for span in spans]
        lengths = (torch.tensor(list(map(len, side))) for side in sides[:2])
        return *map(nn.utils.rnn.pad_sequence, sides), *lengths

    def losses(self, source, previous, following, source_lengths, lengths):
        steps = torch.arange(len(source))[:, None]
        is_read, is_written = steps < source_lengths, torch.arange(len(previous))[:, None] < lengths
        mirror = torch.where(is_read, source_lengths - 1 - steps, steps), torch.arange(len(lengths))
        k = self._stack("reader", functional.embedding(source, self.table), mirror)
        mean = (k * is_read[:, :, None]).sum(0) / source_lengths[:, None]
        q = self._stack("first", functional.embedding(previous, self.table) + mean)
        query, keys = (each.transpose(0, 1) for each in (self.linear("query", q), k))
        context = functional.scaled_dot_product_attention(query, keys, keys, is_read.T[:, None])
        context = context.transpose(0, 1)
        u = self._stack("rest", torch.cat([q, context], 2))
        out = self.linear("out", torch.cat([q + u, context], 2)[is_written]).tanh()
        z = self.linear("next_token", out)
        losses = functional.cross_entropy(z, following[is_written], reduction="none")
        return losses.new_zeros(len(lengths)).index_add(0, is_written.nonzero()[:, 1], losses)
