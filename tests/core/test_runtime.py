"""The device, the precision, and the processes' patience."""

from contextlib import nullcontext
from datetime import timedelta

import pytest
import torch

import czsl_core
import kit
from czsl_core.runtime.devices import choose_device
from czsl_core.runtime.precision import choose_precision, cpu_has_bf16
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.schema import RuntimeSettings


@pytest.fixture
def card(monkeypatch):
    """Makes torch report one card of a compute capability, and a build for 7.5 and later."""

    def install(*capability):
        answers = {
            "is_available": True,
            "device_count": 1,
            "get_device_capability": capability,
            "get_device_name": "Old Card",
            "get_arch_list": ["sm_75", "sm_80", "sm_90a", "sm_100", "compute_100"],
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        monkeypatch.setattr(torch.cuda, "device", nullcontext)
        monkeypatch.setattr(
            torch.cuda,
            "is_bf16_supported",
            lambda including_emulation: including_emulation or capability >= (8, 0),
        )

    return install


@pytest.fixture
def cpu(monkeypatch):
    def install(has_bf16):
        monkeypatch.setattr("czsl_core.runtime.precision.cpu_has_bf16", lambda: has_bf16)

    return install


@pytest.mark.parametrize(
    ("capability", "wanted", "chosen"),
    [
        ((8, 9), "auto", "bf16"),
        ((7, 5), "auto", "fp16"),
        ((6, 1), "auto", "fp32"),
        ((8, 9), "fp32", "fp32"),
        ((8, 9), "fp16", "fp16"),
        ((7, 5), "bf16", "fp16"),
        ((8, 9), "int8", "bf16"),
    ],
)
def test_a_card_gets_a_precision_that_it_has(capability, wanted, chosen, card):
    card(*capability)
    assert choose_precision(wanted, torch.device("cuda"), is_explicit=False) == chosen


@pytest.mark.parametrize(
    ("kernels", "instructions", "expected"),
    [
        ("AVX512", {"avx512_bf16": True}, True),
        ("AVX512", {"amx_bf16": True}, True),
        ("AVX512", {"avx512_bf16": False, "avx512_vnni": True}, False),
        ("AVX2", {"avx512_bf16": True}, False),
    ],
)
def test_a_cpu_has_bf16_only_with_its_instructions(kernels, instructions, expected, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True, raising=False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: kernels)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: instructions)
    assert cpu_has_bf16() == expected


@pytest.mark.parametrize(
    ("capability", "device"),
    [((6, 1), "cpu"), ((7, 0), "cpu"), ((7, 5), "cuda"), ((8, 9), "cuda"), ((12, 0), "cuda")],
)
def test_a_card_without_kernels_is_passed_over(capability, device, card, monkeypatch):
    card(*capability)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert choose_device(RuntimeSettings()).type == device
    if device == "cpu":
        with pytest.raises(czsl_core.UserError, match="no kernels for the Old Card"):
            choose_device(RuntimeSettings(device="cuda"))


def precision_of(run):
    return run.settings["runtime.precision"]


def test_a_stored_run_keeps_its_precision_where_the_default_is_another(tmp_path, cpu):
    settings = czsl_core.resolve(**kit.small(epochs=1))
    cpu(has_bf16=False)
    run = czsl_core.run(settings, out=tmp_path)
    assert czsl_core.RunFolder(tmp_path).info["settings"]["runtime.precision"] == "fp32"
    cpu(has_bf16=True)
    czsl_core.check_resume(tmp_path, settings)
    again = czsl_core.run(settings, out=tmp_path, resume=True)
    assert precision_of(again) == "fp32" and again.evaluate() == run.metrics
    assert precision_of(czsl_core.run(settings, out=tmp_path / "fresh")) == "bf16"


def test_a_stored_bf16_stays_on_the_hardware_that_has_it(tmp_path, cpu):
    def stop():
        raise KeyboardInterrupt

    cpu(has_bf16=True)
    said = kit.czsl("run", *kit.small_flags(), "--epochs", 1, "--out", tmp_path / "done").stderr
    assert "on cpu in bf16" in said
    with kit.after_first_epoch(stop), pytest.raises(KeyboardInterrupt):
        kit.train(tmp_path / "stopped")
    assert precision_of(czsl_core.load_run(tmp_path / "done", device="cpu")) == "bf16"

    cpu(has_bf16=False)
    assert precision_of(czsl_core.load_run(tmp_path / "done", device="cpu")) == "fp32"
    assert precision_of(czsl_core.run(tmp_path / "done", out=tmp_path / "repeated")) == "fp32"
    assert precision_of(czsl_core.run(out=tmp_path / "stopped", resume=True)) == "fp32"


def test_bf16_that_is_asked_for_is_emulated_with_a_warning(tmp_path, cpu, caplog):
    cpu(has_bf16=False)
    settings = czsl_core.resolve(**kit.small(epochs=1, precision="bf16"))
    assert precision_of(czsl_core.run(settings, out=tmp_path)) == "bf16"
    assert "only emulates bf16" in caplog.text


def test_a_named_engine_gets_fp32(cpu):
    cpu(has_bf16=True)
    assert Runtime(RuntimeSettings(device="cpu", engine="onnx")).settings.precision == "fp32"


def test_the_process_group_waits_longer_than_a_cache_takes_to_fill(monkeypatch):
    def join(**arguments):
        raise InterruptedError(arguments["timeout"] >= timedelta(days=1))

    place = {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "2"}
    monkeypatch.setattr("os.environ", place | {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"})
    monkeypatch.setattr("accelerate.PartialState._shared_state", {})
    monkeypatch.setattr(torch.distributed, "init_process_group", join)
    with pytest.raises(InterruptedError, match="True"):
        Runtime(RuntimeSettings(device="cpu"))
