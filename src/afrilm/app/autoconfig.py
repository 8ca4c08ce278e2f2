"""Chooses a vocabulary, a model and a batch for the text, the device and the length of the run."""

from collections.abc import Callable
from typing import Any, NamedTuple

from afrilm.app.config import PipelineConfig
from afrilm.core import hardware, models
from afrilm.core.architectures import ARCHITECTURES
from afrilm.core.settings import Settings
from afrilm.data_prep.size import CorpusSize, measure_corpus
from afrilm.data_prep.tokenizer.unigram import size_for
from afrilm.train.config import TrainConfig
from afrilm.train.throughput import tokens_per_second

_LADDER = ((2, 64), (2, 128), (4, 128), (4, 192), (4, 256), (6, 256), (6, 384), (8, 512), (12, 512), (12, 768))
_FIRST_TIMED, _MOST_TIMED = 4, 3  # A rung of the ladder, and a number of models.
_BYTES_A_TOKEN = 3.5
_TOKENS_A_WEIGHT = 15  # A larger model would see too few tokens to pay for its size.
_VOCABULARY_PER_DIMENSION = 128  # A smaller one splits too many words; a larger one would take most of the time.
_MOST_EPOCHS = 40
_HOUR = 3600
# The best batch grows with about the square root of the run.
_STEP_TOKENS, _IN_A_RUN_OF = 4096, 50e6
_FEWEST_STEP_TOKENS, _MOST_SEQUENCES_A_BATCH = 512, 32


class Shape(NamedTuple):
    layers: int
    hidden_size: int
    heads: int
    feed_forward: int
    vocab_size: int

    @property
    def weights(self) -> int:
        """About those outside the embedding."""
        return self.layers * self.hidden_size * (4 * self.hidden_size + 3 * self.feed_forward)

    @property
    def cost(self) -> float:
        """In proportion to a token's time. A quarter are predicted, and wider matrices run nearer to the peak."""
        return (self.weights + self.vocab_size * self.hidden_size / 4) / self.hidden_size**0.5


type Timer = Callable[[Shape], float]  # Tokens a second.


def _tokens(text: CorpusSize) -> float:
    return text.size / _BYTES_A_TOKEN


def _candidates(text: CorpusSize, settings: Settings, draft: PipelineConfig) -> list[Shape]:
    """Smallest first, each fitted to what the user has fixed, and none with more weights than the text has tokens."""
    recipe, preparation = draft.recipe, draft.preparation
    fixed_vocabulary = preparation.vocab_size
    if preparation.tokenizer:
        fixed_vocabulary = len(models.load_tokenizer(preparation.tokenizer))

    def given(name: str, otherwise: int) -> int:
        return otherwise if settings.is_open(name) else settings.value(TrainConfig, name)

    def vocabulary(width: int) -> int:
        return fixed_vocabulary or min(size_for(text.size), max(2000, round(_VOCABULARY_PER_DIMENSION * width, -3)))

    def fitted(layers: int, width: int) -> Shape:
        multiple = max(2, ARCHITECTURES[recipe.architecture].head_size_multiple)
        width = given("hidden_size", width + -width % (multiple * given("heads", 1)))
        heads = next((count for count in range(max(2, width // 64), 0, -1) if width % (multiple * count) == 0), 1)
        return Shape(
            given("layers", layers), width, given("heads", heads), given("feed_forward", 2 * width), vocabulary(width)
        )

    if recipe.from_model:
        width = recipe.hidden_size
        return [Shape(recipe.layers, width, recipe.heads, recipe.feed_forward, vocabulary(width))]
    shapes = sorted({fitted(*rung) for rung in _LADDER}, key=lambda shape: (shape.weights, shape))
    return [shape for shape in shapes if shape.weights <= _tokens(text)] or shapes[:1]


def _largest(shapes: list[Shape], tokens_of: Callable[[Shape], float]) -> Shape:
    """Of those that will train on enough tokens."""
    return next((each for each in reversed(shapes) if tokens_of(each) >= _TOKENS_A_WEIGHT * each.weights), shapes[0])


def _largest_in_time(shapes: list[Shape], seconds: float, timer: Timer) -> tuple[Shape, float]:
    """With its speed. Each model that is timed corrects the estimates for those near it."""
    timed: dict[Shape, float] = {}

    def speed(shape: Shape) -> float:
        nearest = min(timed, key=lambda other: max(other.cost / shape.cost, shape.cost / other.cost))
        return timed[nearest] * nearest.cost / shape.cost

    choice = shapes[: _FIRST_TIMED + 1][-1]
    while choice not in timed and len(timed) < _MOST_TIMED:
        timed[choice] = timer(choice)
        choice = _largest(shapes, lambda shape: speed(shape) * seconds)
    return choice, speed(choice)


def _batch(step_tokens: float, sequence_tokens: float, settings: Settings) -> dict[str, int]:
    sequences = max(_FEWEST_STEP_TOKENS, step_tokens) / sequence_tokens
    batches = None if settings.is_open("batches_per_step") else settings.value(TrainConfig, "batches_per_step")
    size = min(_MOST_SEQUENCES_A_BATCH, max(1, round(sequences / (batches or 1))))
    if not settings.is_open("batch_size"):
        size = settings.value(TrainConfig, "batch_size")
    return {"batch_size": size, "batches_per_step": batches or max(1, round(sequences / size))}


def choose(text: CorpusSize, settings: Settings, draft: PipelineConfig, timer: Timer) -> dict[str, Any]:
    """Values for the settings that the user left open. A run of so many steps is planned alike on any device."""
    recipe, preparation, shapes = draft.recipe, draft.preparation, _candidates(text, settings, draft)
    sequence_tokens: float = preparation.max_length
    if preparation.sequences == "lines":
        sequence_tokens = min(sequence_tokens, _tokens(text) / text.lines)

    chosen: dict[str, Any] = {}
    if steps := recipe.steps:
        # The square-root rule, solved for a run whose tokens are `steps` times the answer.
        step_tokens = min(steps * _STEP_TOKENS**2 / _IN_A_RUN_OF, _MOST_EPOCHS * _tokens(text) / steps)
        chosen |= _batch(step_tokens, sequence_tokens, settings)
        tokens = steps * chosen["batch_size"] * chosen["batches_per_step"] * sequence_tokens
        shape = _largest(shapes, lambda _: tokens)
    else:
        seconds = recipe.time or _HOUR
        shape, speed = _largest_in_time(shapes, seconds, timer)
        if settings.is_open("time"):
            seconds = 60 * max(1, round(min(seconds, _MOST_EPOCHS * _tokens(text) / speed) / 60))
        chosen |= _batch(_STEP_TOKENS * (speed * seconds / _IN_A_RUN_OF) ** 0.5, sequence_tokens, settings)
        chosen["time"] = f"{round(seconds / 60)}m"
    if not recipe.from_model:
        chosen = shape._asdict() | chosen
    elif draft.transfer and not preparation.vocab_size:
        chosen["vocabulary"] = "keep" if models.read_record(recipe.from_model) else "trim"
    return {name: value for name, value in chosen.items() if settings.is_open(name)}


def plan_for(
    corpus: str, settings: Settings, draft: PipelineConfig, precision: str, ranks: int
) -> tuple[str, dict[str, Any]]:
    """What the plan rests on, in words, and the values that it chose."""
    text = measure_corpus(corpus, draft.preparation)
    devices = ranks if hardware.gpu_count() else 1  # Ranks on a CPU share its cores.

    def timer(shape: Shape) -> float:
        sizes = {name: value for name, value in shape._asdict().items() if name != "vocab_size"}
        with hardware.explaining_lack_of_memory("Choose a smaller model, or give --steps or --config."):
            return devices * tokens_per_second(draft.recipe.model_copy(update=sizes), shape.vocab_size, precision)

    device = f"{devices} x {hardware.device_name()}" if devices > 1 else hardware.device_name()
    basis = f"{text.size / 1e6:,.1f} MB of distinct lines, on {device} in {precision}"
    return basis, choose(text, settings, draft, timer)
