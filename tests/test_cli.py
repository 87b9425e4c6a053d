import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import npsim
from npsim.cli import main
from npsim.nn import ops
from npsim.tables.layout import Layout
from npsim.training.config import TrainConfig


def python(program, **environment):
    return subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )


def test_help_loads_nothing_heavy():
    program = """
import sys, npsim.cli
npsim.cli.main(["train", "--help"], standalone_mode=False)
print(*sys.modules)
"""
    assert {"click", "numba", "numpy"} & set(python(program).stdout.split()) == {"click"}


@pytest.mark.parametrize("command", main.commands)
def test_every_command_has_help(command, run):
    assert "Usage:" in run(command, "--help").stdout


def test_train_without_arguments_never_replaces_a_model(run, write):
    result = run("train")
    assert "sample" in result.stderr and "Try next" in result.stderr
    assert result.stdout == "Saved model.safetensors\n"
    write("model.safetensors", "old")
    assert run("train", "--epochs", 1).stdout == "Saved model-2.safetensors\n"
    assert Path("model.safetensors").read_text() == "old"
    score = json.loads(
        run("score", "a cat", "a dog", "-m", "model-2.safetensors", "--json").stdout
    )["score"]
    assert score == npsim.load("model-2.safetensors").score("a cat", "a dog")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train missing.csv -o old", 1, "missing.csv"),
        ("train old -o old", 1, "also an input"),
        ("train -o nowhere/m", 1, "does not exist"),
        ("train sick:everything", 1, "split"),
        ("score a b -m old", 1, "not an npsim model"),
        ("score a b -m missing", 1, "no such model"),
        ("eval .", 1, "directory"),
        ("train --lr -1", 2, "lr must be above 0"),
        ("train --lr nan", 2, "finite"),
        ("train --encoder gpt", 2, "lstm"),
        ("score a", 2, "two texts"),
        ("dedupe old --threshold 90", 2, "0 to 1"),
        ("dedupe old -o out.doc", 2, "extension"),
    ],
)
def test_a_mistake_gets_one_message(arguments, status, message, run, write):
    write("old", "old")
    result = run(*arguments.split(), status=status)
    assert message in result.stderr and not result.stdout
    assert os.listdir() == ["old"] and Path("old").read_text() == "old"


def test_paper_says_whether_its_vectors_are_the_paper_s(run):
    assert "not the paper's vectors" in run("train", "--preset", "paper", "--epochs", 1).stderr


def test_gradcheck_passes_and_can_fail(run, monkeypatch):
    assert all(
        finding["error"] < 1e-6
        for finding in json.loads(run("gradcheck", "--json").stdout)["findings"]
    )
    monkeypatch.setattr(
        "npsim.nn.network.unit_backward", lambda *saved: 1.001 * ops.unit_backward(*saved)
    )
    assert "is wrong" in run("gradcheck", "--preset", "default", status=1).stdout


def test_plots_are_written(run):
    run("train", "--epochs", 2, "--plot", "a.png")
    run("gradcheck", "--preset", "paper", "--plot", "b.png")
    run("trace", "costs $5 or $x^", "a dog", "-m", "model.safetensors", "--plot", "c.png")
    assert all(Path(f"{name}.png").read_bytes().startswith(b"\x89PNG") for name in "abc")


def test_the_shell_completes_encoders():
    words = {
        "_NPSIM_COMPLETE": "bash_complete",
        "COMP_WORDS": "npsim train --encoder re",
        "COMP_CWORD": "3",
    }
    assert python(
        "import npsim.cli; npsim.cli.main(prog_name='npsim')", **words
    ).stdout.split() == ["plain,residual"]


def test_it_runs_where_no_cache_can_be_written():
    program = """
import numba.core.caching as caching, npsim.cli
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
npsim.cli.main(["score", "a cat", "a cat"])
"""
    result = python(program)
    assert result.stdout == "1.0000\n" and "NUMBA_CACHE_DIR" in result.stderr


@pytest.fixture
def kernels():
    """Each kernel's name in its module, and the Numba function behind it."""
    from numba.core.dispatcher import Dispatcher

    npsim.gradcheck("best"), npsim.load().score("a cat", "a dog")
    modules = [module for name, module in sys.modules.items() if name.startswith("npsim.")]
    found = {
        item: compiled
        for module in modules
        for item in filter(callable, vars(module).values())
        for compiled in (item, getattr(item, "__wrapped__", None))
        if isinstance(compiled, Dispatcher)
    }
    assert len(found) > 25
    return found


def test_a_kernel_calls_only_kernels_of_its_own_file(kernels):
    """Numba's cache would not notice a change in the other file."""
    for compiled in kernels.values():
        function = compiled.py_func
        named = filter(callable, map(function.__globals__.get, function.__code__.co_names))
        assert {item.__module__ for item in named if item in kernels} <= {function.__module__}


def test_every_kernel_that_returns_a_tuple_is_interruptible(kernels):
    from numba.types import BaseTuple

    wrapped = [
        item is not compiled
        for item, compiled in kernels.items()
        if any(isinstance(each.return_type, BaseTuple) for each in compiled.nopython_signatures)
    ]
    assert len(wrapped) > 8 and all(wrapped)


@pytest.mark.parametrize("name", main.commands)
def test_every_option_is_a_keyword(name):
    functions = {
        "eval": ["evaluate"],
        "score": ["score_pairs"],
        "search": ["search", "search_file"],
        "tune": ["tune", "train"],
    }.get(name, [name])
    callees = [TrainConfig, Layout, *(getattr(npsim, function) for function in functions)]
    keywords = {keyword for callee in callees for keyword in inspect.signature(callee).parameters}
    options = {
        max(option.opts, key=len).lstrip("-").replace("-", "_")
        for option in main.commands[name].params
        if option.param_type_name == "option"
    }
    assert options - keywords <= {"json", "from"}  # `from` is reserved, so it is `from_model`


def test_texts_are_not_expanded_on_windows(monkeypatch):
    seen = {}
    monkeypatch.setattr("click.Group.main", lambda self, **keywords: seen.update(keywords))
    main()
    assert seen == {"windows_expand_args": False}


def test_each_interface_names_a_setting_in_its_own_way(run, write):
    write("t.csv", "Produkt\nRed shoes\nBlue shirt\nGreen hat\n")
    assert "Pass --header or --no-header" in run("dedupe", "t.csv", status=1).stderr
    with pytest.raises(npsim.NpsimError, match="Pass header=True or header=False"):
        npsim.dedupe("t.csv")
    write("two.csv", "subject,body\nlate,it is late\n")
    assert (
        "--against-column" in run("dedupe", "-", "--against", "two.csv", stdin="a", status=1).stderr
    )
