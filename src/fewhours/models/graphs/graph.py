"""An ONNX graph builder: symbolic values with arithmetic operators, and weights by their torch names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewhours.models.graphs.protos import ModelProto, TensorProto, get_element_type, make_attribute

type Array = NDArray[Any]

OPSET_VERSION, IR_VERSION = 20, 9
# Larger arrays are external data: the protobuf would copy them, and is limited to 2 GB.
MAX_INLINE_BYTES = 1024


@dataclass(frozen=True)
class Value:
    """A symbolic tensor: a graph input, a constant or the output of a node."""

    graph: Graph
    name: str

    def apply(self, op_type: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node whose first input is this value."""
        return self.graph.add_node(op_type, self, *inputs, **attributes)

    def __add__(self, other: Any) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> Value:
        return self.apply("MatMul", other)

    def reshape(self, *shape: int) -> Value:
        """Reshape the tensor. A 0 in `shape` keeps the size of that axis."""
        return self.apply("Reshape", shape)

    def transpose(self, *axes: int) -> Value:
        return self.apply("Transpose", perm=axes)

    def cast(self, dtype: type) -> Value:
        return self.apply("Cast", to=get_element_type(dtype))

    def get_size(self, axis: int = 0) -> Value:
        return self.apply("Shape").apply("Gather", axis)

    def slice(self, start: Any, end: Any, axis: int = 0) -> Value:
        bounds = (bound.reshape(1) if isinstance(bound, Value) else [bound] for bound in (start, end))
        return self.apply("Slice", *bounds, [axis])


class Graph:
    """A graph under construction.

    With `is_portable`, it uses slower standard operators that give identical results on every CPU.
    """

    def __init__(self, is_portable: bool) -> None:
        self.is_portable = is_portable
        self.arrays: dict[str, Array] = {}
        self._model = ModelProto(ir_version=IR_VERSION, producer_name="fewhours", graph={"name": "fewhours"})
        self._model.opset_import.add(domain="", version=OPSET_VERSION)
        if not is_portable:
            self._model.opset_import.add(domain="com.microsoft", version=1)
        self._names: dict[object, str] = {}

    def add_input(self, name: str, shape: Sequence[int | str], dtype: type = np.float32) -> Value:
        self._model.graph.input.add(name=name, type=_make_tensor_type(shape, dtype))
        return Value(self, name)

    def add_output(self, name: str, value: Value, shape: Sequence[int | str]) -> None:
        self._model.graph.node.add(op_type="Identity", input=[value.name], output=[name])
        self._model.graph.output.add(name=name, type=_make_tensor_type(shape, np.float32))

    def add_node(self, op_type: str, *inputs: Any, domain: str = "", **attributes: Any) -> Value:
        """Add a node, or reuse an identical one. `inputs` are values, arrays, Python numbers or None."""
        input_names = ["" if operand is None else self._to_value(operand).name for operand in inputs]
        key = (op_type, *input_names, repr(attributes))
        if key not in self._names:
            nodes = self._model.graph.node
            self._names[key] = name = f"{op_type}_{len(nodes)}"
            node = nodes.add(op_type=op_type, domain=domain, name=name, input=input_names, output=[name])
            node.attribute.extend(make_attribute(*attribute) for attribute in attributes.items())
        return Value(self, self._names[key])

    def _to_value(self, operand: Any) -> Value:
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        is_inline = array.nbytes <= MAX_INLINE_BYTES
        key = (array.dtype, array.shape, array.tobytes() if is_inline else id(array))
        name = self._names.setdefault(key, f"constant_{len(self.arrays)}")
        self.arrays.setdefault(name, array)
        return Value(self, name)

    @property
    def external_arrays(self) -> dict[str, Array]:
        return {name: array for name, array in self.arrays.items() if array.nbytes > MAX_INLINE_BYTES}

    def serialize(self, data_filename: str | None = None) -> bytes:
        """Return the ONNX model, self-contained or with `external_arrays` concatenated in `data_filename`."""
        initializers, offset = self._model.graph.initializer, 0
        del initializers[:]
        for name, array in self.arrays.items():
            tensor = initializers.add(name=name, dims=array.shape, data_type=get_element_type(array.dtype))
            if data_filename is None or array.nbytes <= MAX_INLINE_BYTES:
                tensor.raw_data = array.tobytes()
                continue
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {"location": data_filename, "offset": offset, "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            offset += array.nbytes
        return self._model.SerializeToString()


@dataclass(frozen=True)
class WeightScope:
    """The weights whose names share a prefix, as in `(scope / "layers" / 3)["weight"]`."""

    weights: Mapping[str, Array]
    prefix: str = ""

    def __truediv__(self, child: str | int) -> WeightScope:
        return WeightScope(self.weights, f"{self.prefix}{child}.")

    def __getitem__(self, name: str) -> Array:
        return self.weights[self.prefix + name]

    def get(self, name: str) -> Array | None:
        return self.weights.get(self.prefix + name)

    def __bool__(self) -> bool:
        return any(name.startswith(self.prefix) for name in self.weights)

    def list_children(self) -> list[WeightScope]:
        """Return the scopes of the items of a `ModuleList`."""
        children: list[WeightScope] = []
        while child := self / len(children):
            children.append(child)
        return children


def _make_tensor_type(shape: Sequence[int | str], dtype: type) -> dict[str, Any]:
    dimensions = [{"dim_param" if isinstance(size, str) else "dim_value": size} for size in shape]
    return {"tensor_type": {"elem_type": get_element_type(dtype), "shape": {"dim": dimensions}}}
