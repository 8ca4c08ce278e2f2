"""The settings of `afrilm prepare` and `afrilm transfer`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from afrilm.core.options import Options


class CleanConfig(Options):
    language: str | None = Field(
        None, pattern=r"^\w[\w .'-]{0,99}$", description="the corpus's one language, where its files' names do not say"
    )
    max_language_mb: float | None = Field(None, gt=0, description="read only the first so many MB of each language")
    exclude: list[str] = Field([], description="benchmarks whose dev and test text must stay out of the data")
    min_words: int = Field(6, ge=1, le=100, description="drop lines of fewer words")
    wrong_language: Literal["auto", "drop", "count"] = Field(
        "auto", description="lines in another language or script; auto drops them where that is measured to be safe"
    )
    held_out: float = Field(
        0.02, gt=0, le=0.5, description="share held out of a language with no eval split of its own"
    )
    alpha: float = Field(0.3, ge=0, le=1, description="exponent on language shares in the tokenizer's sample")
    sample_size: int = Field(1_000_000, ge=100, description="most lines in the tokenizer's sample")
    text_field: str = Field("text", description="the field of JSONL, Parquet and Hub records that holds the text")


class TransferConfig(CleanConfig):
    vocabulary: Literal["new", "keep", "trim"] = Field(
        "new",
        description="learn one; keep the source's and add to it; or do that, and drop what the text has no use for "
        "(default: new; in `run`, keep for a model of afrilm's and trim for others)",
    )
    vocab_size: int | None = Field(
        None, ge=300, le=1_000_000, description="pieces to learn (default: by the amount of text, up to 30,000)"
    )
    new_pieces: int | None = Field(
        None, ge=0, le=100_000, description="most pieces to add to a kept vocabulary (default: by the amount of text)"
    )
    init: Literal["context", "mean", "random"] = Field(
        "context", description="a new token starts from its source pieces and like tokens, from its pieces, or anywhere"
    )

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.vocabulary != "new" and self.vocab_size:
            raise ValueError(f"--vocabulary {self.vocabulary} takes --new_pieces, and not --vocab_size")
        if self.vocabulary == "new" and self.new_pieces is not None:
            raise ValueError("--new_pieces needs --vocabulary keep or trim")
        return self


class PrepareConfig(CleanConfig):
    vocab_size: int | None = Field(
        None, ge=300, le=1_000_000, description="pieces to learn (default: by the amount of text; 70,000 for 1 GB)"
    )
    tokenizer: str | None = Field(None, description="use this model's tokenizer instead of learning one")
    sequences: Literal["lines", "documents"] = Field(
        "lines", description="a sequence is one line (AfriBERTa), or consecutive lines of a document (AfriBERT)"
    )
    max_length: int = Field(512, ge=8, le=8192, description="the longest sequence, special tokens included")

    @model_validator(mode="after")
    def _one_vocabulary(self) -> Self:
        if self.vocab_size and self.tokenizer:
            raise ValueError("--vocab_size and --tokenizer contradict each other; give one")
        return self
