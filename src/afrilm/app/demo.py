"""`afrilm demo`: `afrilm run`, offline, on a small model-written sample."""

import random
import shlex
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from afrilm.app import api
from afrilm.core.console import say
from afrilm.core.layout.folders import DemoFolder, PipelineFolder
from afrilm.core.outputs import claim, write_text
from afrilm.core.text import read_text

_TRAINING = {"config": "tiny", "steps": 600, "batch_size": 24, "mask_rate": 0.3, "dropout": 0, "decay": 0.3}
_SETTINGS = {"vocab_size": 700, **_TRAINING, "seeds": 2, "epochs": 8}
_GAPS = (
    "Leo asubuhi Amina alisoma <mask> kipya mjini Mombasa.",
    "Ní ọdún yìí olùkọ́ wa mu <mask> tútù ní ìlú Èkó.",
    "ዛሬ ጠዋት አበበ በአዲስ አበባ ትኩስ <mask> ጠጣ።",
)


def _read(name: str) -> Any:
    return yaml.safe_load(read_text(Path(__file__).parent / "sample" / name))


def write_sample(folder: Path) -> None:
    for language, parts in _read("sentences.yaml").items():
        write_text(folder / f"{language}.txt", "".join(" ".join(sentence) + "\n" for sentence in product(*parts)))


def _write_entities(folder: Path) -> None:
    """The Swahili sentences in another word order, so that excluding them leaves the corpus whole."""
    tags, sentences = _read("entities.yaml"), list(product(*_read("sentences.yaml")["swa"]))
    random.Random(0).shuffle(sentences)
    for split, chosen in {"train": sentences[:160], "dev": sentences[160:190], "test": sentences[190:220]}.items():
        texts = (f"{where.rstrip('.')} , {who} {what} {when} ." for when, who, what, where in chosen)
        blocks = ("".join(f"{word} {tags.get(word, 'O')}\n" for word in text.split()) for text in texts)
        write_text(folder / f"{split}.txt", "\n".join(blocks))


def demo(out: Path) -> None:
    folder = DemoFolder(out)
    corpus, entities, work = folder.corpus, folder.entities, folder.pipeline
    with claim(out, "demo", f"{DemoFolder.pipeline}/{PipelineFolder.plan}"):
        say(f"The text in {out} is model-written and model-labelled, and only for trying the pipeline.")
        write_sample(corpus)
        _write_entities(entities)
        flags = " ".join(f"--{name} {value}" for name, value in _SETTINGS.items())
        command = shlex.join(map(str, ["afrilm", "run", corpus, "--benchmarks", entities, "--out", work]))
        say(f"$ {command} {flags}\n")
        model = api.run(corpus, work, entities, **_SETTINGS)

    from transformers import pipeline

    say("\nStock transformers fills gaps with the model:")
    fill = pipeline("fill-mask", model=str(model), device="cpu")
    for sentence in _GAPS:
        guess = fill(sentence, top_k=1)[0]["token_str"].strip()
        say(f"  {sentence.replace('<mask>', f'[{guess}]')}")
