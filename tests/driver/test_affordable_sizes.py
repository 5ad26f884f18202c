"""The same command gives the same report, at sizes that can be afforded."""

import numpy as np
import onnx
from onnx import numpy_helper

from support import check, save_model


def test_random_operators_follow_the_seed(tmp_path):
    model = save_model(tmp_path, "g (float[64] x) => (float[64] y) { r = RandomNormalLike(x)  y = Erf(r) }")
    first, again, other = (check(model, "--seed", seed).report["candidates"][0]["nodes"] for seed in (1, 1, 2))
    assert first == again != other


def test_a_model_that_makes_much_of_each_position_gets_fewer(tmp_path):
    def input_type(repeats):
        model = onnx.parser.parse_model(
            f"""<ir_version: 8, opset_import: ["" : 18]>
            g (float[batch, length, 512] x) => (float[batch, frames, 512] y) <int64[3] r = {{1, {repeats}, 1}}> {{
                t = Tile(x, r)  y = MatMul(t, w) }}"""
        )
        model.graph.initializer.append(numpy_helper.from_array(np.eye(512, dtype=np.float32), "w"))
        status, report = check(save_model(tmp_path, model), "--quick")
        assert status == 0
        return report["inputs"][0]["type"]

    assert [input_type(1), input_type(200)] == ["float32[3,67,512]", "float32[2,19,512]"]


def test_integer_products_count_as_work_too(tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 18]>
        g (uint8[batch, length, 512] x) => (int32[batch, frames, 512] y) <int64[3] r = {1, 200, 1}> {
            t = Tile(x, r)  y = MatMulInteger(t, w) }"""
    )
    model.graph.initializer.append(numpy_helper.from_array(np.eye(512, dtype=np.uint8), "w"))
    assert check(save_model(tmp_path, model), "--quick").report["inputs"][0]["type"] == "uint8[2,19,512]"
