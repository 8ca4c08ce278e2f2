"""Run as a program on model folders: prints, as JSON, what stock transformers finds in each without afrilm."""

import contextlib
import hashlib
import io
import json
import re
import sys
import tempfile
from pathlib import Path

sys.modules["afrilm"] = None

import transformers  # noqa: E402
from safetensors.numpy import load_file  # noqa: E402

HEADS = "", "ForMaskedLM", "ForTokenClassification", "ForSequenceClassification", "ForMultipleChoice"
CLASSES = [f"AutoModel{head}" for head in (*HEADS, "ForQuestionAnswering")]


def hashes(arrays):
    return {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()}


def tensors_in(kind, folder):
    """By their names in a model with a head."""
    model = getattr(transformers, kind).from_pretrained(folder, ignore_mismatched_sizes=True)
    prefix = f"{model.base_model_prefix}." if model is model.base_model else ""
    return hashes({prefix + name: tensor.numpy() for name, tensor in model.state_dict().items()})


def saved_by_stock(folder):
    [kind] = json.loads((folder / "config.json").read_bytes())["architectures"]
    with tempfile.TemporaryDirectory() as copy:
        getattr(transformers, kind).from_pretrained(folder).save_pretrained(copy)
        return hashes(load_file(Path(copy, "model.safetensors")))


def snippet_output(folder):
    card, printed = folder / "README.md", io.StringIO()
    for snippet in re.findall(r"```python\n(.*?)```", card.read_text(), re.DOTALL):
        if snippet.startswith("import afrilm"):  # That one is run by the tests of serving.
            continue
        with contextlib.chdir(folder), contextlib.redirect_stdout(printed):
            exec(snippet, {})
    return printed.getvalue()


def describe(folder):
    return {
        "classes": {kind: tensors_in(kind, folder) for kind in CLASSES},
        "saved_by_stock": saved_by_stock(folder),
        "snippet": snippet_output(folder),
    }


if __name__ == "__main__":
    found = {name: describe(Path(name)) for name in sys.argv[1:]}
    print(json.dumps(found))  # On the last line.
