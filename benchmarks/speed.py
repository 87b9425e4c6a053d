"""Every timing: python -m benchmarks.speed [JOB ...]"""

import os
import pkgutil
import subprocess
import sys

JOBS = {
    "train": "training:headline",
    "train-others": "training:others",
    "encode-paper": "inference:paper",
    "encode-mean": "inference:mean",
    "encode-base": "inference:against_minilm",
    "latency": "inference:latency",
    "search": "retrieval:search",
    "recall": "retrieval:recall_by_model",
    "dedupe": "retrieval:dedupe",
    "dedupe-recall": "retrieval:dedupe_recall",
    "start-up": "commands:start_up",
    "vectors": "commands:large_vectors",
    "commands": "commands:every_command",
    "scaling": "commands:scaling",
    "kernel": "kernel:steps",
}

if __name__ == "__main__":
    chosen = sys.argv[1:] or list(JOBS)
    if unknown := set(chosen) - set(JOBS):
        sys.exit(f"Unknown job {', '.join(unknown)}. Choose among: {', '.join(JOBS)}")
    if len(chosen) > 1:  # a process each, so that one peer's threads cannot slow the next job
        sys.exit(
            max(subprocess.call([sys.executable, "-m", "benchmarks.speed", job]) for job in chosen)
        )
    if chosen == ["search"]:
        # FAISS ships an old OpenBLAS, which takes a new processor for an ancient one. Tell it.
        import numpy  # noqa: F401
        from threadpoolctl import threadpool_info

        os.environ.setdefault("OPENBLAS_CORETYPE", threadpool_info()[0].get("architecture") or "")
    pkgutil.resolve_name(f"benchmarks.{JOBS[chosen[0]]}")()

    from benchmarks.harness import blas_kernels
    from npsim.runtime.threads import cores

    print(f"{chosen[0]}: {cores()} cores; BLAS: {blas_kernels()}")
