"""Ctrl-C can come at any moment. It must stay a KeyboardInterrupt, and cost the user nothing."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import npsim
from npsim.nn.lstm import lstm_forward
from npsim.nn.packing import pack
from npsim.training import train as training
from npsim.training.dev import Dev
from npsim.training.finishing import Finisher

needs_signals = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def interrupt_once(monkeypatch, owner, name, call=1):
    """Raise KeyboardInterrupt in place of one call of a method."""
    method, calls = getattr(owner, name), []

    def interrupted(*arguments):
        calls.append(name)
        if len(calls) == call:
            raise KeyboardInterrupt
        return method(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


@needs_signals
def test_a_signal_inside_a_kernel_is_a_keyboard_interrupt():
    packed = pack(np.zeros(5000, np.int64), np.array([0, 5000]), 1)
    arguments = np.ones((1, 200), np.float32), np.ones((50, 200), np.float32), packed
    lstm_forward(*arguments)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(10):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                for _ in range(10_000):
                    lstm_forward(*arguments)
    finally:
        signal.signal(signal.SIGALRM, before)


def test_a_signal_while_compiling_is_a_keyboard_interrupt(tmp_path):
    program = """
import signal, sys, npsim.cli

def interrupt_inside_llvm(frame, event, argument):
    hook = frame.f_code.co_name == "_object_compiled_hook"
    if hook and "_scan" in frame.f_locals["ll_module"].name:
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setprofile(interrupt_inside_llvm)
npsim.cli.main(["score", "a cat", "a dog"])
"""
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", program], env=empty_cache, capture_output=True, text=True
    )
    assert result.returncode == 130 and "Traceback" not in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [(Dev, "run", 3), (Finisher, "trained", 1), (Dev, "beats", 1), (training, "saved", 1)],
)
def test_the_best_epoch_is_saved_at_every_stage(owner, name, call, rows, here, monkeypatch):
    expected = npsim.train(rows, epochs=2, from_model="mean").score(
        "the door is locked", "it is not locked"
    )
    interrupt_once(monkeypatch, owner, name, call)
    with pytest.raises(KeyboardInterrupt) as stopped:
        npsim.train(rows, epochs=3 if name == "run" else 2, from_model="mean", output="m")
    assert os.listdir() == ["m"]
    for model in stopped.value.model, npsim.load("m"):
        assert model.score("the door is locked", "it is not locked") == pytest.approx(expected)


def test_a_pretrained_model_survives_until_the_next_stage_has_an_epoch(rows, here, monkeypatch):
    interrupt_once(monkeypatch, Dev, "run", 2)
    with pytest.raises(KeyboardInterrupt):
        npsim.train(rows[:400], pretrain=rows[400:], epochs=1, output="m")
    assert npsim.load("m").is_trained


def test_an_interrupt_gives_blas_its_threads_back(models, texts, monkeypatch):
    models["default"].encode(texts)
    before = threadpool_info()
    wait = Future.result

    def wait_then_interrupt(future):
        monkeypatch.undo()
        wait(future)
        raise KeyboardInterrupt

    monkeypatch.setattr(Future, "result", wait_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        models["default"].encode(texts)
    assert threadpool_info() == before


@needs_signals
@pytest.mark.parametrize(
    ("stop", "existing", "saved"),
    [("SIGINT", False, "m"), ("SIGTERM", True, "m.partial"), ("SIGKILL", True, "m.partial")],
)
def test_a_stopped_run_leaves_its_best_epoch(stop, existing, saved, write, run):
    if existing:
        write("m", "old")
    program = """
import signal, npsim.cli, npsim.training.checkpoints
signal.signal(signal.SIGINT, signal.default_int_handler)
npsim.training.checkpoints.CHECKPOINT_SECONDS = 0
npsim.cli.main()
"""
    command = [sys.executable, "-c", program, *"train -o m --epochs 9999 --patience 9999".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch  3"))
        process.send_signal(getattr(signal, stop))
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == {"SIGINT": 130, "SIGTERM": 143, "SIGKILL": -9}[stop]
    assert not existing or Path("m").read_text() == "old"
    assert "Going on" in run("train", "--from", saved, "--epochs", 1).stderr


def test_a_thread_can_encode_after_the_main_thread_has_returned():
    program = """
import threading, npsim
model = npsim.load()

def late():
    threading.main_thread().join()
    print(len(model.encode(["a red bus"] * 10_000, threads=2)))

threading.Thread(target=late).start()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "10000\n", result.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_standard_output_is_no_traceback():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "npsim", "score", "a cat", "a dog"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and result.stderr.endswith("No space left on device\n")
