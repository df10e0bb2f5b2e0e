"""Programs as users write them, for the tests of the reports, and a browser to see a page in."""

import html
import inspect
import json
import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

import tpusim


def shape(*sizes, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(sizes, dtype)


def compiled(function, *arguments, donate=(), **options):
    with jax.enable_x64(False):
        return tpusim.compile(jax.jit(function, donate_argnums=donate), args=arguments, **options)


def line_of(code, text):
    """The one line of a function or a class that contains `text`, as a report spells it."""
    lines, first = inspect.getsourcelines(code)
    (number,) = [first + i for i, line in enumerate(lines) if text in line]
    return f"{Path(inspect.getsourcefile(code)).name}:{number}"


def flax_step(layers=3, width=512, batch=8, length=1024, **options):
    import flax.linen as nn
    import optax

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x):
            x += nn.SelfAttention(8, dtype=jnp.bfloat16)(nn.LayerNorm(dtype=jnp.bfloat16)(x))
            h = nn.Dense(4 * width, dtype=jnp.bfloat16)(nn.LayerNorm(dtype=jnp.bfloat16)(x))
            return x + nn.Dense(width, dtype=jnp.bfloat16)(nn.gelu(h))

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            x = nn.Embed(1024, width, dtype=jnp.bfloat16)(tokens)
            for _ in range(layers):
                x = Block()(x)
            return nn.Dense(1024, name="head")(x)

    model, optimizer = Transformer(), optax.adamw(1e-3)

    def loss_of(weights, tokens):
        logits = model.apply(weights, tokens)
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()

    def step(weights, state, tokens):
        loss, gradients = jax.value_and_grad(loss_of)(weights, tokens)
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state, loss

    tokens = shape(batch, length, dtype=jnp.int32)
    with jax.enable_x64(False):
        weights = jax.eval_shape(model.init, jax.random.key(0), tokens)
        state = jax.eval_shape(optimizer.init, weights)
    return compiled(step, weights, state, tokens, **options)


def llama_prefill(layers=4, length=2048, **options):
    import torch
    import transformers

    config = transformers.LlamaConfig(
        hidden_size=1024, intermediate_size=4096, num_hidden_layers=layers, num_attention_heads=8,
        vocab_size=4096, use_cache=False,
    )  # fmt: skip
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).to(torch.bfloat16).eval()
        return tpusim.compile(model, args=(torch.zeros(1, length, dtype=torch.long),), **options)


def matmul_body(a, b, out, total):
    @pl.when(pl.program_id(2) == 0)
    def start():
        total[...] = jnp.zeros_like(total)

    total[...] += jnp.dot(a[...], b[...], preferred_element_type=jnp.float32)

    @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
    def finish():
        out[...] = jnp.tanh(total[...]).astype(out.dtype)


def pallas_matmul(m, k, n, size=2048, **options):
    from jax.experimental.pallas import tpu as pltpu

    def product(a, b):
        return pl.pallas_call(
            matmul_body, shape(size, size), grid=(size // m, size // n, size // k),
            in_specs=[pl.BlockSpec((m, k), lambda i, j, step: (i, step)),
                      pl.BlockSpec((k, n), lambda i, j, step: (step, j))],
            out_specs=pl.BlockSpec((m, n), lambda i, j, step: (i, j)),
            scratch_shapes=[pltpu.VMEM((m, n), jnp.float32)],
        )(a, b)  # fmt: skip

    return compiled(product, shape(size, size), shape(size, size), **options)


def in_browser(page, script):
    """What `script`, the body of a function, returns once the page has drawn itself on a laptop."""
    probe = f"""<script>
      document.documentElement.dataset.result = JSON.stringify((() => {{ {script} }})());
    </script></body>"""
    page.write_text(page.read_text().replace("</body>", probe))
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom",
               "--window-size=1366,768", "--disable-background-networking",
               "--host-resolver-rules=MAP * ~NOTFOUND",
               f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]  # fmt: skip
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r'data-result="([^"]*)"', dom)[1]))
