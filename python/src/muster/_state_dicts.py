"""The state dicts of a model, its optimizer and the like, in the form in which Java hands them over."""

import json
from collections import Counter, OrderedDict
from collections.abc import Mapping
from typing import Any

import torch

from muster._jvm import java, list_of
from muster._tensors import Borrowed, java_dtype, longs, torch_dtype

_MAPPINGS: dict[str, Any] = {"Counter": Counter, "OrderedDict": OrderedDict, "dict": dict}
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}


def _encode(value: Any, path: str, tensors: dict[str, torch.Tensor]) -> Any:
    """Returns the structure of a value for JSON, and adds its tensors under their paths."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, torch.Tensor):
        name = path if path not in tensors else f"{path}#{len(tensors)}"
        tensors[name] = value
        return ["tensor", name, list(value.shape), value.is_complex()]
    for kind, type_ in _MAPPINGS.items():
        if isinstance(value, type_):
            items = value.items()
            return [kind, *([_encode(key, path, tensors), _encode(v, f"{path}/{key}", tensors)] for key, v in items)]
    for kind, type_ in _SEQUENCES.items():
        if isinstance(value, type_):
            return [kind, *(_encode(item, f"{path}/{i}", tensors) for i, item in enumerate(value))]
    raise TypeError(
        f'"{path}" is a {type(value).__name__}, which cannot be handed to another rank. A state dict may hold tensors,'
        " numbers, strings and None, in dicts, lists, tuples and sets."
    )


def _decode(structure: Any, tensors: Mapping[str, torch.Tensor]) -> Any:
    if not isinstance(structure, list):
        return structure
    kind, *items = structure
    if kind == "tensor":
        name, shape, is_complex = items
        tensor = tensors[name]
        return (torch.view_as_complex(tensor) if is_complex and not tensor.is_complex() else tensor).view(shape)
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](_decode(item, tensors) for item in items)
    return _MAPPINGS[kind]({_decode(key, tensors): _decode(value, tensors) for key, value in items})


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _spec(name: str, tensor: torch.Tensor) -> Any:
    return java.TensorSpec.of(name, java_dtype(_real(tensor).dtype), longs(_real(tensor).shape))


class StateDicts:
    """Implements Java's `ReplicatedState.StateDicts`, whose names its methods have."""

    def __init__(self, objects: Mapping[str, Any]) -> None:
        self._objects = objects
        self._tensors: dict[str, torch.Tensor] = {}
        self._structure: dict[str, Any] = {}
        self._of_modules: set[str] = set()
        self._on_host = torch.empty(0)

    def tensors(self) -> Any:
        self._look()
        return self._specs()

    def _look(self) -> None:
        self._tensors, self._of_modules = {}, set()
        for name, each in self._objects.items():
            own: dict[str, torch.Tensor] = {}
            self._structure[name] = _encode(each.state_dict(), name, own)
            self._tensors.update(own)
            if isinstance(each, torch.nn.Module):
                self._of_modules.update(own)

    def _specs(self) -> Any:
        return list_of(_spec(name, tensor) for name, tensor in self._tensors.items())

    def tensorsToTake(self, theirs: Any) -> Any:
        """A module must have the same tensors as the other rank's. An optimizer makes its own at its first step."""
        self._look()
        own, self._tensors = self._tensors, {name: self._tensors[name] for name in sorted(self._of_modules)}
        for spec in theirs:
            name = str(spec.name())
            if isinstance(self._objects.get(name.partition("/")[0]), torch.nn.Module):
                continue
            if name in own and _spec(name, own[name]) == spec:
                self._tensors[name] = own[name]
            else:
                self._tensors[name] = torch.empty(list(spec.extents()), dtype=torch_dtype(spec.dtype()))
        return self._specs()

    def borrow(self, name: Any) -> Any:
        self._on_host = _real(self._tensors[str(name)].detach()).cpu().contiguous()
        return Borrowed().view(self._on_host, is_output=True, has_shape=True)

    def onWritten(self, name: Any) -> None:
        _real(self._tensors[str(name)].detach()).copy_(self._on_host)  # This does nothing if they are one tensor.

    def structure(self) -> bytes:
        return json.dumps(self._structure).encode()

    def load(self, structure: Any) -> None:
        for name, encoded in json.loads(bytes(structure)).items():
            each, state = self._objects[name], _decode(encoded, self._tensors)
            if isinstance(each, torch.nn.Module):  # Without its versions, it would take the state for an old one.
                state = OrderedDict(state)
                vars(state)["_metadata"] = getattr(each.state_dict(), "_metadata", None)
            each.load_state_dict(state)

    def describe(self) -> str:
        return ", ".join(f"{name}={type(each).__name__}" for name, each in sorted(self._objects.items()))
