"""`afrilm show`: shards decoded back to text."""

from collections.abc import Iterator
from itertools import batched

from afrilm.core.errors import UserError
from afrilm.core.languages import same_language
from afrilm.core.shards import PreparedData

_BATCH = 1024


def decoded(data: PreparedData, language: str | None, split: str) -> Iterator[str]:
    known = list(data.manifest.languages)
    chosen = known
    if language:
        chosen = [language] if language in known else [name for name in known if same_language(name, language)]
    if not chosen:
        raise UserError(f"{data.folder} has no language {language!r}; it has {', '.join(known)}")
    data.verify()
    tokenizer = data.decoder()
    for name, shard in data.shards(split).items():
        if name in chosen:
            for rows in batched(range(len(shard)), _BATCH, strict=False):
                yield from tokenizer.decode_batch([shard[row].tolist() for row in rows], skip_special_tokens=False)
