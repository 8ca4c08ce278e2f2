"""Tags a file's lines by a batched pipeline, in order of length and in the fastest precision. Arguments: MODEL FILE."""

import sys
from pathlib import Path

import transformers

from afrilm.core.hardware import DTYPES, fastest_precision

if __name__ == "__main__":
    dtype = DTYPES[fastest_precision()]
    tagger = transformers.pipeline("token-classification", sys.argv[1], dtype=dtype, aggregation_strategy="simple")
    lines = sorted(Path(sys.argv[2]).read_text("utf-8").splitlines(), key=lambda line: len(line.encode()))
    for entities in tagger((line for line in lines), batch_size=64):
        print([(each["word"], each["entity_group"]) for each in entities])
