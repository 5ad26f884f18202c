"""ResNet-50, BERT and a decoder at full size, each described once, for ONNX and for PyTorch. The weights are random.

real_models.py onnx FOLDER   writes NAME.onnx, and NAME.list, from which nodediff-gpu-tool makes NAME.weights
real_models.py NAME DEVICE   prints the time of one run in PyTorch
"""

import math
import sys
import time
from pathlib import Path

TOKENS = 128


def resnet50(net):
    def conv(x, before, after, size, stride=1, gain=1.0):
        weights = net.weight((after, before, size, size), gain * math.sqrt(2 / (before * size * size)))
        return net.conv(x, weights, net.weight((after,), 0.1), stride, size // 2)

    x, channels = net.max_pool(net.relu(conv(net.image((1, 3, 224, 224)), 3, 64, 7, 2))), 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.relu(conv(net.relu(conv(x, channels, width, 1)), width, width, 3, stride))
            shortcut = x if block > 0 else conv(x, channels, 4 * width, 1, stride, gain=0.7)
            x, channels = net.relu(net.add(conv(y, width, 4 * width, 1, gain=0.3), shortcut)), 4 * width
    return linear(net, net.spatial_mean(x), channels, 1000)


def linear(net, x, before, after, *, bias=True):
    y = net.matmul(x, net.weight((before, after), 1 / math.sqrt(before)))
    return net.add(y, net.weight((after,), 0.1)) if bias else y


def bert(net):
    def normalized(x):
        return net.layer_norm(x, net.weight((768,), 0.1, 1), net.weight((768,), 0.1))

    x = normalized(net.add(net.embed(net.weight((30522, 768), 1)), net.weight((TOKENS, 768), 1)))
    for _ in range(12):
        mixed = net.attend(*(linear(net, x, 768, 768) for _ in "qkv"), 12, 12, causal=False)
        x = normalized(net.add(x, linear(net, mixed, 768, 768)))
        x = normalized(net.add(x, linear(net, net.gelu(linear(net, x, 768, 3072)), 3072, 768)))
    return x


def decoder(net):
    """With the sizes of SmolLM2-135M."""

    def normalized(x):
        return net.rms_norm(x, net.weight((576,), 0.1, 1))

    def project(x, before, after):
        return linear(net, x, before, after, bias=False)

    x = net.embed(net.weight((49152, 576), 1))
    tables = [net.weight((1, TOKENS, 32), 0.7) for _ in range(2)]
    for _ in range(30):
        y = normalized(x)
        q, k = (net.rotate(project(y, 576, 64 * heads), *tables, heads) for heads in (9, 3))
        x = net.add(x, project(net.attend(q, k, project(y, 576, 192), 9, 3, causal=True), 576, 576))
        y = normalized(x)
        gate = project(y, 576, 1536)
        x = net.add(x, project(net.mul(net.mul(gate, net.sigmoid(gate)), project(y, 576, 1536)), 1536, 576))
    return project(normalized(x), 576, 49152)


MODELS = {model.__name__: model for model in (resnet50, bert, decoder)}


class OnnxNet:
    """Attention runs in float16, as under autocast, which is what gives it to cuDNN's flash kernels."""

    def __init__(self, name):
        import onnx

        self.onnx, self.name, self.graph, self.lines, self.offset = onnx, name, onnx.GraphProto(name=name), [], 0
        for method, op_type in (
            ("add", "Add"),
            ("mul", "Mul"),
            ("matmul", "MatMul"),
            ("relu", "Relu"),
            ("gelu", "Gelu"),
            ("sigmoid", "Sigmoid"),
            ("layer_norm", "LayerNormalization"),
            ("rms_norm", "RMSNormalization"),
        ):
            setattr(self, method, lambda *inputs, op_type=op_type: self.node(op_type, *inputs))

    def node(self, op_type, *inputs, **attributes):
        name = f"{op_type}{len(self.graph.node)}"
        self.graph.node.append(self.onnx.helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def input(self, name, dtype, shape):
        self.graph.input.append(self.onnx.helper.make_tensor_value_info(name, dtype, shape))
        return name

    def weight(self, shape, deviation, mean=0):
        proto, count = self.onnx.TensorProto, math.prod(shape)
        tensor = self.graph.initializer.add(
            name=f"w{len(self.lines)}", dims=shape, data_type=proto.FLOAT, data_location=proto.EXTERNAL
        )
        for key, value in (("location", f"{self.name}.weights"), ("offset", self.offset), ("length", 4 * count)):
            tensor.external_data.add(key=key, value=str(value))
        self.offset += 4 * count
        self.lines.append(f"{count} {mean} {deviation} {proto.FLOAT}\n")
        return tensor.name

    def image(self, shape):
        return self.input("image", self.onnx.TensorProto.FLOAT, shape)

    def embed(self, table):
        return self.node("Gather", table, self.input("input_ids", self.onnx.TensorProto.INT64, (1, TOKENS)))

    def conv(self, x, weights, bias, stride, pad):
        return self.node("Conv", x, weights, bias, strides=[stride] * 2, pads=[pad] * 4)

    def max_pool(self, x):
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def spatial_mean(self, x):
        return self.node("Flatten", self.node("GlobalAveragePool", x))

    def rotate(self, x, cosines, sines, heads):
        return self.node("RotaryEmbedding", x, cosines, sines, num_heads=heads)

    def attend(self, q, k, v, heads, key_heads, causal):
        halves = [self.node("Cast", x, to=self.onnx.TensorProto.FLOAT16) for x in (q, k, v)]
        y = self.node("Attention", *halves, q_num_heads=heads, kv_num_heads=key_heads, is_causal=causal)
        return self.node("Cast", y, to=self.onnx.TensorProto.FLOAT)

    def save(self, folder):
        self.graph.output.add(name=MODELS[self.name](self)).type.tensor_type.elem_type = self.onnx.TensorProto.FLOAT
        model = self.onnx.helper.make_model(
            self.graph, opset_imports=[self.onnx.helper.make_opsetid("", 23)], ir_version=11
        )
        (folder / f"{self.name}.onnx").write_bytes(model.SerializeToString())
        (folder / f"{self.name}.list").write_text("".join(self.lines))


class TorchNet:
    def __init__(self, device):
        import torch

        self.torch, self.functions, self.device, self.weights, self.used = torch, torch.nn.functional, device, [], 0
        self.add, self.mul, self.matmul = torch.add, torch.mul, torch.matmul
        self.relu, self.sigmoid, self.gelu = torch.relu, torch.sigmoid, self.functions.gelu

    def weight(self, shape, deviation, mean=0):
        if self.used == len(self.weights):
            self.weights.append(mean + deviation * self.torch.randn(shape, device=self.device))
        self.used += 1
        return self.weights[self.used - 1]

    def image(self, shape):
        return self.weight(shape, 1)

    def embed(self, table):
        return table[self.torch.randint(len(table), (1, TOKENS), device=self.device)]

    def conv(self, x, weights, bias, stride, pad):
        return self.functions.conv2d(x, weights, bias, stride, pad)

    def max_pool(self, x):
        return self.functions.max_pool2d(x, 3, 2, 1)

    def spatial_mean(self, x):
        return x.mean((2, 3))

    def layer_norm(self, x, gain, shift):
        return self.functions.layer_norm(x, gain.shape, gain, shift)

    def rms_norm(self, x, gain):
        return x * self.torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * gain

    def rotate(self, x, cosines, sines, heads):
        (a, b), c, s = x.unflatten(-1, (heads, -1)).chunk(2, -1), cosines[:, :, None], sines[:, :, None]
        return self.torch.cat((a * c - b * s, a * s + b * c), -1).flatten(2)

    def attend(self, q, k, v, heads, key_heads, causal):
        q, k, v = (
            x.half().unflatten(-1, (count, -1)).transpose(1, 2).repeat_interleave(heads // count, 1)
            for x, count in ((q, heads), (k, key_heads), (v, key_heads))
        )
        return self.functions.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2).float()

    def seconds(self, model):
        self.used, start = 0, time.perf_counter()
        model(self).sum().item()
        return time.perf_counter() - start


if __name__ == "__main__":
    if sys.argv[1] == "onnx":
        for model_name in MODELS:
            OnnxNet(model_name).save(Path(sys.argv[2]))
    else:
        torch_net = TorchNet(sys.argv[2])
        print(f"{1000 * min(torch_net.seconds(MODELS[sys.argv[1]]) for _ in range(3)):.0f} ms")
