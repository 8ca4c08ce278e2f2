"""train/pretrain.py with DeepSpeed's refusal of fp16 lifted: a CPU can do the arithmetic, only slowly."""

import runpy

import deepspeed
from helpers import SCRIPT

from afrilm.core import hardware

hardware.precisions = lambda: ("fp32", "bf16", "fp16")
deepspeed.get_accelerator().is_fp16_supported = lambda: True
runpy.run_path(str(SCRIPT), run_name="__main__")
