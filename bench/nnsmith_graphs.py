"""NNSmith's generator and its judge on ONNX Runtime, with its default settings."""

import functools
import importlib
import warnings
from typing import Any

import onnx
import torch

NODES = 10


class NNSmith:
    def __init__(self) -> None:
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)
        # It is written for older releases of these two.
        vars(onnx)["_serialize"] = lambda model: model.SerializeToString()
        torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
        self.materialize, factory, narrow_spec, self.graph_gen, self.util = (
            importlib.import_module(f"nnsmith.{name}")
            for name in ("materialize", "backends.factory", "narrow_spec", "graph_gen", "util")
        )
        self.model_type = self.materialize.Model.init("onnx", backend_target="cpu")
        self.model_type.add_seed_setter()
        self.backend = factory.BackendFactory.init("onnxruntime", target="cpu", optmax=True)
        self.operators = narrow_spec.auto_opset(self.model_type, self.backend)

    def case(self, seed: int) -> Any:
        """A model with its inputs and PyTorch's outputs. Raises where NNSmith cannot make one."""
        self.util.set_seed(seed)
        graph = self.graph_gen.model_gen(
            opset=self.operators, method="symbolic-cinit", seed=seed, max_nodes=NODES, timeout_ms=10000
        )
        model = self.model_type.from_gir(graph.make_concrete())
        model.refine_weights()
        return self.materialize.TestCase(model, model.make_oracle())

    def judges(self, seed: int) -> bool:
        """One round of its fuzzing loop."""
        try:
            self.backend.verify_testcase(self.case(seed))
        except Exception:
            return False
        return True
