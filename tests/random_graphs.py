"""Random graphs of well-behaved layers, for finding false alarms among nodes that run together."""

import numpy as np
from onnx import TensorProto, helper

from support import make_model

SHAPE = (2, 8, 6, 6)
UNARY = "Relu Sigmoid Tanh Erf Abs Neg Softsign HardSigmoid HardSwish LeakyRelu Elu Selu Sin Cos Atan Identity Dropout"


class Builder:
    """Each layer takes a tensor of SHAPE and gives one, with values of about the same size."""

    def __init__(self, seed, dtype):
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self.to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes, self.constants, self.tensors = [], {}, ["x"]

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def constant(self, value, dtype=None):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value, dtype or self.dtype)
        return name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def weights(self, *shape, terms=1):
        return self.constant(self.rng.standard_normal(shape) / np.sqrt(terms))

    def node(self, op_type, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], f"n{len(self.nodes)}", **attributes))
        return name

    def unary(self, x):
        return self.node(self.choice(*UNARY.split()), x)

    def binary(self, x):
        other = self.choice(self.choice(*self.tensors), self.weights(8, 1, 1), self.weights(6), self.constant(0.7))
        return self.node(self.choice("Add", "Sub", "Mul", "Max", "Min"), x, other)

    def conv(self, x):
        size, group = self.choice(1, 3), self.choice(1, 2, 8)
        weights = self.weights(8, 8 // group, size, size, terms=8 // group * size * size)
        return self.node("Conv", x, weights, self.weights(8), pads=[size // 2] * 4, group=group)

    def batch_norm(self, x):
        gain, bias, mean = (self.weights(8) for _ in range(3))
        return self.node("BatchNormalization", x, gain, bias, mean, self.constant(self.rng.uniform(0.5, 2, 8)))

    def linear(self, x):
        return self.node("Add", self.node("MatMul", x, self.weights(6, 6, terms=6)), self.weights(6))

    def attention(self, x):
        scores = self.node("MatMul", x, self.node("Transpose", x, perm=[0, 1, 3, 2]))
        return self.node("MatMul", self.node("Softmax", self.node("Div", scores, self.constant(2.45))), x)

    def layer_norm(self, x):
        # Far from constant rows and with the default epsilon, since ONNX Runtime has known faults with the others.
        x = self.node("Add", self.node("Tanh", x), self.constant([2, -2, 1, -1, 3, -3]))
        centred = self.node("Sub", x, self.node("ReduceMean", x, axes=[-1]))
        variance = self.node("ReduceMean", self.node("Pow", centred, self.constant(2)), axes=[-1])
        z = self.node("Div", centred, self.node("Sqrt", self.node("Add", variance, self.constant(1e-5))))
        return self.node("Add", self.node("Mul", z, self.weights(6)), self.weights(6))

    def gelu(self, x):
        gate = self.node("Add", self.node("Erf", self.node("Div", x, self.constant(2**0.5))), self.constant(1))
        return self.node("Mul", self.node("Mul", x, gate), self.constant(0.5))

    def swish(self, x):
        return self.node("Mul", x, self.node("Sigmoid", x))

    def pool(self, x):
        return self.node(self.choice("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[1] * 4)

    def reduce(self, x):
        op_type = self.choice("ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp")
        return self.node("Sub", x, self.node(op_type, x, axes=[self.choice(1, 2, 3)]))

    def resize(self, x):
        large = self.node("Resize", x, "", "", self.ints(2, 8, 12, 12), mode=self.choice("nearest", "linear"))
        return self.node("AveragePool", large, kernel_shape=[2, 2], strides=[2, 2])

    def move(self, x):
        turned = self.node("Transpose", self.node("Reshape", x, self.ints(2, 2, 4, 6, 6)), perm=[0, 2, 1, 4, 3])
        return self.node("Reshape", turned, self.node("Shape", x))

    def clip(self, x):
        return self.node("Clip", x, self.constant(self.choice(0, -1)), self.constant(self.choice(1, 6)))

    def step(self, x):
        return self.node(self.choice("Round", "Floor", "Ceil", "Sign"), self.node("Mul", x, self.constant(1.7)))

    def select(self, x):
        other = self.choice(*self.tensors)
        return self.node("Where", self.node("Greater", x, other), self.unary(x), other)

    def rank(self, x):
        place = self.node("Cast", self.node("ArgMax", x, axis=self.choice(1, 3)), to=self.to)
        return self.node("Add", x, self.node("Mul", place, self.constant(0.25)))

    def quantise(self, x):
        zero = self.choice(self.constant(128, np.uint8), self.constant(0, np.int8))
        scale = self.constant(self.choice(1 / 32, 0.037), np.float32)
        if self.dtype != np.float32:
            x = self.node("Cast", x, to=TensorProto.FLOAT)
        x = self.node("DequantizeLinear", self.node("QuantizeLinear", x, scale, zero), scale, zero)
        return x if self.dtype == np.float32 else self.node("Cast", x, to=self.to)

    def integer_weights(self, *shape, terms):
        codes = self.constant(self.rng.integers(-127, 128, shape), np.int8)
        return self.node("DequantizeLinear", codes, self.constant(1 / 73 / terms**0.5), self.constant(0, np.int8))

    def integer_conv(self, x):
        size, group = self.choice(1, 3), self.choice(1, 2, 8)
        weights = self.integer_weights(8, 8 // group, size, size, terms=8 // group * size * size)
        return self.quantise(self.node("Conv", x, weights, pads=[size // 2] * 4, group=group))

    def integer_linear(self, x):
        return self.quantise(self.node("MatMul", x, self.integer_weights(6, 6, terms=6)))

    def model(self):
        return make_model(self.nodes, {"x": np.zeros(SHAPE, self.dtype)}, constants=self.constants, opset=17)


def random_quantised_graph(seed):
    """As a quantiser writes it: weights are stored as integers, and each layer lies between two quantisations."""
    builder = Builder(seed, np.float32)
    x = builder.quantise("x")
    for _ in range(builder.rng.integers(1, 5)):
        x = builder.choice(builder.integer_conv, builder.integer_conv, builder.integer_linear)(x)
    return builder.model()


def random_graph(seed, dtype):
    builder = Builder(seed, dtype)
    names = "unary unary binary binary conv conv batch_norm linear attention layer_norm gelu swish pool reduce resize"
    layers = [*names.split(), "move", "clip", *(["step", "select", "rank", "quantise"] if seed % 2 else [])]
    for _ in range(builder.rng.integers(3, 16)):
        builder.tensors.append(getattr(builder, builder.choice(*layers))(builder.tensors[-1]))
    return builder.model()
