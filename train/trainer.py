"""The training loop: step, log, score, save, and stop when asked."""

import math
import signal
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from afrilm.core.console import Meter, clock, say, show_table
from afrilm.core.errors import Stopped, UserError
from afrilm.core.layout.folders import RunFolder
from afrilm.train import checkpoints
from afrilm.train.checkpoints import State
from afrilm.train.config import RuntimeConfig, TrainConfig
from afrilm.train.dataloader import DataLoader, StepBatch
from afrilm.train.distributed import Distributed
from afrilm.train.engine import Engine, StepResult
from afrilm.train.launch import StopRequest
from afrilm.train.metrics import Metrics
from afrilm.train.optimizer import MOMENTS
from afrilm.train.schedule import Schedule

# This many bad steps in a row end the run. fp16 may need 17 to bring its loss scale down from the top.
PATIENCE = 25
_FEWEST_STEPS_BETWEEN_SCORES = 100
_FIRST_SCORE_TOKENS = 512
_PLAN_AT = 0.02  # A timed run knows its speed well enough by this share to say how far it will get.
# Steps that may be queued on a GPU before the oldest one's result is read. Slower steps are not queued: the host's
# share of them is negligible, and a queue would delay the save after a signal.
_MAX_PENDING_STEPS, _MAX_QUEUED_STEP_SECONDS = 3, 0.5


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def say_epochs(loader: DataLoader, steps: float, heading: str) -> None:
    say(f"{heading}: {', '.join(f'{name} {epochs:.3g}' for name, epochs in loader.sampler.epochs(steps).items())}")


class _Position(NamedTuple):
    step: int
    seconds: float


class _PendingStep(NamedTuple):
    """A step that was launched, and whose result has not been read."""

    batch: StepBatch
    learning_rate: float
    wait_for_sums: Callable[[], list[float]]


@dataclass
class _Requests:
    """What the steps read so far ask for. They are the same on every rank, and wait until no step is pending."""

    score: bool = False
    save: bool = False
    begins_decay: bool = False
    stop: bool = False


@dataclass
class Trainer:
    engine: Engine
    loader: DataLoader
    config: TrainConfig
    runtime: RuntimeConfig
    run: RunFolder
    distributed: Distributed
    state: State
    metrics: Metrics
    chance_loss: float  # Of a uniform guess.
    _timed_from: float = 0
    _saved_at: float = 0
    _bad_steps: int = 0
    _is_healthy: bool = True  # False where the last loss has blown up.
    _pending: deque[_PendingStep] = field(default_factory=deque)

    @property
    def progress(self) -> float:
        return Schedule(self.config).progress(self.state.step, self.state.seconds)

    def _estimate_position(self, steps_ahead: int) -> _Position:
        """Extrapolate from the steps that were read, on whose time all ranks agree."""
        state = self.state
        return _Position(state.step + steps_ahead, state.seconds * (1 + steps_ahead / max(1, state.step)))

    @contextmanager
    def _pause_clock(self) -> Iterator[None]:
        """Scoring, saving and capturing the first graph are not training time."""
        started = time.perf_counter()
        yield
        self._timed_from += time.perf_counter() - started

    def train(self, stop: StopRequest, meter: Meter) -> None:
        state, runtime = self.state, self.runtime
        held_out = self.loader.held_out(runtime.eval_tokens)
        if state.step == 0:  # A new model's loss is much the same on any text, so a little of it will do.
            tokens = runtime.eval_tokens if self.config.from_model else min(runtime.eval_tokens, _FIRST_SCORE_TOKENS)
            self._score(self.loader.held_out(tokens))
        self._timed_from = self._saved_at = time.perf_counter()
        while self.progress < 1:
            requests = self._run_steps(stop, meter)
            with self._pause_clock():
                if requests.score:
                    self._score(held_out)
                if self._is_healthy and (requests.save or requests.stop or requests.begins_decay):
                    self._save(requests.begins_decay)
            if requests.stop and self.progress < 1:
                raise self._stopped(stop, self._is_healthy)

    def _run_steps(self, stop: StopRequest, meter: Meter) -> _Requests:
        """Train until a step asks for a score, a save or a stop, and return with no step pending."""
        requests, state = _Requests(), self.state
        while True:
            start, end = self._estimate_position(len(self._pending)), self._estimate_position(len(self._pending) + 1)
            is_fast = self.engine.is_asynchronous and state.seconds < _MAX_QUEUED_STEP_SECONDS * state.step
            # A step that is due to be scored or saved is the last one queued, so that this happens at that very step.
            is_queued = is_fast and self._add_scheduled(_Requests(), start, end) == _Requests()
            self._launch_step(start, stop, waits=not is_queued)
            while len(self._pending) > (_MAX_PENDING_STEPS if is_queued and requests == _Requests() else 0):
                self._read_step(requests, meter)
            if requests != _Requests():
                return requests

    def _add_scheduled(self, requests: _Requests, start: _Position, end: _Position) -> _Requests:
        """Add what the schedule asks for after the step from `start` to `end`."""
        schedule, runtime = Schedule(self.config), self.runtime
        before, after = schedule.progress(*start), schedule.progress(*end)
        if runtime.eval_every:
            is_score_due = end.step % runtime.eval_every == 0
        else:
            is_new_tenth = int(10 * after + 1e-9) > int(10 * before + 1e-9)
            is_score_due = is_new_tenth and end.step - self.state.last_scored_step >= _FEWEST_STEPS_BETWEEN_SCORES
        requests.score |= after >= 1 or is_score_due
        requests.save |= after >= 1 or bool(runtime.save_every and end.step % runtime.save_every == 0)
        requests.begins_decay |= schedule.is_decaying(*end) and not schedule.is_decaying(*start)
        return requests

    def _launch_step(self, start: _Position, stop: StopRequest, waits: bool) -> None:
        batch = self.loader.step(start.step + 1, start.seconds)
        rates = Schedule(self.config).rates(*start, max(self.loader.sampler.epochs(start.step).values()))
        if rates.dropout != self.engine.dropout:
            self.distributed.synchronize()
            with self._pause_clock():
                self.engine.set_dropout(rates.dropout)
        # AdamW does not count the steps of a weight that has no gradient. In a graph, every weight has one.
        if self.config.embeddings_first and not self.engine.is_asynchronous:
            self.engine.set_updates(self.state.updates)
        seeds = np.random.SeedSequence([self.config.seed, 3, start.step, self.distributed.rank])
        self.distributed.generator.manual_seed(int(seeds.generate_state(1)[0]))
        result = self.engine.step(batch.micro_batches, batch.targets, rates)
        if waits:
            self.distributed.synchronize()
        # One collective settles all that ranks could see differently. Rank 0's clock is the job's.
        now = time.perf_counter()
        clocks = [now - self._timed_from, now - self._saved_at] if self.distributed.rank == 0 else [0, 0]
        self._timed_from = now  # What a GPU has still to do counts towards later steps.
        wait_for_sums = self.distributed.start_sum(result, [*clocks, bool(stop.signal_number)])
        self._pending.append(_PendingStep(batch, rates.body, wait_for_sums))

    def _read_step(self, requests: _Requests, meter: Meter) -> None:
        """Count the oldest pending step, log it, and check it for divergence."""
        state, step = self.state, self._pending.popleft()
        start, progress_before = self._estimate_position(0), self.progress
        summed_loss, *shared, seconds, unsaved_seconds, stop_count = step.wait_for_sums()
        result = StepResult(summed_loss, *(each / self.distributed.size for each in shared))
        loss, applied = summed_loss / step.batch.targets, bool(result.applied)
        self._is_healthy = self._advance(step.batch, loss, applied, seconds)
        self._bad_steps = 0 if self._is_healthy and applied else self._bad_steps + 1
        done = self.progress >= 1
        if self._bad_steps >= PATIENCE or (done and not (self._is_healthy and state.updates)):
            raise self._failure(loss, self._is_healthy)
        if state.step % self.runtime.log_every == 0 or done:
            self._log(step.learning_rate, result)
        if self.config.time and progress_before < _PLAN_AT <= self.progress < 1:
            say_epochs(self.loader, state.step / self.progress, "At this speed, epochs of each language")
        self._add_scheduled(requests, start, self._estimate_position(0))
        requests.save |= unsaved_seconds >= self.runtime.save_interval
        requests.stop |= stop_count > 0
        left = max(0, state.seconds * (1 - self.progress) / self.progress)
        speed = f"{state.tokens / state.seconds:,.0f} tokens/s"
        meter.update(self.progress, f"step {state.step:,}, loss {loss:.3f}, {speed}, {clock(left)} left")

    def _stopped(self, stop: StopRequest, saved: bool) -> Stopped:
        number = max(self.distributed.gather(lambda: int(stop.signal_number)))
        outcome = "saved" if saved else "not saved, since its loss has diverged"
        step = f"step {self.state.step:,} is {outcome}"
        return Stopped(f"{signal.Signals(number).name}: {step}. Run the same command to go on.", number)

    def _advance(self, batch: StepBatch, loss: float, applied: bool, seconds: float) -> bool:
        """Counts a step, and says whether its loss is that of a model that has not blown up."""
        state = self.state
        state.step += 1
        state.updates += applied
        state.tokens += batch.tokens
        state.seconds += seconds
        if math.isfinite(loss):
            state.unlogged_losses.append(loss)
            state.first_loss = state.first_loss or loss
        return loss <= 2 * max(state.first_loss, self.chance_loss)

    def _failure(self, loss: float, healthy: bool) -> UserError:
        if healthy and self.engine.loss_scaler:
            what = f"the fp16 loss scale has collapsed to {self.engine.loss_scaler.scale:g}, and still overflows"
            advice = "Go on with --precision bf16 or fp32."
        else:
            cause = ", with gradients that are not finite" if healthy else ""
            what = f"training has diverged (the loss is {loss:.3g}{cause})"
            advice = "Start again with a lower --learning_rate."
        if kept := checkpoints.listed(self.run.checkpoints):
            advice += f" The last good checkpoint is {kept[-1]}."
        return UserError(f"step {self.state.step:,}: {what}. {advice}")

    def _write(self, row: dict[str, Any]) -> None:
        self.distributed.on_first(lambda: self.metrics.write({"step": self.state.step, **row}))

    def _log(self, rate: float, result: StepResult) -> None:
        state = self.state
        loss = statistics.fmean(state.unlogged_losses) if state.unlogged_losses else None
        state.unlogged_losses = []
        row = {"loss": loss, "tokens": state.tokens, "seconds": round(state.seconds, 3), "learning_rate": rate}
        row |= {"gradient_norm": _finite(result.gradient_norm), "skipped_steps": state.step - state.updates}
        self._write(row | ({"loss_scale": result.loss_scale} if self.engine.loss_scaler else {}))

    def _score(self, held_out: dict[str, StepBatch]) -> None:
        own_sums = [self.engine.summed_loss(batch.micro_batches) for batch in held_out.values()]
        sums = self.distributed.start_sum(torch.stack(own_sums))() if own_sums else []
        losses = {name: total / batch.targets for (name, batch), total in zip(held_out.items(), sums, strict=True)}
        self.state.last_scored_step = self.state.step
        if not losses or not all(loss < 700 for loss in losses.values()):  # Beyond that, perplexity is not a number.
            return
        self.state.held_out, mean = losses, statistics.fmean(losses.values())
        by_language = {name: {"loss": loss, "perplexity": math.exp(loss)} for name, loss in losses.items()}
        self._write({"eval_loss": mean, "eval": by_language})
        say(f"Step {self.state.step:,}: held-out loss {mean:.3f}")
        if self.progress >= 1:
            show_table(
                ["language", "held-out loss", "perplexity"],
                [[name, f"{loss:.3f}", f"{math.exp(loss):.1f}"] for name, loss in losses.items()],
            )

    def _save(self, before_decay: bool) -> None:
        # Alone, a rank holds one copy at a time. Several must be done with their collectives before a write can fail.
        in_turn = ((moment, self.engine.gather(moment)) for moment in (None, *MOMENTS))
        tensors = in_turn if self.distributed.size == 1 else list(in_turn)

        def write() -> None:
            self.state.metrics_bytes = self.metrics.sync()
            self.state.loss_scaler = self.engine.loss_scaler.state_dict() if self.engine.loss_scaler else {}
            if before_decay:
                checkpoints.mark_before_decay(self.run.checkpoints, self.state.step)
            checkpoints.save(self.run.checkpoints, self.state, tensors, self.runtime.keep_checkpoints)

        self.distributed.on_first(write)
        self._saved_at = time.perf_counter()
