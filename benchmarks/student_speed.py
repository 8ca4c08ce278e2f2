"""A student in ONNX against its teacher in torch, by the sentence, on one core. Arguments: ONNX TEACHER DATA_FILE."""

import sys
import time
from pathlib import Path

import afrilm
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split

TURNS, EACH_TURN = 3, 30


def main() -> None:
    *folders, file = sys.argv[1:]
    texts = [each.text for each in read_split(Path(file), ReadOptions(), labelled=False).examples]
    models, seconds = [afrilm.load(folder, threads=1) for folder in folders], [0.0, 0.0]
    for turn in range(TURNS):
        for side, model in enumerate(models):
            model(texts[-1])
            start = time.perf_counter()
            for text in texts[turn * EACH_TURN : (turn + 1) * EACH_TURN]:
                model(text)
            seconds[side] += time.perf_counter() - start
    student, teacher = (1000 * each / len(texts[: TURNS * EACH_TURN]) for each in seconds)
    print(f"student {student:.1f} ms, teacher {teacher:.1f} ms: {teacher / student:.0f} times as fast")


if __name__ == "__main__":
    main()
