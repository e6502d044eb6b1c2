"""Decompositions are unique only up to signs and order, so each is multiplied out again."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg
from plugin_tools import in_memory, on_cpu


def adjoint(a):
    return jnp.conj(a.mT)


def lu(a):
    factors, _, order = linalg.lu(a)
    k = min(a.shape[-2:])
    lower = (jnp.tril(factors, -1) + jnp.eye(*a.shape[-2:], dtype=a.dtype))[..., :k]
    return lower @ jnp.triu(factors)[..., :k, :], jnp.take_along_axis(a, order[..., None], -2)


def qr(a):
    q, r = linalg.qr(a)
    return q @ jnp.triu(r), a


def pivoted_qr(a):
    q, r, order = linalg.qr(a, pivoting=True, full_matrices=False)
    return q @ r, jnp.take_along_axis(a, order[..., None, :], -1)


def svd(a, **options):
    u, s, vt = linalg.svd(a, **options)
    k = s.shape[-1]
    return (u[..., :k] * s[..., None, :]) @ vt[..., :k, :], a


def singular_values(a):
    return (linalg.svd(a, compute_uv=False) ** 2).sum(-1), (abs(a) ** 2).sum((-2, -1))


def eigh(a, lower):
    hermitian = a + adjoint(a)
    half = jnp.tril(hermitian) if lower else jnp.triu(hermitian)
    v, w = linalg.eigh(half, lower=lower, symmetrize_input=False)
    return (v * w[..., None, :]) @ adjoint(v), hermitian


def eig(a):
    w, left, right = linalg.eig(a)
    return (a @ right, adjoint(left) @ a), (right * w[..., None, :], w[..., None] * adjoint(left))


def schur(a):
    t, z = linalg.schur(a)
    return z @ t @ adjoint(z), a


def hessenberg(a):
    h, q = jax.scipy.linalg.hessenberg(a, calc_q=True)
    return q @ h @ adjoint(q), a


def tridiagonal(a):
    hermitian = a + adjoint(a)
    _, d, e, _ = linalg.tridiagonal(hermitian)
    return (d**2).sum(-1) + 2 * (e**2).sum(-1), (abs(hermitian) ** 2).sum((-2, -1))


def tridiagonal_solve(a, **options):
    below, on, above = a[..., 0].at[..., 0].set(0), a[..., 1], a[..., 2].at[..., -1].set(0)
    x = linalg.tridiagonal_solve(below, on, above, a, **options)
    shifted = below[..., None] * jnp.roll(x, 1, -2) + above[..., None] * jnp.roll(x, -1, -2)
    return on[..., None] * x + shifted, a


def product_with_q(a):
    reflectors, taus = jax._src.lax.linalg.geqrf(a)
    return linalg.ormqr(reflectors, taus, a, transpose=True), jnp.triu(reflectors)


ANY_SHAPE = {
    "lu": lu,
    "qr": qr,
    "pivoted_qr": pivoted_qr,
    "product_with_q": product_with_q,
    "svd": svd,
    "thin_svd": lambda a: svd(a, full_matrices=False, algorithm=linalg.SvdAlgorithm.QR),
    "jacobi_svd": lambda a: svd(a, algorithm=linalg.SvdAlgorithm.JACOBI),
    "singular_values": singular_values,
}
SQUARE = {
    "lower_eigh": lambda a: eigh(a, True),
    "upper_eigh": lambda a: eigh(a, False),
    "eig": eig,
    "schur": schur,
    "hessenberg": hessenberg,
    "tridiagonal": tridiagonal,
    "tridiagonal_solve": tridiagonal_solve,
    "perturbed_solve": lambda a: tridiagonal_solve(a, perturb_singular=True),
}
CASES = [(name, shape) for name in ANY_SHAPE for shape in [(3, 7, 4), (4, 7)]]
CASES += [(name, (2, 5, 5)) for name in SQUARE] + [("hessenberg", (1, 1)), ("lu", (2, 0, 3))]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(("name", "shape"), CASES, ids=str)
def test_factors_give_the_matrix(name, shape, dtype):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    a = (real if dtype is np.float32 else real + 1j * imaginary).astype(dtype)
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        found, expected = jax.jit((ANY_SHAPE | SQUARE)[name])(a)
    tolerance = 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("function", [jnp.linalg.svdvals, jnp.linalg.eigvals])
def test_one_bad_matrix_spoils_only_itself(function, bad):
    a = np.stack([np.eye(3, dtype=np.float32)] * 2)
    a[0, 1, 2] = bad
    values = np.asarray(function(a))
    assert np.isnan(values[0]).all() and values[1].tolist() == [1, 1, 1]


def test_a_perturbed_solve_of_a_singular_system_finds_its_null_vector():
    ones = jnp.ones(2)
    x = linalg.tridiagonal_solve(ones, ones, ones, jnp.array([[1.0], [0]]), perturb_singular=True)
    np.testing.assert_allclose(x / x[0], [[1], [-1]], rtol=1e-6)


def test_gradients():
    def loss(a):
        solved = jnp.linalg.solve(a, a[0]).sum()
        return solved + jnp.linalg.slogdet(a)[1] + jnp.linalg.eigvalsh(a @ a.T)[-1]

    a = np.random.default_rng(0).normal(size=(6, 6)).astype(np.float32)
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(jax.grad(loss)(a), on_cpu(jax.grad(loss), a), 1e-3, 1e-3)


def test_matrices_in_host_memory():
    a = np.random.default_rng(0).normal(size=(6, 6)).astype(np.float32)
    expected = np.linalg.svdvals(a)
    stated = jax.device_put(a, in_memory("pinned_host"))
    np.testing.assert_allclose(jax.jit(jnp.linalg.svdvals)(stated), expected, rtol=1e-4)
    each = jax.jit(
        lambda all: [jnp.linalg.svdvals(it) for it in all],
        compiler_options={"device_memory_limit": "1MiB"},
    )
    homed = each([np.tile(a, (1000, 1, 1))] * 10)
    np.testing.assert_allclose(homed, np.broadcast_to(expected, (10, 1000, 6)), rtol=1e-4)
