"""What earlier releases stored, from the tests' model-written samples. Nothing in `stored/` is ever rewritten.

| Folder | Release | Holds |
|---|---|---|
| `1` | 0.1 | the input and output of `afrilm run` with `SETTINGS` |
| `2` | 0.2 | a run on the same data |
| `3` | 0.3 | a run on the same data, its export, and that model's scores on `xlmr/trees` |
| `4` | 0.4 | a run on the same data, the scores of `3`'s model, and its tagger in ONNX with one answer |
| `5` | 0.5 | a run on the same data; and `3`'s model taught by `4`'s tagger, with the labels |
| `6` | 0.6 | a run from `3`'s model, on the same data |
| `7` | 0.6 | the scores of `1`'s model on `topics`, without the linear teacher and with it and its own text |
| `manifest-2` | 0.7 | a manifest of format 2, for `1`'s corpus |
| `state-2` | 0.7 | a run on the same data, whose checkpoint has format 2 |
| `xlmr` | 0.2 | `afrilm run` with `XLMR_SETTINGS` on that corpus and `trees`, a transfer of its model, and a sweep |

The parser's head in `xlmr` took 1 MB, so only its tensors' names and shapes are kept.
"""

from helpers import ROOT

STORED = ROOT / "tests" / "stored"
_SMALL = {"config": "tiny", "layers": 1, "hidden_size": 8, "heads": 1, "feed_forward": 8, "steps": 4}
_SMALL |= {"vocab_size": 300, "precision": "fp32", "log_every": 1, "seeds": 1}
SETTINGS = _SMALL | {"save_every": 2, "epochs": 1}
XLMR_SETTINGS = _SMALL | {"architecture": "xlm-roberta", "max_length": 128, "epochs": 4, "keep_checkpoints": 1}
