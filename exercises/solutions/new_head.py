import numpy as np

from exercises.new_head import Gaussian, main
from npsim.nn.arrays import Encoded


class Solved(Gaussian):
    def backward(self, draw, saved):
        y, left, right, gap, raw = saved
        dsum = -raw * draw
        self.w.grad += dsum @ gap**2
        dgap, dy = 2 * dsum[:, None] * self.w.value * gap, np.zeros_like(y)
        np.add.at(dy, left, dgap)
        np.add.at(dy, right, -dgap)
        return Encoded(dy)


if __name__ == "__main__":
    main(Solved)
