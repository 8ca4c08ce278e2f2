"""Compiles the Triton kernels for GPUs that are not here, by recording the launches of one pass on a CPU."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime import JITFunction
from triton.runtime.jit import mangle_type

from afrilm.core.flat_optimizer import AdamWGroup
from afrilm.core.fused import adamw, attention
from afrilm.core.fused.activation import Gelu
from afrilm.core.fused.loss import CrossEntropy
from afrilm.core.fused.norm import AddAndNormalize

SHARED_MEMORY_BYTES = {75: 64 * 1024, 80: 99 * 1024, 90: 227 * 1024}  # sm_86 and sm_89 have the least of the 80s.


def compile_launches(capability, dtype, is_attention_only):
    def compile_launch(kernel, *arguments, grid, warmup, **options):
        values = dict(zip(kernel.arg_names, arguments, strict=False))
        values |= {name: options.pop(name) for name in kernel.arg_names[len(arguments) :]}
        constants = {each.name: values[each.name] for each in kernel.params if each.is_constexpr}
        constants |= {name: None for name, value in values.items() if value is None}
        signature = {name: "constexpr" if name in constants else mangle_type(value) for name, value in values.items()}
        aligned = {(index,): [["tt.divisibility", 16]] for index, kind in enumerate(signature.values()) if "*" in kind}
        source = ASTSource(kernel, signature, constants, aligned)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        assert compiled.metadata.shared <= SHARED_MEMORY_BYTES[capability], kernel
        print(f"sm_{capability}", kernel.fn.__module__, kernel.__name__)

    JITFunction.run = compile_launch
    attention._has_tensor_cores = lambda device: capability >= 80
    qkv, vector = (torch.zeros(shape, dtype=dtype, requires_grad=True) for shape in [(8, 3, 2, 64), (128,)])
    indices = torch.zeros(8, dtype=torch.int64)
    hidden = attention.PackedAttention.apply(qkv, indices, indices, indices, torch.zeros(32), 64, 0.1)
    if is_attention_only:
        return hidden.sum().backward()
    hidden = AddAndNormalize.apply(hidden, vector, hidden, vector, vector, indices, 0.1, 1e-5)[1]
    CrossEntropy.apply(Gelu.apply(hidden, vector, False, indices, 0.0), vector, indices, 128).backward()
    master, scalar = torch.zeros(128), torch.zeros(())
    adamw.apply_adamw(AdamWGroup(master, vector, vector, master, master, scalar, scalar, 0.1), scalar, scalar)


if __name__ == "__main__":
    compile_launches(75, torch.float16, is_attention_only=False)
    compile_launches(80, torch.bfloat16, is_attention_only=True)
    compile_launches(90, torch.bfloat16, is_attention_only=False)
