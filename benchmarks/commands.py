"""Whole processes, as users start them: time and peak memory."""

import csv
import tempfile
from pathlib import Path

import numpy as np

import npsim
from benchmarks import corpora
from benchmarks.harness import process, report


def cli(folder, command, **environment):
    return process("-m", "npsim", *command.split(), cwd=folder, **environment)


def show(job, *runs):
    print(
        f"| {job} | | "
        + "; ".join(f"{name} {seconds:.2f} s, {peak:,.0f} MB" for name, (seconds, peak) in runs)
        + " |",
        flush=True,
    )


def write_texts(folder, name, texts):
    Path(folder, name).write_text("\n".join(texts), encoding="utf-8")


def write_pairs(folder, name, texts):
    """Pairs that overlap by a random amount, labelled with that amount."""
    rng = np.random.default_rng(0)
    with open(Path(folder, name), "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["a", "b", "label"])
        for a, b, label in zip(
            texts[::2], texts[1::2], rng.integers(0, 6, len(texts)).tolist(), strict=False
        ):
            writer.writerow([a, " ".join(a.split()[: 2 * label] + b.split()[2 * label :]), label])


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        show(
            "first `npsim train`, compiling",
            ("CLI", cli(folder, "train -o m", NUMBA_CACHE_DIR=folder)),
        )
        show("`npsim train sick`", ("CLI", min(cli(folder, "train sick -o m") for _ in range(3))))
        show(
            "`npsim train sick --preset best`",
            ("CLI", cli(folder, "train sick --preset best -o best")),
        )
        runs = {
            "npsim": ("-m", "npsim", "score", "a", "b"),
            "npsim -m": ("-m", "npsim", "score", "a", "b", "-m", "m"),
            "import torch": ("-c", "import torch"),
        }
        rounds = [
            {name: process(*arguments, cwd=folder)[0] for name, arguments in runs.items()}
            for _ in range(8)
        ]
        report(
            "`npsim score a b`, whole process",
            {name: min(seconds[name] for seconds in rounds) for name in runs},
        )


def large_vectors(rows=2_000_000):
    """A text file the size of glove.840B. The values repeat, which saves no reading."""
    numbers = " ".join(f"{value:.5f}" for value in np.random.default_rng(0).normal(0, 0.4, 300))
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder, "large.txt"), "w") as file:
            file.writelines(f"word{k} {numbers}\n" for k in range(rows))
        command = "train --preset paper --epochs 1 --vectors large.txt"
        show(f"`train` with a text file of {rows:,} vectors", ("CLI", cli(folder, command)))


def every_command():
    """Each through the CLI and through Python."""
    jobs = {
        "train pairs.csv --epochs 2 -o new": "train('pairs.csv', epochs=2, output='new')",
        "tune pairs.csv --epochs 1 --trials 4": "tune('pairs.csv', epochs=1, trials=4)",
        "eval pairs.csv -m m": "evaluate('m', 'pairs.csv')",
        "score --pairs pairs.csv -m m -o s.csv": "score_pairs('pairs.csv', 'm', output='s.csv')",
        "embed texts.txt -m m -o out.npy": "embed('texts.txt', 'm', output='out.npy')",
        "index texts.txt -m m -o index": "index('texts.txt', 'm', output='index')",
        "search dog --corpus index -m m": "search('dog', 'index', 'm')",
        "dedupe texts.txt -m m -o out.csv": "dedupe('texts.txt', 'm', output='out.csv')",
        "match texts.txt -o out.csv": "match('texts.txt', output='out.csv')",
        "cluster texts.txt -o out.csv": "cluster('texts.txt', output='out.csv')",
        "classify texts.txt -m teams -o c.csv": "classify('texts.txt', 'teams', output='c.csv')",
    }
    single = {
        "explain cats dogs -m m": "explain('cats', 'dogs', 'm')",
        "trace cats dogs -m m": "trace('cats', 'dogs', 'm')",
        "export -m m -o m.onnx": "export('m', 'm.onnx')",
        "gradcheck": "gradcheck()",
    }
    with tempfile.TemporaryDirectory() as folder:
        npsim.train("stsb", output=Path(folder, "m"))
        tickets = Path(__file__).parents[1] / "examples/support/sorted.csv"
        npsim.train(tickets, output=Path(folder, "teams"))

        def both(command, call):
            return ("CLI", cli(folder, command)), (
                "Python",
                process("-c", f"import npsim; npsim.{call}", cwd=folder),
            )

        for count in (10_000, 100_000):
            write_texts(folder, "texts.txt", corpora.glosses()[:count])
            write_pairs(folder, "pairs.csv", corpora.glosses()[:count])
            for command, call in jobs.items():
                show(f"`{command.split()[0]}`, {count:,} texts", *both(command, call))
        for command, call in single.items():
            show(f"`{command.split()[0]}`", *both(command, call))


def scaling():
    texts = corpora.many_texts(1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        npsim.train("stsb", output=Path(folder, "m"))
        for count in (100_000, 1_000_000):
            write_texts(folder, "texts.txt", texts[:count])
            show(
                f"{count:,} texts",
                *(
                    (name, cli(folder, f"{name} texts.txt -m m -o {out}"))
                    for name, out in (("embed", "out.npy"), ("dedupe", "out.csv"))
                ),
            )
        for count in (20_000, 200_000):
            write_pairs(folder, "pairs.csv", texts[: 2 * count])
            show(
                f"train, {count:,} pairs",
                ("one epoch", cli(folder, "train pairs.csv --epochs 1 -o new")),
            )
        giant = " ".join(" ".join(texts[:10_000]).split()[:75_000])
        for name, extra in (
            ("10,000 short texts", []),
            ("the same and one of 100,000 tokens", [giant]),
        ):
            write_texts(folder, "texts.txt", texts[:5000] + extra + texts[5000:10_000])
            show(name, ("embed", cli(folder, "embed texts.txt -m m -o out.npy")))
