"""Reconciles a DeepSpeed JSON file with a run's settings.

A value of "auto" is filled in from the settings. A definite value replaces a default or a preset's, and must agree with
any that the user wrote elsewhere.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hjson  # DeepSpeed's own reader, which allows comments and trailing commas.

from afrilm import ds_configs
from afrilm.core.errors import UserError
from afrilm.core.settings import Setting, Settings, Source
from afrilm.core.text import read_text
from afrilm.train.config import TrainConfig
from afrilm.train.ds_keys import validate_keys

SHIPPED = {path.stem: path for path in sorted(Path(ds_configs.__file__).parent.glob("*.json"))}
BATCH_KEYS = ("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps")
_PLAIN_KEYS = (
    ("clip", "gradient_clipping"),
    ("learning_rate", "optimizer.params.lr"),
    ("learning_rate", "scheduler.params.warmup_max_lr"),
    ("epsilon", "optimizer.params.eps"),
    ("weight_decay", "optimizer.params.weight_decay"),
)
type _Fixed = tuple[str, str, Any]  # One of afrilm's settings, the file's key, and the value if the file has one.


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key} is set twice; keep one")
        found[key] = value
    return found


def _without_auto(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    definite = {key: each for key, each in value.items() if each is not None and str(each).strip().lower() != "auto"}
    return {key: _without_auto(each) for key, each in definite.items()}


@dataclass(frozen=True)
class DeepSpeedFile:
    name: str
    config: dict[str, Any]

    @classmethod
    def read(cls, name: str) -> DeepSpeedFile:
        shipped = SHIPPED.get(name.removeprefix("ds_configs/").removesuffix(".json"))
        path = Path(name) if Path(name).is_file() else shipped
        if not path:
            raise UserError(f"--deepspeed_config {name}: not a file, nor one of {', '.join(SHIPPED)}")
        text = read_text(path)
        try:
            config = _without_auto(hjson.loads(text, object_pairs_hook=_each_key_once))
        except hjson.HjsonDecodeError as error:
            raise UserError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
        except ValueError as error:
            raise UserError(f"{path}: {error}") from None
        except IndexError:
            raise UserError(f"{path}: not valid JSON: it ends too early") from None
        except RecursionError:
            raise UserError(f"{path}: nested too deeply to be a DeepSpeed configuration") from None
        if not isinstance(config, dict) or not text.strip():
            raise UserError(f"{path}: a DeepSpeed configuration is one JSON object")
        file = cls(name, config)
        file._allow("zero_optimization.stage", (1, 2, 3), "use stage 1, 2 or 3")
        file._allow(
            "torch_autocast.enabled",
            (False,),
            "under ZeRO it can silently fail to learn; use fp16.enabled or bf16.enabled",
        )
        file._allow("zero_optimization.offload_optimizer.device", ("cpu", "nvme", "none"), "use cpu, nvme or none")
        file._allow("data_types.grad_accum_dtype", ("fp32", "bf16", "fp16"), "use fp32")
        for kind in "fp16", "bf16":
            file._allow(f"{kind}.enabled", (True, False), 'use true, false or "auto"')
        if file.get("fp16.enabled") and file.get("bf16.enabled"):
            raise UserError(f"{name}: fp16 and bf16 are both enabled; keep one")
        advice = "write AdamW, or leave it out and use --optimizer"
        file._allow("optimizer.type", ("Adam", "AdamW", "adam", "adamw", "ADAM", "ADAMW"), advice)
        file._allow("optimizer.params.adam_w_mode", (True,), "afrilm's Adam is AdamW")
        file._allow("scheduler.type", ("WarmupLR", "WarmupDecayLR"), "use WarmupLR or WarmupDecayLR")
        file._allow("scheduler.params.warmup_type", ("linear",), "afrilm's warm-up is linear")
        file._allow("scheduler.params.warmup_min_lr", (0,), "afrilm's warm-up starts from 0")
        file._allow("bfloat16", (), "name this section bf16")
        validate_keys(name, config)
        return file

    def get(self, key: str) -> Any:
        value: Any = self.config
        parts = key.split(".")
        for depth, part in enumerate(parts):
            if not isinstance(value, dict | None):
                raise UserError(f"{self.name}: {'.'.join(parts[:depth])} must be a JSON object")
            value = (value or {}).get(part)
        return value

    def _allow(self, key: str, allowed: tuple[Any, ...], advice: str) -> None:
        if self.get(key) not in (None, *allowed):
            raise UserError(f"{self.name}: {key} is {json.dumps(self.get(key))}; {advice}")

    def _count(self, key: str, least: int = 1) -> int | None:
        value = self.get(key)
        if value is None:
            return None
        if type(value) not in (int, float) or not least <= value < 2**63 or value % 1:
            raise UserError(f'{self.name}: {key} is {json.dumps(value)}; give a whole number from {least}, or "auto"')
        return int(value)

    def _batch(self, settings: Settings, ranks: int) -> list[_Fixed]:
        total_key, size_key, accumulation_key = BATCH_KEYS
        total, size, accumulation = map(self._count, BATCH_KEYS)
        fixed: list[_Fixed] = [("batch_size", size_key, size)]
        if accumulation:
            fixed.append(("batches_per_step", accumulation_key, accumulation * ranks))
        if not total:
            return fixed
        if not size and accumulation:
            size = max(1, total // (accumulation * ranks))
        elif not size:
            size = settings.value(TrainConfig, "batch_size")
            if settings.is_open("batch_size"):
                size = math.gcd(total, size)
        if total % size:
            raise UserError(f"{self.name}: {total_key} {total} is no multiple of the batch size {size}")
        return [*fixed, ("batch_size", total_key, size), ("batches_per_step", total_key, total // size)]

    def _optimizer(self) -> list[_Fixed]:
        betas = self.get("optimizer.params.betas") or [None, None]
        if not isinstance(betas, list) or len(betas) != 2:
            raise UserError(f'{self.name}: optimizer.params.betas must be a list of two numbers, or "auto"')
        return [
            *((name, key, self.get(key)) for name, key in _PLAIN_KEYS),
            ("optimizer", "optimizer.type", "adamw" if self.get("optimizer.type") else None),
            ("beta1", "optimizer.params.betas", betas[0]),
            ("beta2", "optimizer.params.betas", betas[1]),
        ]

    def _schedule(self, settings: Settings) -> list[_Fixed]:
        steps_key, warmup_key = "scheduler.params.total_num_steps", "scheduler.params.warmup_num_steps"
        own_steps, warmup_steps = self._count(steps_key), self._count(warmup_key, least=0)
        if own_steps and settings.value(TrainConfig, "time") and not settings.is_open("time"):
            raise UserError(f'{self.name}: {steps_key} contradicts {settings["time"]}; set it to "auto"')
        steps = own_steps or settings.value(TrainConfig, "steps")
        if warmup_steps and not steps:
            raise UserError(
                f'{self.name}: warmup_num_steps needs --steps; with --time, set it to "auto" and use --warmup'
            )
        if warmup_steps and warmup_steps > steps:
            raise UserError(
                f"{self.name}: a warm-up of {warmup_steps:,} steps ({warmup_key}) is longer than the run's {steps:,}; "
                'lower it, or set it to "auto"'
            )
        return [
            ("steps", steps_key, own_steps),
            ("warmup", warmup_key, warmup_steps / steps if warmup_steps else warmup_steps),
            ("decay", "scheduler.type", 0 if self.get("scheduler.type") == "WarmupLR" else None),
        ]

    def applied_to(self, settings: Settings, ranks: int) -> Settings:
        """`settings`, with each one that this file fixes."""
        for name, key, value in [*self._batch(settings, ranks), *self._optimizer(), *self._schedule(settings)]:
            if value is None:
                continue
            own = Settings.of({name: value}, Source.DEEPSPEED, {name: f"{self.name}: {key}"})
            if settings.is_open(name) or name not in settings or settings[name].value is None:
                settings = settings.without(name) | own
            elif not _agree(settings.value(TrainConfig, name), own.value(TrainConfig, name)):
                raise UserError(
                    f'{self.name}: {key} makes {name} {value}, which contradicts {settings[name]}; set it to "auto"'
                )
        if self.get("scheduler.type") == "WarmupDecayLR" and "decay" not in settings:
            settings |= Settings.of({"decay": None}, Source.DEEPSPEED)  # All that follows the warm-up.
        return settings

    def precisions(self) -> list[str]:
        """Those that the file allows."""
        switches = {kind: self.get(f"{kind}.enabled") for kind in ("fp16", "bf16")}
        enabled = [kind for kind, on in switches.items() if on]
        return enabled or ["fp32", *(kind for kind, on in switches.items() if on is None)]

    def check_precision(self, asked: Setting) -> None:
        if asked.value not in (allowed := self.precisions()):
            raise UserError(
                f"{asked} contradicts {self.name}, which allows only {' or '.join(allowed)}; change one of them"
            )


def _agree(first: Any, second: Any) -> bool:
    return math.isclose(first, second) if isinstance(first, float) else first == second
