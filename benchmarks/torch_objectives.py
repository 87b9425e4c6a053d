"""The alignment head, and the losses of `distill` and of categories, in PyTorch."""

import torch
from torch.nn import functional

from npsim.nn import align


def squared_error(model, rows, lengths, labels, mask):
    return (model(rows, lengths, mask) - labels).square().sum()


def logistic(model, rows, lengths, labels, mask):
    z = model.loss["log_k"].exp() * (model(rows, lengths, mask) - model.loss["middle"])
    return functional.binary_cross_entropy_with_logits(z, labels, reduction="sum")


def aligned(model, rows, lengths, labels, mask, shared):
    """The peer gets its `shared` n-grams ready made, though npsim counts them in every step."""
    weights = model.head
    y, v = model.encode(rows, lengths, mask, with_tokens=True)
    v, other = v.transpose(0, 1), torch.arange(len(y)) ^ 1
    real = torch.arange(v.shape[1]) < lengths[:, None]
    norm = (v.square().sum(2) + 1e-12).sqrt()
    u = v / norm[:, :, None]
    dots = u[0::2] @ u[1::2].transpose(1, 2)
    dots = torch.stack([dots, dots.transpose(1, 2)], 1).flatten(0, 1)
    m, partner = dots.masked_fill(~real[other, None], -2).max(2)
    w = norm / (norm * real).sum(1, keepdim=True)
    features = torch.stack([m - align.CENTRE, m**4 - align.CENTRE, (w * lengths[:, None]).log()], 2)
    z = features @ weights["comparison.C.W"] + weights["comparison.C.b"]
    z = z + u @ weights["comparison.A"] - (u @ weights["comparison.B"])[other[:, None], partner]
    matched = ((w * real)[:, :, None] * torch.cat([features[:, :, :1], z.tanh()], 2)).sum(1)
    cosine = (y * y[other]).sum(1, keepdim=True)
    summary = torch.cat([matched, cosine - align.CENTRE, align.FEATURE_GAIN * shared], 1)
    both = torch.cat([summary, summary[other], align.FEATURE_GAIN * (y - y[other]).abs()], 1)
    judged = align.JUDGE_GAIN * (both @ weights["judge.W"] + weights["judge.b"]).tanh()
    halves = torch.cat([summary, judged], 1) @ weights["verdict.W"] + weights["verdict.b"]
    return (halves[0::2, 0] + halves[1::2, 0] - labels).square().sum()


def agreement(model, rows, lengths, targets, mask):
    y, own = model.encode(rows, lengths, mask), torch.eye(len(lengths), dtype=torch.bool)
    scores, wanted, ours = y @ y.T, targets[:, 0], model.our_loss

    def log_shares(z):
        return z.masked_fill(own, -1e4).log_softmax(1)

    error = (log_shares(targets[:, 1] / ours.focus).exp() * (scores - wanted).square()).sum()
    log_p, log_q = log_shares(wanted / ours.temperature), log_shares(scores / ours.temperature)
    return ours.error_weight * error + (log_p.exp() * (log_p - log_q)).sum()


def categories(model, rows, lengths, targets, mask):
    ours, y = model.our_loss, model.encode(rows, lengths, mask)
    z = ours.sharpness * y @ functional.normalize(model.loss["centres"]).T
    z = functional.pad(
        z + torch.from_numpy(ours.head_starts), (0, 1), value=ours.sharpness * ours.none
    )
    return functional.cross_entropy(z, targets, reduction="sum")
