"""Recurrent layers, attention, losses and linear algebra."""

import numpy as np

from generators import Node, generates


def reals(draw, *shape):
    return draw.values(shape, np.float32, wide=False)


@generates("RNN GRU LSTM")
def recurrent(draw):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[draw.op_type]
    direction = draw.option("direction", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, width, hidden = draw.integer(1, 9), draw.integer(1, 3), draw.integer(1, 5), draw.integer(1, 9)
    optional = [
        reals(draw, ways, 2 * gates * hidden),
        draw.rng.integers(1, steps + 1, batch).astype(np.int32),
        reals(draw, ways, batch, hidden),
        *((reals(draw, ways, batch, hidden), reals(draw, ways, 3 * hidden)) if gates == 4 else ()),
    ]
    return Node(
        reals(draw, steps, batch, width),
        reals(draw, ways, gates * hidden, width),
        reals(draw, ways, gates * hidden, hidden) / 2,
        *(draw.choice(None, value) for value in optional),
        outputs=3 if gates == 4 else 2,
        hidden_size=hidden,
        direction=direction,
        clip=draw.option("clip", 1.5),
        linear_before_reset=draw.option("linear_before_reset", 1),
        input_forget=draw.option("input_forget", 1),
        activations=draw.option("activations", ["Sigmoid", "Softsign", "Relu"][:functions] * ways),
    )


@generates("Attention")
def attention(draw):
    batch, key_heads, queries, keys = (draw.integer(1, 3) for _ in range(4))
    heads, size, past = key_heads * draw.integer(1, 2), draw.choice(4, 9), draw.choice(0, 3)
    shapes = [(batch, heads, queries, size), (batch, key_heads, keys, size), (batch, key_heads, keys, 5)]
    packed = draw.chance(0.5)
    flags = draw.rng.random((queries, past + keys)) < 0.7
    flags[:, 0] = True
    mask = draw.choice(None, flags, reals(draw, batch, draw.choice(1, heads), queries, past + keys))
    return Node(
        *(reals(draw, b, s, h * d) if packed else reals(draw, b, h, s, d) for b, h, s, d in shapes),
        mask,
        *((reals(draw, batch, key_heads, past, size), reals(draw, batch, key_heads, past, 5)) if past else ()),
        outputs=3 if past else 1,
        fault="attention-grouped-mask" if np.ndim(mask) == 4 and mask.shape[1] > key_heads else None,
        q_num_heads=heads if packed else None,
        kv_num_heads=key_heads if packed else None,
        is_causal=draw.option("is_causal", 1),
        scale=draw.option("scale", 0.2),
    )


@generates("RotaryEmbedding")
def rotary_embedding(draw):
    batch, heads, steps = (draw.integer(1, 3) for _ in range(3))
    width = draw.option("rotary_embedding_dim", 4)
    x = draw.choice(reals(draw, batch, steps, heads * 8), reals(draw, batch, heads, steps, 8))
    positions = draw.choice(None, draw.rng.integers(0, 7, (batch, steps)))
    angles = reals(draw, *((batch, steps) if positions is None else (7,)), (width or 8) // 2)
    options = {"num_heads": heads, "rotary_embedding_dim": width, "interleaved": draw.option("interleaved", 1)}
    return Node(x, np.cos(angles), np.sin(angles), positions, **options)


@generates("Einsum")
def einsum(draw):
    equation = draw.choice(
        *("ij->ji", "ii->i", "ii", "ijk->j", "i,i", "i,j", "ij,jk", "bij, bjk -> bik", "...ij,...jk->...ik"),
        *("...ii->...i", "ij,jk,kl->li", "bhid,bhjd->bhij", "ij,ij->", ",i->i", "ijk,k->i", "Ba,aC"),
    )
    extents = {label: (draw.choice(1, 2, 3, 17),) for label in sorted(set(equation))} | {".": draw.shape(1, 2, False)}
    terms = equation.replace(" ", "").replace("...", ".").partition("->")[0].split(",")
    dtype = draw.choice(np.float32, np.float64, np.int64)
    shapes = [[extent for label in term for extent in extents[label]] for term in terms]
    return Node(
        *(draw.values(shape, dtype, wide=False) for shape in shapes),
        equation=equation,
        fault="einsum-implicit-capitals" if "B" in equation else None,
    )


@generates("Det")
def det(draw):
    size = draw.choice(1, 2, 3, 5, 12)
    x = reals(draw, *draw.shape(0, 2, empty=False), size, size)
    if draw.chance(0.3):
        x[..., -1, :] = x[..., 0, :] * 3
    return Node(x)


@generates("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(draw):
    batch, classes, *rest = draw.shape(2, 4, empty=False)
    return Node(
        reals(draw, batch, classes, *rest),
        draw.rng.integers(0, classes, (batch, *rest)),
        draw.choice(None, abs(reals(draw, classes))),
        reduction=draw.option("reduction", "sum", "none"),
        ignore_index=draw.option("ignore_index", 1),
    )
