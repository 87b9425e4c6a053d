"""Write a GRU's backward pass. Once it is right, this file trains a model with it.

    (a) r = σ(x W_r + h_prev U_r)              how much of the past to read
    (b) u = σ(x W_u + h_prev U_u)              how much to update
    (c) g = tanh(x W_g + (r h_prev) U_g)       the candidate
    (d) h = u g + (1 - u) h_prev

Follow npsim/nn/lstm_numpy.py: undo (d), (c), (b), then (a). h_prev is used four times, so its
gradient has four terms.
"""

import numpy as np

import npsim
from exercises import require
from npsim.nn.arrays import Encoded
from npsim.nn.encoders import Encoder
from npsim.nn.layer import Parameter
from npsim.nn.lstm_numpy import sigmoid


def step_forward(x, h_prev, w):
    """x: (D,); h_prev: (H,); w: the six weights by name -> h: (H,)"""
    r = sigmoid(x @ w["W_r"] + h_prev @ w["U_r"])  # (a)
    u = sigmoid(x @ w["W_u"] + h_prev @ w["U_u"])  # (b)
    g = np.tanh(x @ w["W_g"] + (r * h_prev) @ w["U_g"])  # (c)
    return u * g + (1 - u) * h_prev, (x, h_prev, r, u, g)  # (d)


def step_backward(dh, saved, w, grads):
    """Add each weight's gradient into grads[name].  dh: (H,) -> dx: (D,), dh_prev: (H,)"""
    x, h_prev, r, u, g = saved
    return np.zeros_like(x), np.zeros_like(h_prev)  # YOUR CODE


class GRU(Encoder):
    """The loop over texts and time, which is written for you. The sentence is the last state."""

    step_backward = staticmethod(step_backward)

    def __init__(self, D, spec, rng):
        self.width = H = spec.hidden
        for k in "rug":
            setattr(self, f"W_{k}", Parameter(rng.normal(0, spec.init_scale, (D, H))))
            setattr(self, f"U_{k}", Parameter(rng.normal(0, spec.init_scale, (H, H))))

    def forward(self, batch):
        w = {name: parameter.value for name, parameter in self.parameters().items()}
        sentences, texts = [], []
        for rows in np.split(batch.rows, batch.starts[1:-1]):
            h, steps = np.zeros(self.width, batch.x.dtype), []
            for row in rows:
                h, saved = step_forward(batch.x[row], h, w)
                steps.append((row, saved))
            sentences.append(h)
            texts.append(steps)
        return Encoded(np.array(sentences)), (batch.x, w, texts)

    def backward(self, dy, saved):
        x, w, texts = saved
        grads = {name: parameter.grad for name, parameter in self.parameters().items()}
        dx = np.zeros_like(x)
        for dh, steps in zip(dy.sentences, texts, strict=True):
            for row, saved_step in reversed(steps):
                dx_t, dh = self.step_backward(dh, saved_step, w, grads)
                dx[row] += dx_t
        return dx


def main(step_backward):
    GRU.step_backward = staticmethod(step_backward)
    npsim.register_encoder("gru", GRU)
    require(npsim.gradcheck(encoder="gru")["encoder gru"])
    print("Training on the bundled sample...")
    for epoch in npsim.train(preset="paper", encoder="gru", hidden=16, epochs=3).history:
        print("epoch {epoch}: loss {loss:.3f}, dev {metric} {dev:.3f}".format(**epoch))


if __name__ == "__main__":
    main(step_backward)
