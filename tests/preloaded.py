"""What a `Forked` process starts with. Only their server imports this."""

import gc
import os
from importlib import import_module

os.environ |= {"CUDA_VISIBLE_DEVICES": "", "DS_ACCELERATOR": "cpu"}
gc.disable()
for name in "runner", "engine", "embedding_init":
    import_module(f"afrilm.train.{name}")
for name in "bert", "modernbert", "xlm_roberta":
    import_module(f"transformers.models.{name}.modeling_{name}")
gc.freeze()
gc.enable()
