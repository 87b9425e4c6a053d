import numpy as np

from exercises.gru import main


def step_backward(dh, saved, w, grads):
    x, h_prev, r, u, g = saved
    dz_g = dh * u * (1 - g**2)  # (d), then (c)
    dread = w["U_g"] @ dz_g  # the gradient of r h_prev
    dz_u = dh * (g - h_prev) * u * (1 - u)  # (d), then (b)
    dz_r = dread * h_prev * r * (1 - r)  # (a)
    dx = 0
    for k, dz, past in (("g", dz_g, r * h_prev), ("u", dz_u, h_prev), ("r", dz_r, h_prev)):
        grads[f"W_{k}"] += np.outer(x, dz)
        grads[f"U_{k}"] += np.outer(past, dz)
        dx = dx + w[f"W_{k}"] @ dz
    return dx, dh * (1 - u) + dread * r + w["U_u"] @ dz_u + w["U_r"] @ dz_r


if __name__ == "__main__":
    main(step_backward)
