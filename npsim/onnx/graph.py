"""A model's `encode` as an ONNX graph.

The graph takes `input_ids` and `attention_mask`, which are (B, T) int64 and padded on the right.
It gives `embedding`, which is (B, K) float32.
"""

from typing import Any

import numpy as np

from npsim.errors import missing_extra
from npsim.model.model import Model, Trained
from npsim.nn.encoders import Encoder
from npsim.nn.residual import CORRECTION, INPUT_LENGTH
from npsim.text import scripts
from npsim.text.tokenizers import LlamaPieces

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError as error:
    raise missing_extra("onnx", "Exporting") from error


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node and name its output. An input that is not a name becomes a constant."""
        names = [f"{operator}{len(self.nodes)}_{k}" for k in range(outputs)]
        self.nodes.append(
            helper.make_node(operator, list(map(self.named, inputs)), names, **attributes)
        )
        return names if outputs > 1 else names[0]

    def named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def unit(self, x: str) -> str:
        return self(
            "Div", x, self("Sqrt", self("Add", self("ReduceSumSquare", x, axes=[-1]), 1e-12))
        )


def build_graph(model: Model) -> Any:
    op = _Builder()
    # Time first; and one step of padding, as a batch of blank texts would have no steps at all.
    ids, mask = (
        op("Transpose", op("Pad", name, [0, 0, 0, 1])) for name in ("input_ids", "attention_mask")
    )
    tokenizer = model.vectors.tokenizer
    if isinstance(tokenizer, LlamaPieces) and tokenizer.rules > 1:
        ids = _hashed(op, tokenizer.pieces, op("Mul", ids, mask))
    lengths = op("Cast", op("ReduceSum", mask, [0], keepdims=0), to=TensorProto.INT32)
    mask = op("Unsqueeze", op("Cast", mask, to=TensorProto.FLOAT), [2])
    members = [_member(op, model, member, ids, mask, lengths) for member in model.members]
    joined = op("Mul", op("Concat", *members, axis=1), len(members) ** -0.5)
    op.nodes.append(helper.make_node("Identity", [joined], ["embedding"]))
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"])
        for name in ("input_ids", "attention_mask")
    ]
    embedding = helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["texts", None])
    graph = helper.make_graph(op.nodes, "npsim", inputs, [embedding], op.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _hashed(op: _Builder, pieces: scripts.Pieces, ids: str) -> str:
    """`Pieces.hashed` on ids of shape (T, B). Each flag is held as a 0 or a 1."""

    def flag(condition: str) -> str:
        return op("Cast", condition, to=TensorProto.INT64)

    def shifted(values: str, offset: int) -> str:
        padded = op("Pad", values, [scripts.BYTE_REACH, 0, scripts.BYTE_REACH + 1, 0])
        return op("Slice", padded, [scripts.BYTE_REACH + offset], [offset - scripts.BYTE_REACH - 1])

    foreign = op.named(pieces.foreign.astype(int))
    reach = op("Gather", pieces.reach, ids)
    starts_run = (pieces.begins_word | (pieces.reach == 0)).astype(int)
    run = op("Add", op("CumSum", op("Gather", starts_run, ids), 0), 1)
    hashable_run = op("Mul", run, flag(op("Greater", reach, 0)))
    code = near_foreign = op("Mul", ids, 0)
    for offset in range(-scripts.BYTE_REACH, scripts.BYTE_REACH + 1):
        same_run = op("Equal", shifted(hashable_run, offset), run)
        counts = op("And", same_run, op("GreaterOrEqual", reach, abs(offset)))
        neighbour = op("Mul", shifted(ids, offset), flag(counts))
        code = op("Mod", op("Add", op("Mul", code, scripts.MULTIPLIER), neighbour), scripts.MODULUS)
        near_foreign = op("Add", near_foreign, op("Gather", foreign, neighbour))
    choices = len(pieces.reach) - scripts.FIRST_WORDPIECE
    picked = op("Add", op("Mod", code, choices), scripts.FIRST_WORDPIECE)
    return op("Where", op("Greater", near_foreign, 0), picked, ids)


def _member(op: _Builder, model: Model, member: Trained, ids: str, mask: str, lengths: str) -> str:
    encoder: Any = member.network.encoder
    width = sum(len(cell.U.value) for cell in encoder.first_cells())
    x = op("Gather", member.table(model.vectors), ids)
    count = op("Max", op("ReduceSum", mask, [0], keepdims=0), 1.0)
    if model.spec.encoder == "mean":
        y = op("Div", op("ReduceSum", op("Mul", x, mask), [0], keepdims=0), count)
    elif model.spec.encoder == "lstm":
        last = _lstm(op, encoder, x, lengths, 1)[1]
        y = op("Reshape", op("Transpose", last, perm=[1, 0, 2]), [0, width])
    else:
        states = _lstm(op, encoder, op.unit(x), lengths, INPUT_LENGTH)[0]
        h = op("Reshape", op("Transpose", states, perm=[0, 2, 1, 3]), [0, 0, width])
        w = op(
            "Mul", op("Add", op("Sigmoid", op("MatMul", h, encoder.G.value[:, None])), 0.5), mask
        )
        total, h_sum = (op("ReduceSum", value, [0], keepdims=0) for value in (op("Mul", x, w), h))
        P, Q = np.hsplit(encoder.PQ.value, 2)
        scale = op("Add", op("MatMul", op("Div", h_sum, count), Q), 1.0)
        y = op("Add", op("Mul", total, scale), op("MatMul", h_sum, CORRECTION * P))
    return op.unit(y) if member.network.head.unit else y


def _lstm(op: _Builder, encoder: Encoder, x: str, lengths: str, scale: float) -> list[str]:
    def reordered(weights: Any) -> Any:  # npsim's columns g, i, f, o become ONNX's rows i, o, f, g
        g, i, f, o = np.split(weights.T, 4)
        return np.concatenate([i, o, f, g])

    cells = encoder.first_cells()
    W = [scale * reordered(cell.input.W.value) for cell in cells]
    U = [reordered(cell.U.value) for cell in cells]
    b = [np.append(reordered(cell.input.b.value), 0 * cell.input.b.value) for cell in cells]
    direction = "bidirectional" if len(cells) == 2 else "forward"
    return op(
        "LSTM",
        x,
        W,
        U,
        b,
        lengths,
        outputs=2,
        direction=direction,
        hidden_size=len(cells[0].U.value),
    )
