"""The reference for the trainer: stock transformers on whole padded batches, with no DeepSpeed."""

import numpy as np
import torch
from test_encoder import padded

from afrilm.core.shards import PreparedData
from afrilm.train.dataloader import DataLoader
from afrilm.train.embedding_init import from_counts, init_embeddings
from afrilm.train.objective import initial_model
from afrilm.train.resolve import resolve


class ExactMuon(torch.optim.Optimizer):
    """torch's Muon rounds to bf16. This one applies the same polynomial to the singular values, in fp64."""

    def __init__(self, matrices, weight_decay):
        super().__init__(matrices, {"weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        [group] = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix]["momentum"] = 0.95 * self.state[matrix].get("momentum", 0) + matrix.grad
            left, values, right = torch.linalg.svd((matrix.grad + 0.95 * momentum).double(), full_matrices=False)
            values /= values.norm()
            for _ in range(5):
                values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
            update = 0.2 * max(matrix.shape) ** 0.5 * (left * values) @ right
            matrix -= group["lr"] * (update + group["weight_decay"] * matrix)


def stock_training(data, tokenizer, torchs_muon=False, **options):
    """Returns the losses and the model."""
    recipe, *_ = resolve("tiny", options, 1)
    model, data = initial_model(recipe, tokenizer, 64).train(), PreparedData.open(data)
    if recipe.first_embeddings == "counts":
        width = model.get_input_embeddings().embedding_dim
        init_embeddings(model, *from_counts(data.shards("train"), tokenizer, width))
    matrices, groups, decay = [], [], recipe.weight_decay
    for name, parameter in model.named_parameters():
        if recipe.optimizer == "muon" and ".layer" in name and parameter.ndim == 2:
            matrices.append(parameter)
        else:
            by_token = len(parameter) == len(tokenizer)
            groups.append({"params": parameter, "weight_decay": decay * (parameter.ndim > 1), "by_token": by_token})
    optimizers = [torch.optim.AdamW(groups, betas=(0.9, 0.98))]
    if matrices and torchs_muon:
        optimizers.append(
            torch.optim.Muon(matrices, weight_decay=recipe.muon_weight_decay, adjust_lr_fn="match_rms_adamw")
        )
    elif matrices:
        optimizers.append(ExactMuon(matrices, recipe.muon_weight_decay))

    loader, curve = DataLoader(data, tokenizer, recipe, 0, 1, 10**6), []
    for step in range(recipe.steps):
        loss = model(**padded(loader.step(step + 1).micro_batches[0], "cpu")).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip)
        # Up in a line to the peak, which the warm-up's last step has, and down to reach 0 just after the last step.
        rising = np.interp(step + 1, [0, recipe.warmup * recipe.steps], [0, 1])
        falling = np.interp(step, [(1 - recipe.decay) * recipe.steps, recipe.steps], [1, 0])
        rate = recipe.learning_rate * float(min(rising, falling))
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * recipe.embedding_boost if group.get("by_token") else rate
            optimizer.step()
            optimizer.zero_grad()
        curve.append(loss.item())
    return curve, model.eval()
