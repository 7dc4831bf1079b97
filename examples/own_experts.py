"""An MoE layer with your own experts between `dispatch` and `combine`, checked against NumPy."""

import numpy as np

import relayfab

TOKENS, HIDDEN, EXPERTS, TOP_K = 256, 64, 32, 4
stream = np.random.default_rng(0)
x = stream.standard_normal((TOKENS, HIDDEN), np.float32)
topk_idx = stream.random((TOKENS, EXPERTS)).argsort()[:, :TOP_K]
topk_weights = stream.dirichlet(np.ones(TOP_K), TOKENS)
matrices = stream.standard_normal((EXPERTS, HIDDEN, HIDDEN), np.float32) / HIDDEN**0.5


def expert(number: int, tokens: np.ndarray) -> np.ndarray:
    return np.tanh(tokens @ matrices[number])


recv_x, recv_idx, recv_weights, _, handle = relayfab.dispatch(
    x, topk_idx, topk_weights, topology="torus:4x4", num_experts=EXPERTS
)
outputs = []
for node, tokens in enumerate(recv_x):
    summed = np.zeros_like(tokens)
    for local, number in enumerate(handle.local_experts[node]):
        gates = (recv_weights[node] * (recv_idx[node] == local)).sum(axis=1, keepdims=True)
        summed += gates * expert(number, tokens)
    outputs.append(summed)
y, result = relayfab.combine(outputs, handle)

plain = np.stack([expert(number, x) for number in range(EXPERTS)], axis=1)
expected = (np.take_along_axis(plain, topk_idx[..., None], 1) * topk_weights[..., None]).sum(axis=1)
print(f"{result.dispatch_cycles} cycles out, {result.combine_cycles} back")
print(f"largest error, from BF16: {abs(y - expected).max():.4f}")
np.testing.assert_allclose(y, expected, atol=0.02)
