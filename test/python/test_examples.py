"""The examples compute what JAX does, and the manual's code is code that runs."""

import re
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest
import train_offloaded
import transformer

PROJECT = Path(__file__).parents[2]


def code_blocks(page: str, language: str) -> list[str]:
    text = (PROJECT / "docs" / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    return blocks


def nbytes(tree) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree))


def test_loss_curve_matches_jax() -> None:
    size, text = train_offloaded.Size(), (PROJECT / "LICENSE").read_bytes()
    step = train_offloaded.offloaded_step(exact_f32=True)
    got = train_offloaded.train(step, size, text, 50)
    with jax.default_matmul_precision("highest"):
        want = train_offloaded.train(
            jax.jit(train_offloaded.step, static_argnums=3), size, text, 50
        )
    np.testing.assert_allclose(got, want, rtol=1e-4)
    assert got[-1] < 0.7 * got[0]
    moments = 2 * nbytes(train_offloaded.initial_weights(size))
    assert moments <= step.stats().h2d_bytes == step.stats().d2h_bytes < moments + 64


def test_gpt2_logits_match_jax() -> None:
    gpt2 = pytest.importorskip("gpt2_streamed")
    try:
        model = gpt2.load()
    except OSError as error:
        pytest.skip(f"GPT-2 cannot be downloaded: {error}")
    streamed = gpt2.StreamedModel(model, exact_f32=True)
    prompt = model.tokenizer.encode("One, two, three, four,").ids
    tokens = streamed.generate(prompt, 1)
    assert model.tokenizer.decode(tokens).endswith("four, five")

    batch = np.array([tokens], np.int32)
    with jax.default_matmul_precision("highest"):
        want = jax.jit(transformer.logits, static_argnums=3)(*model[:2], batch, model.heads)
    np.testing.assert_allclose(streamed.logits(batch), want, rtol=1e-4)
    stats = streamed.forward.stats()
    assert stats.h2d_bytes == nbytes(model.layers)
    assert stats.device_peak_bytes < nbytes(model.shared) + nbytes(model.layers) / 3


def test_python_manual_runs() -> None:
    exec("\n".join(code_blocks("python.md", "python")), {})


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_manual_quotes_the_examples(language: str) -> None:
    examples = "".join(path.read_text() for path in (PROJECT / "examples" / language).iterdir())
    for block in code_blocks(f"{language}.md", language):
        assert block in examples or textwrap.indent(block, "  ") in examples
