"""Marks or drops the lines of a language that are in another language or script."""

import numpy as np

from afrilm.data_prep import language_id
from afrilm.data_prep.clean import DropReason
from afrilm.data_prep.code_switching import CodeSwitchingDetector
from afrilm.data_prep.corpus import Block, Language, kept

_SAMPLE_BYTES = 2**19  # About 80,000 words, for word frequencies.


def _select_suspect(block: Block) -> np.ndarray:
    return block.suspect.copy()


def _select_accepted(block: Block) -> np.ndarray:
    return kept(block) & ~block.suspect


def _accept_code_switched_lines(language: Language) -> None:
    accepted, suspect = (language.sample(lines, _SAMPLE_BYTES) for lines in (_select_accepted, _select_suspect))
    detector = CodeSwitchingDetector.from_samples(accepted.to_pylist(), suspect.to_pylist())
    for block in language.blocks:
        lines = _select_suspect(block)
        block.suspect[lines] = [not detector.is_code_switched(line) for line in block.text(lines).to_pylist()]


def drop_other_languages(name: str, language: Language, setting: str) -> None:
    """Set each block's `suspect` flags, and drop those lines if `setting` (`--wrong_language`) says so."""
    guesses, scripts = np.zeros((2, 256), int)
    for block in language.blocks:
        guesses += np.bincount(block.guesses[kept(block)], minlength=256)
        scripts += np.bincount(block.scripts[kept(block)], minlength=256)
    others = language_id.OtherLanguages.among(name, guesses, scripts)
    for block in language.blocks:
        block.suspect = kept(block) & others.lines(block.guesses, block.scripts)
    if language.count(_select_suspect):
        _accept_code_switched_lines(language)
    if setting == "drop" or (setting == "auto" and language_id.is_measured(name)):
        for block in language.blocks:
            block.reasons[block.suspect] = DropReason.wrong_language
