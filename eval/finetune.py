"""The one fine-tuning loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from afrilm.core.console import Meter
from afrilm.core.interleaving import Coroutine, wait_for_stream
from afrilm.eval.config import Hyperparameters
from afrilm.eval.features import Features
from afrilm.eval.metrics import Scores, value_of
from afrilm.eval.model import TaskModel
from afrilm.eval.optimizer import FinetuneOptimizer
from afrilm.eval.predictor import predict
from afrilm.eval.training_data import TrainingData

_STEPS_PER_TURN = 8  # Launched before the other runs on the same GPU get their turn.


@dataclass(frozen=True)
class BestEpoch:
    number: int
    dev: Scores


def fine_tune(
    model: TaskModel,
    data: TrainingData,
    dev_items: Sequence[Features],
    plan: Hyperparameters,
    *,
    seed: int,
    strict: bool,
    meter: Meter,
) -> Coroutine[BestEpoch]:
    """Leave `model` at the chosen epoch. `seed` orders the data; dropout follows torch's own seed."""
    dev, headline = [item.example for item in dev_items], model.task.headline
    steps_per_epoch = math.ceil(data.gold_count / plan.batch_size)
    if plan.frozen_layers:
        model.freeze(plan.frozen_layers)
    best, best_weights = BestEpoch(0, {}), []
    best_score, improved_at, note = 0.0, 0, ""
    with model.only_rows_for([data.token_ids, *(item.windows.values for item in dev_items)]):
        optimizer = FinetuneOptimizer(model, plan, plan.epochs * steps_per_epoch)
        for epoch, batches in enumerate(data.build_epochs(model, seed), 1):
            model.train()
            for step, batch in enumerate(batches, 1):
                optimizer.step(batch)
                meter.update(
                    (epoch - 1 + step / steps_per_epoch) / plan.epochs, f"epoch {epoch} of {plan.epochs}{note}"
                )
                if step % _STEPS_PER_TURN == 0:
                    yield
            yield from wait_for_stream(model.device)
            optimizer.require_finite()
            if plan.patience is None and epoch < plan.epochs:
                continue
            answers = model.head.calibrate(dev, predict(model, dev_items))
            scores = model.task.score(dev, answers, strict)
            score = value_of(scores, headline)
            note = f", dev {headline} {score:.1f}"
            improved = score > best_score or best_score == 0  # At 0, learning has yet to begin.
            if improved:
                best_score, improved_at = score, epoch
            elif not model.head.by_word and len({each.tags for each in answers}) == 1:
                improved_at = epoch  # Nor has it begun while every text gets one class.
            # The score sees only first pieces, so of two equal epochs the later has learnt the others better.
            if improved or (plan.all_pieces and score == best_score):
                best, best_weights = BestEpoch(epoch, scores), optimizer.copy_weights()
            if plan.patience and epoch - improved_at >= plan.patience:
                break
        optimizer.release_model(best_weights)
        if model.head.calibration() and best.number < epoch:
            model.head.calibrate(dev, predict(model, dev_items))
    return best
