"""The protobuf classes of ONNX, loaded without `import onnx`.

The `onnx` package imports ml_dtypes, which would add about 0.3 s to the start-up of every transcription. Its
generated protobuf module has no such dependency, and can be loaded again by a later `import onnx`.
"""

from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np


def _load_generated_module() -> Any:
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        import onnx

        return onnx
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_generated = _load_generated_module()
AttributeProto: Any = _generated.AttributeProto
ModelProto: Any = _generated.ModelProto
TensorProto: Any = _generated.TensorProto

_ELEMENT_TYPE_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}


def get_element_type(dtype: Any) -> int:
    """Return the `TensorProto.DataType` of a NumPy dtype."""
    name = np.dtype(dtype).name
    return TensorProto.DataType.Value(_ELEMENT_TYPE_NAMES.get(name, name.upper()))


def make_attribute(name: str, value: Any) -> Any:
    """Return the `AttributeProto` of a float, a string, an integer or a sequence of integers."""
    match value:
        case float():
            return AttributeProto(name=name, type=AttributeProto.FLOAT, f=value)
        case str():
            return AttributeProto(name=name, type=AttributeProto.STRING, s=value.encode())
        case int():
            return AttributeProto(name=name, type=AttributeProto.INT, i=value)
        case _:
            return AttributeProto(name=name, type=AttributeProto.INTS, ints=value)
