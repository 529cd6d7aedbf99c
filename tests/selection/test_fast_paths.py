"""Each fast path against the plain one."""

import sys

import numpy as np
import pytest
import torch

from diagnose import Embedding, select
from diagnose.selection import coverage, sampling
from diagnose.selection.blocks import among, in_blocks, inner
from helpers import ROOT, cosine, embeddings, gradients, run


def test_a_priority_sample_keeps_sums_unbiased():
    random = torch.Generator().manual_seed(0)
    sizes, values = torch.rand(2, 200, generator=random).double() ** 3
    draws = (sampling.priority_sample(sizes, torch.rand(200, generator=random), 40) for _ in range(2000))
    assert np.mean([(sizes * values)[rows] @ weights for rows, weights in draws]) == pytest.approx(
        float(sizes @ values), rel=0.02
    )


def test_a_large_pool_is_sampled_near_the_exact_objective_and_says_so(monkeypatch, device):
    monkeypatch.setattr(sampling, "ROWS", 1200)
    monkeypatch.setattr(sampling, "CANDIDATES", 2000)
    pool, query, private = embeddings(3000, device=device)
    exact, sampled = (select("flcmi", pool, 20, query=query, private=private, exact_up_to=n) for n in (3000, 2999))
    vectors = gradients(pool)
    high, low = (cosine(vectors, gradients(part)).max(1) for part in (query, private))
    value = (np.minimum(cosine(vectors, vectors[sampled.indices]).max(1), high) - low.clip(0)).clip(0).sum()
    assert value == pytest.approx(exact.gains.sum(), rel=0.01)
    assert not exact.notes and "approximated" in sampled.notes[0]


@pytest.mark.parametrize("share", [0.01, 0.2, 1])
@pytest.mark.parametrize("budget", [30, 1000])
def test_the_work_of_facility_location_never_falls_as_the_pool_grows(share, budget):
    pools = np.geomspace(100, 3_000_000, 300).astype(int).tolist()
    sizes = [sampling.sample_sizes(pool, int(share * pool), budget, torch.device("cpu")) for pool in pools]
    pairs = np.prod(sizes, 1)
    assert (pairs >= 0.999 * np.maximum.accumulate(pairs)).all()
    assert pairs.max() <= max(coverage.KEEP_ENTRIES, (20 * budget) ** 2) * 1.3
    assert all(size == (int(share * pool), pool) for pool, size in zip(pools, sizes, strict=True) if pool < 11_000)


def test_the_cost_decides_on_sampling_and_progress_is_told(monkeypatch, caplog):
    monkeypatch.setattr(sampling, "ROWS", 300)
    monkeypatch.setattr(sampling, "CANDIDATES", 2400)
    pool, query, private = embeddings(3000)
    with caplog.at_level("DEBUG", "diagnose"):
        assert "2,400 candidates and 300 rows" in select("flcmi", pool, 3, query=query, private=private).notes[0]
    assert {"Comparing with the labels: 68%", "Comparing the candidates: 85%", "Picked 2 of 3"} <= set(caplog.messages)
    assert not select("flcmi", pool, 3, query=query, private=private, nu=9, eta=0.01).notes  # few rows can gain


@pytest.mark.parametrize("name", ["flcmi", "flcg", "triage"])
def test_a_recomputed_kernel_gives_the_gains_of_a_kept_one(name, monkeypatch, device):
    pool, query, private = embeddings(700, device=device)
    kept = select(name, pool, 8, query=query, private=private)
    monkeypatch.setattr(coverage, "KEEP_ENTRIES", 0)
    assert select(name, pool, 8, query=query, private=private).gains == pytest.approx(kept.gains, rel=1e-4)


def test_a_block_shrinks_when_memory_runs_out(device):
    def compute(part):
        if part.stop - part.start > 5:
            raise torch.OutOfMemoryError
        return torch.arange(100, device=device)[part]

    assert in_blocks(100, compute, torch.device(device)).tolist() == list(range(100))


def test_large_products_equal_plain_ones():
    left, right = torch.randn(600, 128), torch.randn(300, 128)
    torch.testing.assert_close(inner(left, right), left @ right.T, atol=1e-3, rtol=1e-4)


def test_mapped_features_are_not_copied(tmp_path):
    np.save(tmp_path / "features.npy", np.ones((50, 8), np.float32))
    mapped = np.load(tmp_path / "features.npy", mmap_mode="r")
    pool = Embedding.from_gradients(mapped, np.zeros((20, 3)), rows=np.arange(20))
    assert pool.storage.data_ptr() == mapped.ctypes.data


FUSED = """
import sys, torch
from diagnose.selection.coverage import Coverage
from diagnose.selection.kernel import Factors
from helpers import embeddings
for shifted, plain in ((False, False), (True, True)):
    pool, query, private = (
        Factors.of(part.without_gradients() if plain else part, shifted)
        for part in embeddings(150, width=40, device=sys.argv[1])
    )
    low, high = pool.nearest(private).clamp(min=0), pool.nearest(query)
    ours, oracle = (Coverage(pool, pool, low, high, high.abs(), fused).gains(None) for fused in (True, False))
    print(float((ours - oracle).abs().max() / oracle.max()))
"""


def test_the_triton_kernel_gives_the_plain_gains(device):
    """Without CUDA it runs in Triton's interpreter, which has to be chosen before Triton is imported."""
    pytest.importorskip("triton")
    result = run(sys.executable, "-c", FUSED, device, cwd=ROOT / "tests", TRITON_INTERPRET=int(device == "cpu"))
    assert [float(error) < 1e-4 for error in result.stdout.split()] == [True, True]


COMPILE = """
import json, triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from diagnose.selection.fused import _gains
gradients = dict(bias=1.0, shifted=False, width=512, classes=12, stripe=4096)
features = dict(bias=0.0, shifted=True, width=40, classes=1, stripe=64, n=1)  # a launch makes a 1 a constant
for architecture, embedding in [(80, gradients), (90, gradients), (90, features)]:
    fixed = dict(tile=64, depth=32, **embedding)
    types = {name: "constexpr" if name in fixed else "i32" if name in "nm" else "*fp32" for name in _gains.arg_names}
    compiled = triton.compile(ASTSource(_gains, types, fixed), GPUTarget("cuda", architecture, 32))
    print(json.dumps(compiled.asm["ptx"]))
"""


def test_the_triton_kernel_compiles_for_a_gpu(tmp_path):
    pytest.importorskip("triton")
    compiled = run(sys.executable, "-c", COMPILE, TRITON_CACHE_DIR=tmp_path).stdout.splitlines()
    for architecture, ptx in zip([80, 90, 90], compiled, strict=True):
        assert f".target sm_{architecture}" in ptx and "mma" in ptx


@pytest.mark.parametrize("count", [0, 1, 320, 700])
def test_half_of_the_products_among_rows_give_them_all(count):
    rows = torch.randn(count, 90, generator=torch.Generator().manual_seed(count))
    torch.testing.assert_close(among(rows), (rows.double() @ rows.double().T).float(), atol=1e-4, rtol=1e-5)
