"""npsim's networks in PyTorch, from the same weights: for benchmarks and for tests."""

import numpy as np
import torch
from torch import nn

from benchmarks.torch_objectives import squared_error
from npsim.nn.residual import CORRECTION, INPUT_LENGTH


def padded(texts, multiple=1):
    """Time-major token rows, (T, B), and lengths, (B,)."""
    lengths = texts.tokens.lengths
    steps = np.arange(-(-lengths.max() // multiple) * multiple)
    rows = np.zeros((len(lengths), len(steps)), np.int64)
    rows[steps < lengths[:, None]] = texts.tokens.values
    return np.ascontiguousarray(rows.T), lengths


def torch_order(weights):
    """npsim's gate columns g, i, f, o as PyTorch's rows i, f, g, o."""
    g, i, f, o = np.split(weights.T, 4)
    return np.concatenate([i, f, g, o])


class TorchNetwork(nn.Module):
    """A recurrent encoder (one layer, if bidirectional) and the Manhattan head.

    Each direction is a padded one-way module, which is several times faster than a packed one.
    """

    def __init__(self, network, table, settings, loss=None):
        super().__init__()
        self.settings, self.twins = settings, {}
        self.table = nn.Embedding.from_pretrained(
            torch.tensor(table), settings.vector_lr == 0, sparse=True
        )
        self.cells = nn.ModuleList()
        lstm = settings.encoder in ("lstm", "residual")
        order = torch_order if lstm else np.transpose
        for cells in zip(*(level.cells for level in network.encoder.stack.levels), strict=True):
            module = (nn.LSTM if lstm else nn.RNN)(
                table.shape[1], settings.hidden, len(cells), dtype=self.table.weight.dtype
            )
            for cell, (W, U, b, second_b) in zip(cells, module.all_weights, strict=True):
                for ours, theirs in ((cell.input.W, W), (cell.U, U), (cell.input.b, b)):
                    self._twin(ours, theirs, order)
                second_b.requires_grad_(False).zero_()  # npsim has one bias
            self.cells.append(module)
        self.our_loss = loss
        self.head, self.loss = (self._twins(layer) for layer in (network.head, loss))
        self.own = self._twins(network.encoder, ("G", "PQ"))

    def _twins(self, layer, names=None):
        found = {}
        for name, ours in layer.parameters().items() if layer else []:
            if names is None or name in names:
                found[name] = nn.Parameter(torch.tensor(ours.value))
                self._twin(ours, found[name], np.asarray)
        return found

    def _twin(self, ours, theirs, order):
        theirs.data.copy_(torch.tensor(order(ours.value)))
        self.twins[ours] = theirs, order

    def _read(self, cell, x):
        if self.settings.encoder != "irnn":
            return cell(x)[0]
        states = list(torch.nn.functional.linear(x, cell.weight_ih_l0, cell.bias_ih_l0).unbind())
        for t in range(1, len(states)):  # nn.RNN has no linear form
            states[t] = torch.addmm(states[t], states[t - 1], cell.weight_hh_l0.T)
        return torch.stack(states)

    def encode(self, rows, lengths, mask=None, with_tokens=False):
        x = self.table(rows) if mask is None else self.table(rows) * mask
        texts, steps = torch.arange(rows.shape[1]), torch.arange(rows.shape[0])[:, None]
        residual, real = self.settings.encoder == "residual", steps < lengths
        norm = (x.square().sum(2, keepdim=True) + 1e-12).sqrt() if residual else None
        read = x * (INPUT_LENGTH / norm) if residual else x
        states = [self._read(self.cells[0], read)]
        if len(self.cells) == 2:
            mirror = torch.where(real, lengths - 1 - steps, steps)
            states.append(self._read(self.cells[1], read[mirror, texts]))
        if residual:
            h = (
                torch.cat([states[0], *(h[mirror, texts] for h in states[1:])], 2)
                * real[:, :, None]
            )
            w = (0.5 + torch.sigmoid(h @ self.own["G"])) * real
            p, q = (h.sum(0) @ self.own["PQ"]).chunk(2, 1)
            y = (w[:, :, None] * x).sum(0) * (1 + q / lengths[:, None]) + CORRECTION * p
        else:
            y = torch.cat([h[lengths - 1, texts] for h in states], 1)
        if self.settings.curve == "power":
            y = y / (y.square().sum(1, keepdim=True) + 1e-12).sqrt()
        if with_tokens:
            p, q = (h @ self.own["PQ"]).chunk(2, 2)
            return y, w[:, :, None] * x * (1 + q) + CORRECTION * p
        return y

    def forward(self, rows, lengths, mask=None):
        """Raw scores of text 2p against text 2p + 1."""
        y = self.encode(rows, lengths, mask)
        d = (y[0::2] - y[1::2]).abs().sum(1)
        if self.settings.curve == "exp":
            return torch.exp(-d)
        d = (d * (np.pi / (4 * y.shape[1])) ** 0.5).clamp(min=1e-20)
        return 1 - self.head["log_a"].exp() * d ** (1 + self.head["log_excess"].exp())


class TorchTrainer:
    def __init__(self, network, table, settings, summed_loss=squared_error, our_loss=None):
        self.model = TorchNetwork(network, table, settings, our_loss)
        self.settings, self.summed_loss = settings, summed_loss
        self.dense = [theirs for theirs, _ in self.model.twins.values()]
        if settings.optimizer == "adam":
            self.optimizers = [torch.optim.Adam(self.dense, settings.lr, fused=True)]
        else:
            self.optimizers = [torch.optim.Adadelta(self.dense, settings.lr, rho=0.95, eps=1e-6)]
        if settings.vector_lr:
            self.optimizers.append(
                torch.optim.SparseAdam([self.model.table.weight], settings.vector_lr)
            )

    def step(self, rows, lengths, labels, mask=None, *more):
        """-> the summed loss, as `Stepper.step` gives it."""
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        loss = self.summed_loss(self.model, rows, lengths, labels, mask, *more) / len(labels)
        loss.backward()
        grads = [parameter.grad for parameter in self.dense]
        if self.settings.vector_lr:
            self.model.table.weight.grad = self.model.table.weight.grad.coalesce()
            grads.append(self.model.table.weight.grad._values())
        norm = float(torch.nn.utils.get_total_norm(grads))
        if norm > self.settings.clip:
            torch._foreach_mul_(grads, self.settings.clip / norm)
        for optimizer in self.optimizers:
            optimizer.step()
        return loss.item() * len(labels)
