"""Only U is wrong, so dz is right, and the fault is in the line that makes dU.

U multiplies the state before the step, h[t], not the one after it.
"""

import inspect

from exercises import find_the_bug

if __name__ == "__main__":
    source = inspect.getsource(find_the_bug.backward)
    mended = dict(vars(find_the_bug))
    exec(source.replace("np.outer(h[t + 1], dz)", "np.outer(h[t], dz)"), mended)
    find_the_bug.main(mended["backward"])
