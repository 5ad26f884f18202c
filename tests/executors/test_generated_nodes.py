"""On generated nodes, the reference and ONNX Runtime agree, but for operators that ONNX Runtime gets wrong."""

from zoo_support import reported

#: In 1.24.2, at some type, attribute or value. `bench/hunt triage` gives a second opinion on each.
WRONG_IN_ORT = set(
    """
    AffineGrid Attention AveragePool Clip Col2Im ConvInteger DFT Einsum Erf GRU Gemm GroupNormalization LSTM
    LayerNormalization LpPool MaxPool MeanVarianceNormalization OneHot PRelu Pad QLinearConv QuantizeLinear ReduceL1
    ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Resize RoiAlign
    ScatterElements ScatterND Shrink SkipLayerNormalization Slice
    """.split()
)
#: Without VNNI, their kernels saturate the sum of two products.
INT8_PRODUCTS = {"MatMulInteger", "QLinearMatMul", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QGemm"}


def test_reference_agrees_with_onnx_runtime():
    _, report = reported("hunt", "-c", "ort:opt=none", "--nodes", 1, "--graphs", 4000, "--timeout", 30)
    assert [group for group in report["groups"] if not set(group["ops"]) <= WRONG_IN_ORT | INT8_PRODUCTS] == []
    operators = report["candidates"][0]["operators"]
    right = {op: sum(tally.get("right", 0) for tally in types.values()) for op, types in operators.items()}
    assert sum(right.values()) > 3500
    assert [op for op in WRONG_IN_ORT & right.keys() if not right[op]] == []
