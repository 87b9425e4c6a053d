"""The paper's model in JAX: one jitted step over `lax.scan`, from npsim's weights."""

import jax
import jax.numpy as jnp
import optax


class JaxTrainer:
    def __init__(self, network, table, settings):
        cell = network.encoder.stack.levels[0].cells[0]
        self.weights = tuple(
            jnp.array(parameter.value) for parameter in (cell.input.W, cell.U, cell.input.b)
        )
        optimizer = optax.chain(optax.clip_by_global_norm(settings.clip), optax.adam(settings.lr))
        self.state, self.table = optimizer.init(self.weights), jnp.array(table)

        def loss(weights, table, rows, lengths, labels, mask):
            W, U, b = weights

            def step(state, wx):
                g, i, f, o = jnp.split(wx + state[0] @ U, 4, axis=1)
                c = jax.nn.sigmoid(i) * jnp.tanh(g) + jax.nn.sigmoid(f) * state[1]
                h = jax.nn.sigmoid(o) * jnp.tanh(c)
                return (h, c), h

            zeros = jnp.zeros((rows.shape[1], len(U)))
            y = jax.lax.scan(step, (zeros, zeros), (table[rows] * mask) @ W + b)[1][
                lengths - 1, jnp.arange(len(lengths))
            ]
            return jnp.mean((jnp.exp(-abs(y[0::2] - y[1::2]).sum(1)) - labels) ** 2)

        def update(weights, state, *batch):
            value, grads = jax.value_and_grad(loss)(weights, *batch)
            moves, state = optimizer.update(grads, state)
            return optax.apply_updates(weights, moves), state, value

        self.update = jax.jit(update, donate_argnums=(0, 1))

    def step(self, rows, lengths, labels, mask):
        self.weights, self.state, loss = self.update(
            self.weights, self.state, self.table, rows, lengths, labels, mask
        )
        return loss * len(labels)
