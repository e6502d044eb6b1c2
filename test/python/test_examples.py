"""The examples compute what JAX does, and the manual's code is code that runs."""

import json
import re
import textwrap
from pathlib import Path

import finetune
import jax
import numpy as np
import pytest
import train_offloaded
import transformer

PROJECT = Path(__file__).parents[2]
PROSE = (
    "The ferry leaves the harbour at seven each morning and takes about forty minutes to reach the "
    "island. In summer it is full of visitors, but in winter most of the passengers are children "
    "on their way to school."
)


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


@pytest.fixture(scope="module")
def smollm() -> dict[str, Path]:
    try:
        return finetune.locate(finetune.DEFAULT_MODEL)
    except finetune.InputError as error:
        pytest.skip(str(error))


def test_finetuning_matches_jax_under_its_limit(
    tmp_path: Path, smollm: dict[str, Path], capsys: pytest.CaptureFixture[str]
) -> None:
    text, saved = tmp_path / "text.txt", tmp_path / "saved"
    text.write_text(PROSE, "utf-8-sig")
    tokenizer = finetune.Tokenizer.from_file(str(smollm["tokenizer.json"])).compile()
    tokens = np.array([tokenizer.encode(PROSE).ids], np.int32)
    size = ["--steps=3", "--batch=1", f"--length={tokens.size - 1}"]  # Each step takes all of it.
    finetune.main([str(text), *size, "--compare", f"--save={saved}"])

    printed = capsys.readouterr().out
    losses = [float(it) for it in re.findall(r"loss ([\d.]+)", printed)]
    np.testing.assert_allclose(losses[:3], losses[3:], rtol=1e-4)
    assert 2.5 < losses[0] < 3.5  # With any weight in the wrong place, it is far higher.
    assert int(re.findall(r"holds (\d+) MiB on the device", printed)[0]) <= 384
    model = finetune.load(str(saved))
    loss = jax.jit(finetune.next_token_loss, static_argnums=0)(model.config, model.weights, tokens)
    assert loss < losses[2] < losses[1] < losses[0]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "cannot read .*: No such file"),
        (b"", "is empty"),
        (b"\xef\xbb\xbf\n", "is empty"),
        (b"caf\xe9", "is not UTF-8: see byte 3"),
        ("text".encode("utf-16"), "byte order mark of UTF-16"),
        ("text".encode("utf-16-le"), "null bytes"),
        (b"text", "has no config.json"),
    ],
)
def test_finetuning_refuses_bad_input(tmp_path: Path, contents: bytes | None, message: str) -> None:
    if contents is not None:
        (tmp_path / "text.txt").write_bytes(contents)
    with pytest.raises(SystemExit, match=message):
        finetune.main([str(tmp_path / "text.txt"), f"--model={tmp_path}"])


def test_finetuning_refuses_a_short_text_or_another_model(
    tmp_path: Path, smollm: dict[str, Path]
) -> None:
    text = tmp_path / "text.txt"
    text.write_text("One two three")
    with pytest.raises(SystemExit, match="too short: found 3 tokens, and --length=3 needs 4"):
        finetune.main([str(text), "--length=3"])
    for name in finetune.FILES:
        (tmp_path / name).write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(SystemExit, match="is not a Llama model"):
        finetune.main([str(text), f"--model={tmp_path}"])
    (tmp_path / "config.json").write_bytes(smollm["config.json"].read_bytes())
    with pytest.raises(SystemExit, match="cannot be read"):
        finetune.main([str(text), f"--model={tmp_path}"])


@pytest.mark.parametrize(
    "page",
    [
        "python.md",
        "attention.md",
        "quantisation.md",
        "disk.md",
        "updates.md",
        "grouped-products.md",
    ],
)
def test_python_manual_runs(page: str) -> None:
    exec("\n".join(code_blocks(page, "python")), {})


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_manual_quotes_the_examples(language: str) -> None:
    examples = "".join(path.read_text() for path in (PROJECT / "examples" / language).iterdir())
    for block in code_blocks(f"{language}.md", language):
        assert block in examples or textwrap.indent(block, "  ") in examples
