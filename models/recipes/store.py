"""The folder of finished models."""

import fcntl
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Recipe:
    """`make(target)` writes a model; with a `source`, the name of the model to convert, it is `make(source, target)`.

    It returns inputs if random ones would be invalid for the model.
    """

    make: Callable[..., Inputs | None]
    source: str | None = None


@dataclass(frozen=True)
class Store:
    folder: Path
    recipes: Mapping[str, Recipe]

    def get(self, name: str) -> Path:
        """The model's path. The file appears only when it and its inputs are complete."""
        path = self.folder / f"{name}.onnx"
        if path.exists():
            return path
        recipe = self.recipes[name]
        sources = [self.get(recipe.source)] if recipe.source else []
        path.parent.mkdir(parents=True, exist_ok=True)
        # Beside the store, so that a search for models never meets a partial one.
        work = self.folder.with_name(f"{self.folder.name}.work")
        work.mkdir(exist_ok=True)
        with (work / f"{path.stem}.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=work) as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                print(f"fetch: making {name}", file=sys.stderr)
                draft = Path(scratch, "model.onnx")
                if inputs := recipe.make(*sources, draft):
                    archive = Path(scratch, "inputs.npz")
                    np.savez(archive, allow_pickle=False, **inputs)
                    archive.replace(path.with_suffix(".inputs.npz"))
                draft.replace(path)
        return path
