"""Experts, quantised embeddings and norms of Q and K agree with ONNX Runtime, or with what they stand for."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from executors.test_contrib_operators import EMBEDDINGS, TABLES, TOKENS, ints, node, save
from support import CACHE, check, make_model, run, save_model
from zoo_support import reported

NEWEST = f"ort:python={CACHE / 'runtimes/bin/python'}"
rng = np.random.default_rng(0)
INT4, UINT4, FLOAT8 = map(
    helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT8E4M3FN)
)
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2}
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def reals(*shape, scale=1.0, dtype=np.float32):
    return (scale * rng.standard_normal(shape)).astype(dtype)


def octets(*shape):
    return rng.integers(0, 256, shape, np.uint8)


def experts(fused=2, dtype=np.float32):
    """Four, from 64 through 32."""
    shapes = (4, 32 * fused, 64), (4, 32 * fused), (4, 64, 32), (4, 64)
    return [reals(*shape, scale=0.15, dtype=dtype) for shape in shapes]


def quantised_experts(bits=4, block=0, zeros=False):
    inputs, points = [], []
    for columns, depth in (64, 64), (64, 32):
        blocks = (4, columns, depth // block) if block else (4, columns)
        scales = rng.uniform(0.2, 0.6, blocks).astype(np.float32) / 2**bits
        inputs += octets(4, columns, depth * bits // 8), scales, reals(4, columns, scale=0.1)
        points.append(octets(*blocks[:-1], -(-blocks[-1] * bits // 8)) if zeros else None)
    return [*inputs, None, None, None, *points, None]


def moe(weights, op_type="MoE", logits=None, dtype=np.float32, **attributes):
    logits = reals(6, 4, dtype=dtype) if logits is None else logits
    return node(op_type, reals(2, 3, 64, dtype=dtype), logits, *weights, **attributes)


def qmoe(bits, block, *rest, zeros=False, **attributes):
    """The runtime normalises whatever it is told, which is a known fault."""
    sizes = {"expert_weight_bits": bits, "normalize_routing_weights": 1} | ({"block_size": block} if block else {})
    return moe([*quantised_experts(bits, block, zeros), *rest], "QMoE", **sizes, **CLAMPED, **attributes)


def gather(table, scales, zeros=None, indices=((4, -5), (0, 2)), **attributes):
    return node("GatherBlockQuantized", table, ints(indices, np.int64), scales, zeros, block_size=16, **attributes)


def nbits(packed, scales, *rest, block_size=16):
    return node("MatMulNBits", reals(2, 32), packed, scales, *rest, K=32, N=3, bits=4, block_size=block_size)


def heads(*rest):
    return node("MultiHeadAttention", reals(2, 3, 8), reals(2, 3, 8), reals(2, 3, 8), *rest, num_heads=2)


def constant(folder, op_type, inputs, outputs, domain, attributes):
    """The first input is fed, unless it is a table."""
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    tensors = {name: value for name, value in zip(names, inputs, strict=True) if name}
    fed = "in1" if op_type == "GatherBlockQuantized" else "in0"
    proto = helper.make_node(op_type, names, list(outputs), "n", domain=domain, **attributes)
    return save_model(folder, [proto], {fed: tensors.pop(fed)}, constants=tensors, opset=21)


NODES = [
    *(moe(experts(1), activation_type=name, k=2) for name in ("relu", "gelu", "silu", "identity")),
    moe(experts(), **SWIGLU, normalize_routing_weights=1),
    moe(experts(), **CLAMPED),
    moe(experts(dtype=np.float16), dtype=np.float16, **CLAMPED),
    qmoe(4, 0),
    qmoe(8, 0),
    qmoe(4, 32),
    qmoe(4, 16, zeros=True),
    qmoe(4, 0, zeros=True),
    qmoe(2, 16),
    qmoe(8, 32),
    qmoe(4, 32, accuracy_level=4),
    qmoe(4, 0, abs(reals(6, 4))),
    gather(octets(5, 20), reals(5, 3)),
    gather(octets(5, 20), reals(5, 3, dtype=np.float16), octets(5, 2)),
    gather(octets(5, 20), reals(5, 5), octets(5, 2), bits=2),
    gather(octets(5, 20), reals(5, 2), bits=8, indices=(1, 5, -6)),
    gather(rng.integers(0, 16, (5, 40)).astype(UINT4), reals(5, 3)),
    gather(
        rng.integers(-8, 8, (20, 5)).astype(INT4),
        reals(2, 5),
        rng.integers(-8, 8, (2, 5)).astype(INT4),
        gather_axis=1,
        quantize_axis=0,
    ),
    gather(reals(5, 40).astype(FLOAT8), reals(1, 3)),
    nbits(octets(0, 2, 8), reals(3, 2), None, None, reals(3)),
]


@pytest.mark.parametrize(("op_type", "inputs", "outputs", "domain", "attributes"), NODES)
def test_runtime_matches_the_reference(op_type, inputs, outputs, domain, attributes, tmp_path):
    status, report = check(constant(tmp_path, op_type, inputs, outputs, domain, attributes), "-c", NEWEST, "--quick")
    assert status == 0, report["candidates"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_tie_may_go_either_way_and_the_other_tokens_are_still_judged(dtype, tmp_path):
    logits = np.array([[1, 0, 0, 0], [0, 2, 2, 2], *reals(4, 4)], dtype)
    model = constant(tmp_path, *moe(experts(dtype=dtype), logits=logits, dtype=dtype, **SWIGLU).values)
    assert check(model, "-c", NEWEST, "--quick").status == 0
    assert check(model, "-c", NEWEST, "--quick", "--inject", "n:scale=1.05").status == 1


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("attributes", "formula"),
    [
        ({"activation_type": "silu"}, lambda g, u: g * sigmoid(g) * u),
        ({"activation_type": "relu2"}, lambda g, u: np.maximum(g, 0) ** 2 * u),
        (
            {"activation_type": "geglu", "swiglu_fusion": 2},
            lambda g, u: g * sigmoid(np.sqrt(8 / np.pi) * (g + 0.044715 * g**3)) * u,
        ),
        (
            {"activation_type": "swiglu", "swiglu_limit": 0.5, "swiglu_limit_after_activation": 1},
            lambda g, u: np.minimum(g * sigmoid(g), 0.5) * np.clip(u, -0.5, 0.5),
        ),
    ],
)
def test_what_only_other_providers_run_follows_the_schema(attributes, formula, tmp_path):
    x, logits = reals(5, 16), reals(5, 4)
    gate, up, down = (reals(4, *shape, scale=0.3) for shape in ((8, 16), (8, 16), (16, 8)))
    weights = np.exp(np.float64(logits))
    weights *= (logits >= np.sort(logits)[:, -2:-1]) / weights.sum(1, keepdims=True)
    inner = formula(*(np.einsum("th,eih->tei", np.float64(x), w) for w in (gate, up)))
    y = np.einsum("te,tei,ehi->th", weights, inner, down).astype(np.float32)
    fused = "swiglu_fusion" in attributes
    inputs = [x, logits, np.concatenate([gate, up], 1) if fused else gate, None, down, None, None if fused else up]
    model = constant(tmp_path, "MoE", inputs, "y", "com.microsoft", attributes | {"k": 2})
    np.savez(tmp_path / "y.npz", in0=x, y=y)
    assert check(model, "-c", f"dump:dir={tmp_path / 'y.npz'}").status == 0


class Decoder:
    """Two layers, 64 wide, with four heads of queries and two of keys, and a cache."""

    def __init__(self, feed_forward, norms=None):
        self.random, self.nodes, self.constants = np.random.default_rng(1), [], {}
        self.inputs = {"ids": self.random.integers(0, 50, (1, 5))}
        table = self.random.integers(0, 256, (50, 32), np.uint8)
        x = self.add("GatherBlockQuantized", table, "ids", self.weights(50, 2, scale=0.2), block_size=32)
        for layer in range(2):
            x = self.add("Add", x, self.attention(self.normalised(x, 64), layer, norms), domain="")
            x = self.add("Add", x, feed_forward(self, self.normalised(x, 64)), domain="")
        self.project(self.normalised(x, 64), 50)
        self.nodes[-1].output[0] = "logits"

    def weights(self, *shape, scale=0.12):
        return (scale * self.random.standard_normal(shape)).astype(np.float32)

    def add(self, op_type, *inputs, domain="com.microsoft", more=(), **attributes):
        name = f"{op_type}{len(self.nodes)}"
        names = [each if isinstance(each, str) else f"{name}.{i}" for i, each in enumerate(inputs)]
        self.constants |= {n: each for n, each in zip(names, inputs, strict=True) if not isinstance(each, str)}
        self.nodes.append(helper.make_node(op_type, names, [name, *more], name, domain=domain, **attributes))
        return name

    def project(self, x, width):
        return self.add("MatMul", x, self.weights(64, width), domain="")

    def reshaped(self, x, *shape):
        return self.add("Reshape", x, ints(shape, np.int64), domain="")

    def normalised(self, x, width, gain=None, epsilon=1e-6):
        gain = 1 + self.weights(width) if gain is None else gain
        return self.add("SimplifiedLayerNormalization", x, gain, domain="", epsilon=epsilon)

    def attention(self, x, layer, norms):
        q, k, v = (self.project(x, width) for width in (64, 32, 32))
        gains = 1 + self.weights(2, 16)
        past = {f"past_{kind}{layer}": self.weights(1, 2, 3, 16, scale=1) for kind in "kv"}
        self.inputs |= past
        rest, attributes = [], {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
        if norms == "apart":
            q = self.reshaped(self.normalised(self.reshaped(q, 1, -1, 16), 16, gains[0], 0.1), 1, 5, 64)
            k = self.reshaped(self.normalised(self.reshaped(k, 1, -1, 16), 16, gains[1], 0.3), 1, 5, 32)
        elif norms == "fused":
            rest, attributes = [*[""] * 5, *gains], attributes | {"qk_norm_epsilon": 0.1, "k_norm_epsilon": 0.3}
        inputs = q, k, v, *past, ints([7]), ints(8), *TABLES, *rest
        return self.project(self.add("GroupQueryAttention", *inputs, more=(f"k{layer}", f"v{layer}"), **attributes), 64)

    def dense(self, x):
        return self.project(self.add("QuickGelu", self.project(x, 64), alpha=1.0), 64)

    def moe(self, x):
        return self.add("MoE", x, self.reshaped(self.project(x, 4), -1, 4), *experts(), **SWIGLU)

    def qmoe(self, x):
        logits = self.reshaped(self.project(x, 4), -1, 4)
        return self.add(
            "QMoE", x, logits, *quantised_experts(4, 32)[:6], block_size=32, normalize_routing_weights=1, **CLAMPED
        )

    def save(self, folder):
        outputs = ["logits", "k0", "v0", "k1", "v1"]
        model = make_model(self.nodes, self.inputs, outputs, constants=self.constants, opset=21)
        return save_model(folder, model, self.inputs)


@pytest.mark.parametrize(
    ("feed_forward", "norms", "op_type"),
    [(Decoder.moe, None, "MoE"), (Decoder.qmoe, None, "QMoE"), (Decoder.dense, "apart", "GroupQueryAttention")],
)
def test_a_decoder_passes_with_nothing_unchecked_and_a_gain_is_placed(feed_forward, norms, op_type, tmp_path):
    decoder = Decoder(feed_forward, norms)
    model = decoder.save(tmp_path)
    status, report = check(model, "-c", NEWEST)
    assert (status, report["candidates"][0]["counts"]["unchecked"]) == (0, 0), report["candidates"][0]["findings"]
    name = next(each.name for each in decoder.nodes if each.op_type == op_type)
    _, report = check(model, "-c", NEWEST, "--inject", f"{name}:scale=1.001", "--quick")
    assert [finding["nodes"] for finding in report["candidates"][0]["findings"]] == [[name]]


def test_norms_inside_attention_give_what_the_runtime_gives_for_them_apart(tmp_path):
    """Its CPU provider refuses them inside."""
    apart, fused = (Decoder(Decoder.dense, norms).save(tmp_path / norms) for norms in ("apart", "fused"))
    assert run("run", apart, "-e", NEWEST, "--save", tmp_path / "saved").returncode == 0
    for output in (tmp_path / "saved").rglob("output_*.pb"):
        output.rename(fused / "test_data_set_0" / output.name)
    _, report = check(fused, "-c", "cuda-host")
    device, stored = report["candidates"]
    assert (stored["status"], stored["counts"]["unchecked"], device["findings"]) == ("pass", 0, [])
    assert [each["verdict"] for each in device["nodes"] if each["op"] == "GroupQueryAttention"] == ["match"] * 2
    status, report = check(fused, "-c", NEWEST)
    refused = [each["op"] for each in report["candidates"][0]["nodes"] if each["verdict"] == "unchecked"]
    assert (status, refused) == (3, ["GroupQueryAttention"] * 2)


def test_generated_nodes_match():
    ops = ",".join(f"com.microsoft::{name}" for name in ("MoE", "QMoE", "GatherBlockQuantized"))
    _, report = reported("hunt", "-c", NEWEST, "--ops", ops, "--graphs", 60)
    for group in report["groups"]:
        assert group["ops"] == ["QMoE"]
        assert not re.search(r"normalize_routing_weights\W+1", " ".join(group["listing"]))
    assert len(report["candidates"][0]["operators"]) == 3
    assert report["candidates"][0]["judged"] > 50


@pytest.mark.parametrize("executor", ["cpu", "cuda-host"])
def test_the_mask_index_is_the_place_of_the_first_zero(executor, tmp_path):
    inputs = TOKENS, TOKENS % 2, *EMBEDDINGS, ints([[1, 0, 1], [1, 1, 1]])
    model = save(tmp_path, "EmbedLayerNormalization", inputs, "ym", "com.microsoft", {})
    assert run("run", model, "-e", executor, "--save", tmp_path / "saved").returncode == 0
    [index] = (tmp_path / "saved").rglob("output_1.pb")
    assert onnx.numpy_helper.to_array(onnx.load_tensor(index)).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("invalid", "cause"),
    [
        (nbits(octets(3, 4, 4), reals(3, 4), block_size=8), "block_size=8"),
        (nbits(octets(3, 2, 9), reals(3, 2)), "[3,2,8]"),
        (nbits(octets(3, 2, 8), reals(3, 2), octets(3, 2)), "zero points"),
        (nbits(octets(3, 2, 8), reals(3, 2), None, None, reals(1)), "[3]"),
        (node("RotaryEmbedding", reals(2, 3, 32), ints([[2]], np.int64), *TABLES), "one position per"),
        (node("RotaryEmbedding", reals(2, 3, 32), ints([2], np.int64), *TABLES, rotary_embedding_dim=8), "num_heads"),
        (node("SkipLayerNormalization", reals(2, 3, 8), reals(2, 1, 8), reals(8)), "[2,3,8]"),
        (node("SkipLayerNormalization", reals(2, 3, 8), reals(2, 3, 8), reals(1)), "[8]"),
        (heads(reals(32)), "[24]"),
        (heads(None, ints([3, 3, 0, 0])), "mask of shape [4]"),
        (heads(None, None, reals(2, 2, 1, 3)), "[2,2,3,3]"),
        (moe(experts(1), k=5), "k=5"),
        (moe(experts(1), **SWIGLU), "[4,64,64]"),
        (qmoe(4, 0, use_sparse_mixer=1), "use_sparse_mixer"),
        (gather(octets(5, 20), reals(5, 2)), "[5,3]"),
    ],
)
def test_what_the_schema_forbids_is_refused_with_its_cause(invalid, cause, tmp_path):
    result = run("run", constant(tmp_path, *invalid.values))
    assert result.returncode in (2, 3)
    assert cause in result.stderr
