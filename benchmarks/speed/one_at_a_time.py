"""Prints the milliseconds for a sentence on one core, by each way to call a tagger. Arguments: MODEL ONNX TEST."""

import json
import sys
import time
from itertools import batched
from pathlib import Path

import transformers

import afrilm
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split

if __name__ == "__main__":
    model, exported, test = sys.argv[1:]
    sentences = [example.text for example in read_split(Path(test), ReadOptions()).examples]
    taggers = {
        "onnx": afrilm.load(exported, threads=1),
        "torch": afrilm.load(model, threads=1),
        "pipeline": transformers.pipeline("token-classification", model, aggregation_strategy="simple"),
    }
    seconds = dict.fromkeys(taggers, 0.0)
    for part in batched(sentences, 50, strict=False):
        for name, tagger in taggers.items():
            tagger(sentences[0])
            started = time.perf_counter()
            for sentence in part:
                tagger(sentence)
            seconds[name] += time.perf_counter() - started
    print(json.dumps({name: 1000 * total / len(sentences) for name, total in seconds.items()}))
