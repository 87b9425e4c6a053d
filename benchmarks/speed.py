"""Every timing, as the tables of docs/speed.md: python -m benchmarks.speed [JOB ...]"""

import os
import pkgutil
import subprocess
import sys

SECTIONS = {
    "Training": {
        "train": "training:headline",
        "objectives": "training:objectives",
        "ensemble": "training:ensemble",
        "train-others": "training:others",
        "study": "study:steps",
        "busy": "training:busy",
    },
    "The kernel": {"kernel": "kernel:steps"},
    "Distance from the peak": {"peak": "kernel:peaks"},
    "Encoding": {
        "encode-base": "inference:against_minilm",
        "encode-mean": "inference:mean",
        "encode-paper": "inference:paper",
        "latency": "inference:latency",
    },
    "Search, dedupe and the other jobs": {
        "search": "retrieval:search",
        "dedupe": "retrieval:dedupe",
        "documents": "retrieval:dedupe_documents",
        "match": "matching:timed",
        "sorting": "sorting:timed_jobs",
    },
    "Serving": {name: f"serving:{name}" for name in ("embeddings", "load", "kills", "growth")},
    "Whole commands": {
        "start-up": "commands:start_up",
        "commands": "commands:every_command",
        "scaling": "commands:scaling",
    },
}
JOBS = {name: home for jobs in SECTIONS.values() for name, home in jobs.items()}
# These run only if they are named.
JOBS |= {
    "vectors": "commands:large_vectors",
    "recall": "retrieval:recall_by_model",
    "dedupe-recall": "retrieval:dedupe_recall",
}


def run(job):
    if job == "search":
        # FAISS ships an old OpenBLAS, which takes a new processor for an ancient one. Tell it.
        import numpy  # noqa: F401
        from threadpoolctl import threadpool_info

        os.environ.setdefault("OPENBLAS_CORETYPE", threadpool_info()[0].get("architecture") or "")
    pkgutil.resolve_name(f"benchmarks.{JOBS[job]}")()


def run_apart(jobs):
    """Each has a process of its own, so that one peer's threads cannot slow the next job."""
    return max(subprocess.call([sys.executable, "-m", "benchmarks.speed", job]) for job in jobs)


def run_all():
    from benchmarks.harness import blas_kernels
    from npsim.runtime.threads import cores

    print(f"{cores()} cores; BLAS: {blas_kernels()}")
    status = 0
    for title, jobs in SECTIONS.items():
        print(f"\n## {title}\n\n| Job | Ratio | Measured |\n|---|---|---|", flush=True)
        status = max(status, run_apart(jobs))
    return status


if __name__ == "__main__":
    chosen = sys.argv[1:]
    if unknown := set(chosen) - set(JOBS):
        sys.exit(f"Unknown job {', '.join(unknown)}. Choose among: {', '.join(JOBS)}")
    sys.exit(run(*chosen) if len(chosen) == 1 else run_apart(chosen) if chosen else run_all())
