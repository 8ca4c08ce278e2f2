"""The settings of a pretraining run, as concrete values. `resolve` works out those that follow from others."""

from typing import Literal, Self

from pydantic import Field, model_validator

from afrilm.core.architectures import ARCHITECTURES
from afrilm.core.options import Duration, Options

# Each with its name in a transformers configuration.
SHAPE = {
    "architecture": "model_type",
    "layers": "num_hidden_layers",
    "hidden_size": "hidden_size",
    "heads": "num_attention_heads",
    "feed_forward": "intermediate_size",
}


class TrainConfig(Options):
    """What decides the model that comes out. A run can go on under a longer recipe, and under no other."""

    from_model: str | None = Field(None, description="go on training this BERT, XLM-R or ModernBERT model")
    architecture: str = Field("modernbert", description=f"one of {', '.join(ARCHITECTURES)}")
    layers: int = Field(4, ge=1, le=128, description="depth")
    hidden_size: int = Field(256, ge=2, le=16384, description="width")
    heads: int = Field(4, ge=1, description="attention heads")
    feed_forward: int = Field(512, ge=1, le=65536, description="width of the feed-forward layers")
    first_embeddings: Literal["counts", "random"] = Field(
        "counts", description="a new model's start: from each token's neighbours and spelling, or from noise"
    )
    dropout: float = Field(0.1, ge=0, le=0.9, description="its rate")
    dropout_after: float = Field(
        6, ge=0, description="epochs of some language before dropout begins (default: 6; 0 if --dropout is given)"
    )
    steps: int | None = Field(None, ge=1, description="train for this many steps")
    time: Duration | None = Field(None, description="or for this long, such as 45m; the schedule is fitted to it")
    batch_size: int = Field(32, ge=1, description="sequences in a batch, all of one language")
    batches_per_step: int = Field(3, ge=1, description="batches in a step, over all GPUs together")
    optimizer: Literal["muon", "adamw"] = Field("muon", description="for the layers' matrices; the rest has AdamW")
    learning_rate: float = Field(
        2e-3, gt=0, description="peak learning rate (default: by the width and the optimizer; 5e-5 for a public model)"
    )
    warmup: float = Field(0.02, ge=0, le=1, description="share of the run over which the rate rises")
    decay: float = Field(0.5, ge=0, le=1, description="final share over which it falls to 0")
    embeddings_first: float = Field(
        0, ge=0, le=1, description="first share of the run in which only the word embeddings and output bias train"
    )
    embedding_boost: float = Field(
        0.25,
        gt=0,
        description="their rate over the rest's (default: 0.25 with Muon, 1 with AdamW; up to 20 just after transfer)",
    )
    freeze_unused: bool = Field(
        False, description="leave alone the embeddings of pieces that the text lacks (default: with --from_model)"
    )
    fit_bias: bool = Field(
        False, description="first set the output bias to the text's frequencies (default: with --from_model)"
    )
    beta1: float = Field(0.9, ge=0, lt=1, description="AdamW's first moment decay")
    beta2: float = Field(0.98, ge=0, lt=1, description="AdamW's second moment decay")
    epsilon: float = Field(1e-8, gt=0, description="AdamW's epsilon")
    weight_decay: float = Field(0.01, ge=0, description="AdamW's, on matrices, not on biases and norms")
    muon_weight_decay: float = Field(0.3, ge=0, description="Muon's; a model with large weights fine-tunes badly")
    clip: float = Field(1.0, ge=0, description="largest gradient norm; 0 for no clipping")
    mask_rate: float = Field(0.15, gt=0, lt=1, description="share of tokens to predict")
    first_mask_rate: float = Field(
        0.4, gt=0, lt=1, description="falls to --mask_rate, which if given alone is constant"
    )
    sampled_softmax: int = Field(
        2000, ge=0, description="on a CPU, about how many pieces a step's softmax is over; 0 for the whole vocabulary"
    )
    whole_word_masking: bool = Field(False, description="choose whole words instead of tokens")
    language_exponent: float = Field(
        1.0, ge=0, le=1, description="1 keeps the corpus's mix of languages; 0 makes them equal"
    )
    seed: int = Field(0, ge=0, lt=2**32, description="seeds the weights, the order of the data, the masks and dropout")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.steps and self.time:
            raise ValueError("--steps and --time contradict each other; give one")
        if self.from_model:  # The shape is that model's own.
            return self
        if self.architecture not in ARCHITECTURES:
            raise ValueError(f"--architecture {self.architecture}: choose one of {', '.join(ARCHITECTURES)}")
        if self.hidden_size % (self.heads * ARCHITECTURES[self.architecture].head_size_multiple):
            raise ValueError(
                f"a width of {self.hidden_size} cannot be split into {self.heads} heads; "
                "change --hidden_size or --heads"
            )
        return self


class RuntimeConfig(Options):
    """How the work is done. Any of these may change when a run goes on."""

    precision: Literal["auto", "fp16", "bf16", "fp32"] = Field("auto", description="auto is the device's fastest")
    deepspeed_config: str = Field("zero1", description="a DeepSpeed JSON file, or the name of one in ds_configs/")
    micro_batch_tokens: int | None = Field(
        None,
        ge=1,
        description="most tokens in one forward pass (default: by the width on a CPU; 512 for each GB of a GPU)",
    )
    gradient_checkpointing: bool = Field(False, description="recompute each layer in the backward pass, to save memory")
    compile: bool | None = Field(None, description="on a CPU, compile the small kernels (default: where it pays)")
    log_every: int = Field(10, ge=1, description="steps between rows of metrics.jsonl")
    eval_every: int | None = Field(
        None, ge=1, description="steps between held-out scores (default: each tenth of the run)"
    )
    eval_tokens: int = Field(8192, ge=1, description="about how many held-out tokens of each language to score")
    save_every: int | None = Field(None, ge=1, description="steps between checkpoints, besides those by time")
    save_interval: Duration = Field("10m", description="time between checkpoints")  # type: ignore[assignment]
    keep_checkpoints: int = Field(3, ge=1, description="how many of the newest checkpoints to keep")
    timeout: Duration = Field("10m", description="how long to wait for a rank that does not answer")  # type: ignore[assignment]
