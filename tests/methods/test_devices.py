"""A stand-in for CUDA fails in the words of the real one."""

import pytest
import torch

from ctuq.errors import InputError
from ctuq.methods.devices import choose_device, explain_out_of_memory, precision

OLD_DRIVER = (
    "The NVIDIA driver on your system is too old (found version 12080). Please update your GPU driver"
)
OLD_CARD = "CUDA error: no kernel image is available for execution on the device\nSearch for the error"
NO_DRIVER = "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU"
BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable\nSearch for the error"


@pytest.fixture
def cuda(monkeypatch):
    """`cuda(failure)` makes torch a CUDA build whose first kernel ends so, or a CPU build for "cpu"."""

    def install(failure):
        def first_kernel(*_, device):
            assert device == "cuda"
            if failure:
                raise RuntimeError(failure)
            return torch.zeros(1)

        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
        monkeypatch.setattr(torch.version, "hip", None)
        monkeypatch.setattr(torch.version, "cuda", None if failure == "cpu" else "13.0")
        monkeypatch.setattr(torch, "ones", first_kernel)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80"])

    return install


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("cpu", "is a CPU build. Install a CUDA build"),
        (OLD_DRIVER, "needs one for CUDA 13.0. Update the driver"),
        (OLD_CARD, "no code for the Tesla V100 (sm_70), only for sm_75, sm_80"),
        ("No CUDA GPUs are available", "none is visible"),
        (NO_DRIVER, "none is visible (Found no NVIDIA driver on your system)"),
        (BUSY, "busy or unavailable"),
    ],
)
def test_an_unusable_gpu_is_refused_or_passed_over_with_its_cause(cuda, failure, cause):
    cuda(failure)
    with pytest.raises(InputError, match=r"compute\.require_gpu=false") as refusal:
        choose_device(required=True)
    assert cause in str(refusal.value)
    assert "\n" not in str(refusal.value)

    said = []
    assert choose_device(say=said.append).type == "cpu"
    assert [cause in notice for notice in said] == [True]


@pytest.mark.parametrize("required", [False, True])
def test_a_usable_gpu_is_taken(cuda, required):
    cuda(None)
    assert choose_device(required, say=pytest.fail).type == "cuda"


def test_a_host_without_a_gpu_uses_its_cpu_without_a_word():
    assert choose_device(say=pytest.fail).type == "cpu"


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    ],
)
def test_each_librarys_lack_of_gpu_memory_gets_the_cure(error):
    message = r"^The GPU ran out of memory\. Lower it\.$"
    with pytest.raises(InputError, match=message), explain_out_of_memory("Lower it."):
        raise error
    with pytest.raises(InputError, match=message), explain_out_of_memory("Lower it."):
        raise InputError("The weights are damaged.") from error


def test_other_errors_are_left_as_they_are():
    with pytest.raises(RuntimeError, match="CPUAllocator"), explain_out_of_memory("Lower it."):
        torch.empty(2**60)


@pytest.mark.parametrize(("has_it", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_auto_takes_bfloat16_only_where_the_cpu_has_it(monkeypatch, has_it, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    with precision(torch.device("cpu"), "auto"):
        assert (torch.eye(2) @ torch.eye(2)).dtype == dtype
