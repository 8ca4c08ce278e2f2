"""The language code that some releases of WikiANN put before every word, as in `sw:Nairobi`."""

import re
from dataclasses import replace

from afrilm.core.console import say
from afrilm.core.example import Example

_PREFIX = re.compile(r"(?:[a-z]{2,3}(?:[-_][A-Za-z]{1,9}){0,2}|simple):")


def remove_language_prefixes(place: str, examples: list[Example]) -> list[Example]:
    """Return `examples` without the prefixes if every word has one, and otherwise unchanged."""
    prefixes = set()
    for example in examples:
        for word in example.words:
            if not (match := _PREFIX.match(word)):
                return examples
            prefixes.add(match[0])
    if not prefixes:
        return examples
    say(f"{place}: every word begins with a language code ({', '.join(sorted(prefixes)[:5])}), which is removed")
    return [replace(example, words=tuple(word.partition(":")[2] for word in example.words)) for example in examples]
