"""What `prepare` and `transfer` both begin with: a corpus found, cleaned, kept clear of benchmarks, and split."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.manifest import Request
from afrilm.core.migrations.manifest import hub_inputs
from afrilm.core.outputs import require_same
from afrilm.data_prep.clean import DropReason
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.corpus import Language, training
from afrilm.data_prep.decontaminate import Benchmarks
from afrilm.data_prep.lookalikes import mixed_spellings
from afrilm.data_prep.sources import Corpus, find_corpus
from afrilm.data_prep.split import hold_out
from afrilm.data_prep.spool import clean_corpus


@dataclass(frozen=True)
class Inputs:
    corpus: Corpus
    benchmarks: Benchmarks
    settings: CleanConfig
    scratch: Path

    @classmethod
    def find(cls, corpus: str, settings: CleanConfig, reading: ReadOptions, scratch: Path) -> Inputs:
        found = find_corpus(corpus, settings, scratch)
        found.describe()
        return cls(found, Benchmarks.read(settings.exclude, reading), settings, scratch)

    def request(self, **settings: JsonValue) -> Request:
        """`settings` adds to the user's, or replaces some."""
        return Request(
            inputs={source.name: source.fingerprint() for source in self.corpus.sources},
            settings=self.settings.model_dump(exclude={"exclude"}) | settings,
            excluded=self.benchmarks.excluded,
        )

    def require_same(self, out: Path, old: Request, new: Request) -> None:
        """Refuses to let `out`, which was made for `old`, stand for `new`."""
        excluded = new.excluded if self.benchmarks.same_as(old.excluded) else old.excluded
        made = Request(inputs=hub_inputs(old.inputs, new.inputs), settings=old.settings, excluded=excluded)
        require_same(out, made.model_dump(mode="json"), new.model_dump(mode="json"))

    def clean(self, by_document: bool = False) -> dict[str, Language]:
        languages = clean_corpus(self.corpus.sources, self.scratch, self.settings, self.benchmarks.index())
        for name in sorted({source.language for source in self.corpus.sources} - set(languages)):
            say(f"Skipping {name}: its files are empty")
        for name, language in languages.items():
            if language.unescaped_count:
                say(f"{name}: decoded backslash escapes, such as \\n, in {language.unescaped_count:,} lines")
            if language.repaired_count:
                say(f"{name}: repaired {language.repaired_count:,} double-encoded lines (UTF-8 read as a code page)")
            for pair in mixed_spellings(language.lookalikes):
                say(f"{name} has both {pair}. They look alike but make different tokens: consider replacing one")
        hold_out(list(languages.values()), self.settings.held_out, by_document)
        if not any(language.count(training) for language in languages.values()):
            counts = sum((language.drop_counts() for language in languages.values()), Counter[DropReason]())
            held_out = counts.pop(DropReason.kept, 0)
            reasons = ", ".join(f"{count:,} {reason.name}" for reason, count in sorted(counts.items()))
            advice = f"each line should be a sentence of {self.settings.min_words} words or more"
            if held_out:
                reasons = f"{held_out:,} lines are held out"
                advice = "add files that are not named like a dev or test split"
            raise UserError(f"no text is left to train on ({reasons or 'no training lines'}); {advice}")
        return languages
