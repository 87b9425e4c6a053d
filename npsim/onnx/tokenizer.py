"""A model's tokeniser as a tokenizer.json, for the `tokenizers` library."""

import json
import re
from typing import Any

from npsim.text.tokenizers import LlamaPieces, Tokenizer, WholeTexts, WholeWords
from npsim.text.words import MARKS


def tokenizer_json(tokenizer: Tokenizer) -> str:
    """The steps of text/words.py in the `tokenizers` library's terms, ahead of its own."""

    def replace(pattern: str, content: str) -> dict[str, Any]:
        return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}

    mark = f"[{re.escape(MARKS)}]"
    alone = f"(?:(?<![0-9]){mark}|{mark}(?![0-9]))"
    normalizer = tokenizer.normalizer
    steps = [replace(old, new) for old, new in normalizer.before.items()]
    steps.append({"type": "NFKC"})
    steps += [replace(old, new) for old, new in normalizer.after.items()]
    if tokenizer.lower:
        steps.append({"type": "Lowercase"})
        steps += [replace(old, new) for old, new in normalizer.after_lower.items()]
    spacing = [
        replace(r"[\x00-\x20\x7f]+", " "),
        {"type": "Strip", "strip_left": True, "strip_right": True},
    ]
    splits = [
        {"type": "WhitespaceSplit"},
        {"type": "Split", "pattern": {"Regex": alone}, "behavior": "Isolated", "invert": False},
    ]

    def prefix(text: str) -> dict[str, Any]:
        return {
            "type": "Metaspace",
            "replacement": text,
            "prepend_scheme": "always",
            "split": False,
        }

    added_tokens = []
    if isinstance(tokenizer, WholeTexts):
        steps.append(replace(r"\A[\x00-\x20\x7f]+\z", ""))
        splits = []
        added = json.loads(tokenizer.definition)["added_tokens"]
        added_tokens = [token for token in added if not token["special"]]
    else:
        steps += spacing
    if isinstance(tokenizer, WholeWords):
        splits += [prefix(" ")] if tokenizer.kind == "characters" else []
        splits.append(
            {
                "type": "Split",
                "pattern": {"Regex": tokenizer.parts.pattern},
                "behavior": "Isolated",
                "invert": False,
            }
        )
        config: dict[str, Any] = {
            "model": {
                "type": "WordLevel",
                "vocab": tokenizer.rows | {"<no vector>": 0},
                "unk_token": "<no vector>",
            }
        }
    else:
        config = json.loads(tokenizer.definition)
        if isinstance(tokenizer, LlamaPieces):
            splits.append(prefix("▁"))
        else:
            steps += filter(None, [config["normalizer"]])
            splits += filter(None, [config["pre_tokenizer"]])
    padding = {
        "strategy": "BatchLongest",
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "<pad>",
    }
    return json.dumps(
        config
        | {
            "normalizer": {"type": "Sequence", "normalizers": steps},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        }
        | {
            "version": "1.0",
            "added_tokens": added_tokens,
            "post_processor": None,
            "truncation": None,
            "padding": padding,
        }
    )
