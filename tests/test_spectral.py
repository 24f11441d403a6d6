import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from eigenlens.losses import Spectrum, effective_rank, leave_one_out_erank


def erank_by_svd(z):
    values = np.linalg.svd(z @ z.T, compute_uv=False)
    shares = values[values > 0] / values.sum()
    return np.exp(-(shares * np.log(shares)).sum())


def loop(q, k):
    z, size = torch.cat([q, k]).double().numpy(), len(q)
    return erank_by_svd(z) - np.array([erank_by_svd(np.delete(z, [i, size + i], 0)) for i in range(size)])


def pairs(size, width, kind):
    q = normalize(torch.randn(size, width) + 0.5)
    k = normalize(q + 0.1 * torch.randn(size, width))
    if kind == "repeated":
        k[1], q[2], k[3] = k[0], q[0], q[3]
    if kind == "collapsed":
        q[:] = k[:] = q[0].clone()
    if kind == "unnormalised":
        q, k = q * torch.rand(size, 1) * 900, k * 400
    return (q.bfloat16(), k.bfloat16()) if kind == "bf16" else (q, k)


@pytest.mark.parametrize("kind", ["plain", "repeated", "collapsed", "unnormalised", "bf16"])
@pytest.mark.parametrize(("size", "width"), [(4, 64), (16, 32), (48, 16), (64, 256)])
def test_leave_one_out_matches_the_float64_loop(size, width, kind):
    q, k = pairs(size, width, kind)
    with torch.autocast("cpu", torch.bfloat16):
        delta = leave_one_out_erank(q, k)
    np.testing.assert_allclose(delta, loop(q, k), atol=1e-6, rtol=0)


def test_one_pair_has_no_contribution():
    assert leave_one_out_erank(torch.randn(1, 8), torch.randn(1, 8)).tolist() == [0]


def test_nan_is_not_hidden():
    q, k = pairs(4, 8, "plain")
    q[0, 0] = torch.nan
    assert leave_one_out_erank(q, k).isnan().all()
    assert effective_rank(q).isnan()


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_interaction_is_what_deleting_both_rows_adds_to_deleting_each(shape):
    z = normalize(torch.randn(*shape, dtype=torch.float64))

    def x_log_x(*deleted):
        rows = np.delete(z.numpy(), list(deleted), 0)
        values = np.linalg.eigvalsh(rows @ rows.T).clip(1e-300)
        return (values * np.log(values)).sum()

    half, whole = len(z) // 2, x_log_x()
    expected = [x_log_x(i) + x_log_x(half + i) - whole - x_log_x(i, half + i) for i in range(half)]
    np.testing.assert_allclose(Spectrum(z).interaction(), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(5, 9), (9, 5)])
def test_effective_rank_and_its_gradient(shape):
    z = torch.randn(*shape, dtype=torch.float64, requires_grad=True)
    assert effective_rank(z).item() == pytest.approx(erank_by_svd(z.detach().numpy()))
    assert torch.autograd.gradcheck(effective_rank, z)


def test_effective_rank_ignores_autocast():
    z = normalize(torch.randn(64, 4) @ torch.randn(4, 128))
    with torch.autocast("cpu", torch.bfloat16):
        assert effective_rank(z).item() == pytest.approx(erank_by_svd(z.double().numpy()), rel=1e-5)


@pytest.mark.parametrize("rows", [torch.eye(4).repeat(2, 1), torch.ones(6, 9), torch.zeros(3, 4)])
def test_gradient_is_finite_when_eigenvalues_repeat(rows):
    z = rows.clone().requires_grad_()
    effective_rank(z).backward()
    assert z.grad.isfinite().all()
