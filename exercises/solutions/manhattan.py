import numpy as np

from exercises.manhattan import forward, main


def backward(dscore, a, b):
    dd = -forward(a, b) * dscore  # (11')
    da = dd[:, None] * np.sign(a - b)  # (10')
    return da, -da


if __name__ == "__main__":
    main(backward)
