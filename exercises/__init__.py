"""Exercises in backpropagation: see README.md."""

import sys


def require(report):
    """Show a checker's report, and stop unless every gradient is right."""
    print(report)
    if not report.ok:
        sys.exit("Not yet.")
    print("Right.")
