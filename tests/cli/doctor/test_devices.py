"""The choice of a device, with torch told of cards that this machine lacks."""

import os
import re
from unittest.mock import patch

import pytest
import torch

from diagnose import UserError
from diagnose.base.devices import gpu_fault, repeatable_attention, resolve_device, share_out_gpus
from diagnose.cli.doctor.checks import check_devices

V100, A100, L4, B200 = (7, 0), (8, 0), (8, 9), (10, 0)


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities, built=("sm_75", "sm_80", "sm_90a"), driver=True):
        made_current = [0]
        answers = {
            "device_count": lambda: len(capabilities),
            "is_available": lambda: driver,
            "get_device_capability": capabilities.__getitem__,
            "get_device_name": lambda index: f"card {capabilities[index]}",
            "get_arch_list": lambda: list(built),
            "current_device": lambda: made_current[-1],
            "set_device": made_current.append,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        return made_current

    with patch.dict(os.environ):
        yield install
    torch.use_deterministic_algorithms(False)


def test_choosing_a_card_sets_torch_to_its_repeatable_algorithms(cards, monkeypatch):
    cards(A100)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    resolve_device("cpu")
    assert not torch.are_deterministic_algorithms_enabled()
    device = resolve_device("auto")
    assert torch.are_deterministic_algorithms_enabled() and not torch.backends.cudnn.benchmark
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"
    with repeatable_attention(device):
        assert not torch.backends.cuda.mem_efficient_sdp_enabled() and not torch.backends.cuda.flash_sdp_enabled()


@pytest.mark.parametrize(
    "card, built, runs",
    [
        (V100, ["sm_75", "sm_80", "compute_80"], False),
        (V100, ["sm_70"], True),
        (L4, ["sm_80", "sm_90"], True),
        (A100, ["sm_86"], False),
        (B200, ["sm_90"], False),
        (B200, ["sm_90", "compute_90"], True),
        ((12, 1), ["sm_100", "sm_120"], True),
    ],
)
def test_a_card_needs_code_of_its_generation(cards, card, built, runs):
    cards(card, built=built)
    assert (gpu_fault(0) is None) == runs


@pytest.mark.parametrize(
    "driver, cause", [(True, r"no code for the card \(7, 0\) \(sm_70\)"), (False, "Update the NVIDIA")]
)
def test_auto_leaves_an_unusable_card_and_says_why_and_cuda_refuses_it(cards, caplog, driver, cause):
    cards(V100, driver=driver)
    assert [resolve_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    (said,) = caplog.messages
    assert re.match(f"Using the CPU.*{cause}", said)
    for name in ("cuda", "cuda:0"):
        with pytest.raises(UserError, match=cause):
            resolve_device(name)


def test_the_chosen_card_becomes_the_current_one(cards):
    made_current = cards(V100, A100, L4)
    assert (resolve_device("auto").type, made_current[-1]) == ("cuda", 1)
    assert (resolve_device("cuda:2").index, made_current[-1]) == (2, 2)
    assert (resolve_device("cuda").type, made_current[-1]) == ("cuda", 2)
    with pytest.raises(UserError, match="sm_70"):
        resolve_device("cuda:0")


def test_workers_share_the_usable_cards_unless_one_device_is_named(cards):
    made_current = cards(A100, V100, L4)
    for name in ("cpu", "cuda:2", "auto"):
        for rank in range(3):
            share_out_gpus(name, rank)
    assert made_current[1:] == [0, 2, 0]


def test_the_cpu_never_asks_cuda(monkeypatch):
    for name in ("device_count", "is_available"):
        monkeypatch.setattr(torch.cuda, name, lambda: pytest.fail("CUDA was asked"))
    share_out_gpus("cpu", 1)
    assert resolve_device("cpu").type == "cpu"


def test_the_doctor_names_the_mend_for_an_unusable_card(cards, monkeypatch):
    monkeypatch.setattr("diagnose.cli.doctor.checks.check_results", lambda device: [])  # test_doctor runs the trials
    findings = check_devices()
    assert next(findings).status == "ok"
    cards(V100)
    (finding,) = findings
    assert (finding.check, finding.status) == ("cuda:0", "fault") and "CUDA 12.6" in finding.mend
