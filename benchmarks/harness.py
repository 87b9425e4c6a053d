"""Time contenders fairly on a noisy machine, and print the result."""

import contextlib
import gc
import os
import subprocess
import sys
import time

import numpy as np
from threadpoolctl import threadpool_info

from npsim.runtime.threads import cores


def race(contenders, rounds=5):
    """The least seconds of each, with the runs interleaved.

    A contender is a function, or (prepare, function): what `prepare` returns is passed to the
    function, and is not timed.
    """
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, contender in contenders.items():
            prepare, run = contender if isinstance(contender, tuple) else (None, contender)
            arguments = [prepare()] if prepare else []
            gc.collect()
            time.sleep(0.15)  # lets the last contender's threads stop spinning
            start = time.perf_counter()
            run(*arguments)
            best[name] = min(best[name], time.perf_counter() - start)
    return best


@contextlib.contextmanager
def busy_cores():
    spinning = [subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(cores())]
    try:
        yield
    finally:
        for each in spinning:
            each.kill()


def recall(found, exact):
    """The share of hits that score as well as exact search's last."""
    pairs = zip(found, exact, strict=True)
    return np.mean([[hit.score >= best[-1].score - 1e-6 for hit in hits] for hits, best in pairs])


def shown(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.01 else f"{seconds * 1e6:,.0f} µs"


def report(job, seconds):
    """The ratio is that of the fastest peer to "npsim", which uses its default threads."""
    peers = {name: value for name, value in seconds.items() if not name.startswith("npsim")}
    ratio = f"{min(peers.values()) / seconds['npsim']:.1f}x" if peers else ""
    others = {name: value for name, value in seconds.items() if name != "npsim, 1 thread"}
    times = "; ".join(f"{name} {shown(value)}" for name, value in others.items())
    if alone := seconds.get("npsim, 1 thread"):
        times += f". {cores()} cores gain {alone / seconds['npsim']:.1f}x"
    print(f"| {job} | {ratio} | {times} |", flush=True)


def process(*arguments, cwd=None, **environment):
    """Run Python in a fresh process. -> seconds, peak MB"""
    # A child starts with its parent's peak, so a small parent stands in between.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", measure, sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment
    )
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def blas_kernels():
    found = (
        f"{pool['internal_api']} {pool['version']} {pool.get('architecture')}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )
    return ", ".join(sorted(set(found)))
