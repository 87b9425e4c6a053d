"""`npsim.export`: write a model's graph, and its tokeniser beside it."""

from pathlib import Path

from npsim.errors import NpsimError, UsageError
from npsim.model.builtin import as_model
from npsim.model.model import Model
from npsim.onnx.graph import build_graph
from npsim.onnx.tokenizer import tokenizer_json
from npsim.runtime.files import PathLike, write_bytes
from npsim.tables.overwriting import writes

MAX_BYTES = 2 * 10**9  # the format's own limit is 2 GiB


@writes("output", beside=".tokenizer.json")
def export(model: Model | PathLike | None, output: PathLike) -> tuple[Path, Path]:
    """Write NAME.onnx and NAME.tokenizer.json, and return both paths."""
    path = Path(output)
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"{path}: the extension must be .onnx.")
    beside = path.with_suffix(".tokenizer.json")
    model = as_model(model)
    spec = model.spec
    recurrent = spec.encoder == "residual" or (spec.encoder == "lstm" and spec.pooling == "last")
    if not (spec.encoder == "mean" or (recurrent and spec.layers == 1 and spec.output_gate)):
        raise NpsimError(
            "Only the mean, and the one-layer residual and lstm encoders of the presets, can be "
            "exported."
        )
    if 4 * model.vectors.table.size * len(model.members) > MAX_BYTES:
        raise NpsimError(
            "The vectors are over ONNX's limit of 2 GB. Train with a lower [[max_words]]."
        )
    graph, tokenizer = (
        build_graph(model).SerializeToString(),
        tokenizer_json(model.vectors.tokenizer),
    )
    write_bytes(beside, tokenizer.encode())
    write_bytes(path, graph)
    return path, beside
