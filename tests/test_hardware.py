"""Deciding the device. The driver is a script that answers as `nvidia-smi` does."""

import pytest
import torch
from helpers import write

from afrilm.core import hardware
from afrilm.core.errors import UserError

CUDA_13 = ["sm_75", "sm_80", "sm_90", "sm_100"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def install(name, driver, capability):
        script = f'#!/bin/sh\ncase "$1" in *compute_cap) echo {capability};; *) echo "{name}, {driver}";; esac\n'
        write(tmp_path / "nvidia-smi", script).chmod(0o755)

        def init():
            if int(driver[:3]) < 580:
                raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020). Please update")

        monkeypatch.setattr(torch.cuda, "init", init)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: name)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: divmod(round(10 * capability), 10))

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    hardware.gpu_count.cache_clear()
    yield install
    hardware.gpu_count.cache_clear()


@pytest.mark.parametrize(
    ("gpu", "said"),
    [
        (("Tesla T4", "535.104.05", 7.5), r"Tesla T4 with driver 535 \(The NVIDIA driver.*torch==2\.14.*cu126$"),
        (("Tesla V100", "580.65.06", 7.0), r"no kernels for compute capability 7\.0.*torch==2\.14.*cu126$"),
        (("RTX 5090", "570.86.16", 12.0), "Update the NVIDIA driver to 580"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained(gpu, said, machine, monkeypatch):
    machine(*gpu)
    with pytest.raises(UserError, match=said):
        hardware.device()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert hardware.device().type == "cpu"


@pytest.mark.parametrize(("visible", "expected_ids"), [(None, "0"), ("5,2", "5")])
def test_an_old_gpu_beside_a_usable_one_is_the_one_named(visible, expected_ids, machine, monkeypatch):
    machine("RTX 4090", "580.65.06", 8.9)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["RTX 4090", "GTX 1080"].__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(8, 9), (6, 1)].__getitem__)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(
        UserError, match=rf"cannot use the GTX 1080 .* CUDA_VISIBLE_DEVICES={expected_ids}\. "
    ) as raised:
        hardware.gpu_count()
    assert "--force-reinstall" not in str(raised.value)


def test_the_device_is_decided_once(machine):
    machine("Tesla T4", "580.65.06", 7.5)
    assert hardware.gpu_count() == 1
    machine("Tesla T4", "535.104.05", 7.5)
    assert hardware.gpu_count() == 1


def test_precision_of_each_gpu():
    cards = {"P100": (6, 0), "GTX 1080": (6, 1), "V100": (7, 0), "T4": (7, 5), "A100": (8, 0), "H100": (9, 0)}
    fastest = [hardware.gpu_precisions(each)[0] for each in cards.values()]
    assert fastest == ["fp32", "fp32", "fp16", "fp16", "bf16", "bf16"]
