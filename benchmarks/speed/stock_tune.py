"""Fine-tunes by `Trainer`, and prints mean F1. Arguments: MODEL DATASET PLAN TARGET SEEDS OUT.

It gets afrilm's rates, a higher one for the head too, and batches of like lengths. It stops at the TARGET dev F1.
"""

import json
import sys
from statistics import fmean

import torch
import transformers

from afrilm.core.example import Example
from afrilm.core.formats.datasets import find_datasets
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.hardware import fastest_precision
from afrilm.eval import tasks


def main() -> None:
    source, path, plan, target, seed_count, out = *sys.argv[1:3], *map(json.loads, sys.argv[3:6]), sys.argv[6]
    [dataset] = find_datasets([path], ReadOptions())
    splits = {name: sheet.examples for name, sheet in dataset.splits.items()}
    task, labels = dataset.splits["train"].tasks[0], sorted({tag for each in splits["train"] for tag in each.tags})
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)

    def encode(example: Example) -> dict:
        inputs = tokenizer(list(example.words), is_split_into_words=True, truncation=True)
        numbers, words = [labels.index(tag) for tag in example.tags], inputs.word_ids()
        if task == "classify":
            return {**inputs, "labels": numbers[0]}
        firsts = (word if word != before else None for before, word in zip([None, *words], words, strict=False))
        return {**inputs, "labels": [-100 if word is None else numbers[word] for word in firsts]}

    torch.backends.cuda.enable_cudnn_sdp(False)  # It makes a plan for each new shape.
    kind, collator = {
        "ner": (transformers.AutoModelForTokenClassification, transformers.DataCollatorForTokenClassification),
        "classify": (transformers.AutoModelForSequenceClassification, transformers.DataCollatorWithPadding),
    }[task]
    settings = transformers.TrainingArguments(
        out,
        num_train_epochs=plan["epochs"],
        per_device_train_batch_size=plan["batch_size"],
        per_device_eval_batch_size=128 if torch.cuda.is_available() else 32,
        logging_nan_inf_filter=False,  # It waits for the device at each step.
        disable_tqdm=True,
        warmup_steps=plan["warmup_steps"],
        bf16=fastest_precision() == "bf16",
        fp16=fastest_precision() == "fp16",
        use_cpu=not transformers.utils.is_torch_cuda_available(),
        train_sampling_strategy="group_by_length",
        eval_strategy="epoch",
        save_strategy="no",
        report_to="none",
    )

    def f1(prediction: transformers.EvalPrediction) -> dict[str, float]:
        wanted, guesses = prediction.label_ids, prediction.predictions.argmax(-1)
        rows = zip(wanted.reshape(len(wanted), -1), guesses.reshape(len(wanted), -1), strict=True)
        sides = zip(*((true[true >= 0], guess[true >= 0]) for true, guess in rows), strict=True)
        gold, predicted = ([Example((), tuple(labels[number] for number in row)) for row in side] for side in sides)
        return {"f1": tasks.named(task).score(gold, predicted)["f1"]}

    class StopAtTarget(transformers.TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **_):
            control.should_training_stop |= metrics["eval_f1"] >= target

    # Sorted, dev and test need next to no padding.
    train, dev, test = (sorted(map(encode, splits[name]), key=lambda row: len(row["input_ids"])) for name in splits)
    scores = []
    for settings.seed in range(seed_count):
        transformers.set_seed(settings.seed)
        model = kind.from_pretrained(source, num_labels=len(labels))
        groups = [
            {"params": model.base_model.parameters(), "lr": plan["learning_rate"]},
            {"params": model.classifier.parameters(), "lr": plan["head_learning_rate"]},
        ]
        optimizer = torch.optim.AdamW(groups, weight_decay=plan["weight_decay"], fused=True)
        options = {"compute_metrics": f1, "callbacks": [StopAtTarget()], "optimizers": (optimizer, None)}
        trainer = transformers.Trainer(model, settings, collator(tokenizer), train, dev, **options)
        trainer.train()
        best_dev = max(row.get("eval_f1", 0) for row in trainer.state.log_history)
        scores.append((best_dev, trainer.predict(test).metrics["test_f1"]))
        if settings.seed == 0:
            trainer.save_model()
    print(json.dumps(dict(zip(("dev", "test"), map(fmean, zip(*scores, strict=True)), strict=True))))


if __name__ == "__main__":
    main()
