"""What `gpu-native record --torch-steps` puts first on PYTHONPATH.

It hooks PyTorch's optimizers once the program imports them, and then runs the sitecustomize that
it hides.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any


def _hook() -> None:
    try:
        import gpu_native

        gpu_native.hook_optimizer()
    except Exception as error:
        print(f"gpu-native: steps are not marked: {error}", file=sys.stderr)


class _AfterOptimizerImport:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "torch.optim.optimizer":
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_hook(module: ModuleType) -> None:
            load(module)
            _hook()

        spec.loader.exec_module = load_and_hook
        return spec


def _run_hidden_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    others = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _AfterOptimizerImport())
_run_hidden_sitecustomize()
