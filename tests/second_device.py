"""A device that is not the CPU, on a machine that has no other.

Its tensors compute on the CPU, but as on a GPU they refuse to meet a CPU tensor or to become NumPy arrays. torch's meta
and fake tensors refuse that too, but hold no values, and a greedy selection or an early stop cannot run on them.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_flatten, tree_map_only

DEVICE = torch.device("cpu", 1)
aten = torch.ops.aten
_CROSSING = (aten.copy_, aten._to_copy)
_INDEXING = (aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_)  # a GPU takes indices from the CPU


class Remote(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        wrapper = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        wrapper.values_ = values
        return wrapper

    __torch_function__ = torch._C._disabled_torch_function_impl

    def tolist(self):
        return self.values_.tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return _dispatch(operation, arguments, options or {})


def _dispatch(operation, arguments, options):
    tensors = [each for each in tree_flatten((arguments, options))[0] if isinstance(each, torch.Tensor)]
    is_remote = any(isinstance(each, Remote) for each in tensors)
    if is_remote and operation.overloadpacket not in _CROSSING:
        checked = [arguments[0], *arguments[2:3]] if operation.overloadpacket in _INDEXING else tensors
        if any(not isinstance(each, Remote) and each.ndim for each in checked):
            raise RuntimeError(f"{operation} got tensors on two devices")
    if options.get("device") is not None:
        is_remote, options = options["device"] == DEVICE, {**options, "device": torch.device("cpu")}
    plain_arguments, plain_options = tree_map_only(Remote, lambda each: each.values_, (arguments, options))
    result = operation(*plain_arguments, **plain_options)
    if not is_remote:
        return result
    return return_and_correct_aliasing(operation, arguments, options, tree_map_only(torch.Tensor, Remote, result))


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket is aten.to:  # in inference mode it arrives whole
            with self:
                return operation.decompose(*arguments, **options or {})
        return _dispatch(operation, arguments, options or {})


class _Literals(TorchFunctionMode):
    """These make their tensors without asking the dispatcher."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.tensor and options.get("device") == DEVICE:
            return function(*arguments, **{**options, "device": "cpu"}).to(DEVICE)
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], Remote):
            return arguments[0].values_.new_tensor(*arguments[1:], **options).to(DEVICE)
        return function(*arguments, **options)


@contextmanager
def second_device():
    # Otherwise `Module.to` takes this for the CPU, and pours each tensor into the parameter that it came from.
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    try:
        with _Factories(), _Literals():
            yield DEVICE
    finally:
        torch.__future__.set_overwrite_module_params_on_conversion(False)
