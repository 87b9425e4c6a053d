"""all-MiniLM-L6-v2 as int8 ONNX, which reads a million texts in minutes."""

import functools

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from npsim.runtime.chunks import chunks
from npsim.runtime.threads import cores, run_all

MINILM = "Xenova/all-MiniLM-L6-v2"
BATCH = 32


@functools.cache
def _opened(threads: int) -> tuple[Tokenizer, onnxruntime.InferenceSession]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    graph = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    return tokenizer, onnxruntime.InferenceSession(graph, options)


def minilm(texts: list[str], batch: int = BATCH) -> np.ndarray:
    # A batch for each core is faster than all cores on one, if there are several batches.
    tokenizer, session = _opened(1 if len(texts) > batch else cores())
    lengths = [sum(each.attention_mask) for each in tokenizer.encode_batch_fast(texts)]
    vectors = np.empty((len(texts), 384), np.float32)

    def read(rows: list[int]) -> None:
        encoded = tokenizer.encode_batch_fast([texts[row] for row in rows])
        ids = np.array([each.ids for each in encoded])
        mask = np.array([each.attention_mask for each in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, inputs)[0]
        vectors[rows] = (states * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)

    run_all(read, list(chunks(np.argsort(lengths).tolist(), batch)), cores())
    return vectors
