"""The one place where a Triton kernel is launched."""

from typing import Any


def launch_kernel(kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    """Fused multiply-add is requested explicitly: Triton 3.9 warns that later releases leave it off by default."""
    kernel[grid](*arguments, enable_fp_fusion=True, **options)
