"""Linear layers in int8, for labelling much text on a CPU that has no bf16. They run about twice as fast as in fp32.

torch's public int8 layers are deprecated. This calls the oneDNN operators that its compiler uses, where they work.
"""

import torch
from torch import Tensor

_LEVELS = 63  # On each side of 0, for the inputs. On a CPU without VNNI, products of full bytes overflow.


class Int8Linear(torch.nn.Module):
    """A few of a large encoder's dimensions are far larger than the rest, and would leave them no levels.

    So the first input centres each dimension and moves a part of its range into the weights (as SmoothQuant does), and
    each token has a scale of its own.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._exact, self._packed = linear, None

    def _calibrate(self, inputs: Tensor) -> None:
        self._centre = inputs.mean(0)
        self._shrink = (inputs - self._centre).abs().amax(0).clamp(min=0.1).rsqrt()
        self._bias, weight = self._exact(self._centre), self._exact.weight / self._shrink
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / 127
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)

    @torch.no_grad()
    def forward(self, input: Tensor) -> Tensor:
        rows = input.flatten(0, -2)
        if self._packed is None:
            self._calibrate(rows)
        rows = torch.addcmul(-self._centre * self._shrink, rows, self._shrink)
        steps = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp(min=1e-12) / _LEVELS
        levels = rows.div_(steps).add_(_LEVELS + 1.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            levels,
            1.0,
            _LEVELS + 1,
            self._packed,
            self._scales,
            self._zeros,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        return torch.addcmul(self._bias, products, steps, out=products).unflatten(0, input.shape[:-1])


def int8_works() -> bool:
    linear, inputs = torch.nn.Linear(32, 32), torch.linspace(-1, 1, 256).view(8, 32)
    try:
        return torch.allclose(Int8Linear(linear)(inputs), linear(inputs), atol=0.1)
    except AttributeError, RuntimeError:
        return False


def to_int8(encoder: torch.nn.Module) -> None:
    for module in list(encoder.modules()):
        for name, child in module.named_children():
            if type(child) is torch.nn.Linear:
                setattr(module, name, Int8Linear(child))
