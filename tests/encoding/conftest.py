import json

import pytest

from orchestrator.encoding.controls import ASSISTANT, BOS, DSML, END_THINK, EOS, SYSTEM, TASKS, THINK, USER
from orchestrator.encoding.vocabulary import _BYTES


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    """A byte-level tokenizer.json with the control tokens and one merge, of "a" and "b"."""
    vocabulary = {**_BYTES, "ab": 256}
    controls = [BOS, EOS, USER, ASSISTANT, THINK, END_THINK, DSML, "<｜latest_reminder｜>", *TASKS.values(), SYSTEM]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    spec = {
        "version": "1.0",
        "added_tokens": [{"id": number, "content": text, **flags} for number, text in enumerate(controls, 257)],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["a b"]},
    }
    path = tmp_path_factory.mktemp("model") / "tokenizer.json"
    path.write_text(json.dumps(spec))
    return path
