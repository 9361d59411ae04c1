"""Recognise live tensors and their memory from one sight to the next, and keep none alive."""

from typing import Any
from weakref import ref

import numpy as np
import torch

from .arrays import memory_of
from .layout import Layout
from .memory import same_memory
from .trace import Block, Memory, Op, Value

_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Ledger:
    """Only storages are weakly referenced: `torch.utils.swap_tensors` refuses a tensor that is."""

    def __init__(self) -> None:
        self._blocks: dict[int, Block] = {}
        self._values: dict[int, Value] = {}
        self._latest: dict[int, Value] = {}
        self.strangers_are_new: bool | None = False  # said of foreign memory not met before

    def value_of(self, tensor: Any, op: Op | None = None) -> Value | None:
        """What is known of a tensor or array, which `op` has just returned, if one is given.

        None if it is not stored by strides.
        """
        try:
            if type(tensor) in _PLAIN:  # this path runs for every operand of every op
                owner = tensor.untyped_storage()  # sparse and mkldnn tensors raise here
                address, shape = owner.data_ptr(), tensor.shape  # and nested ones here
                strides, offset = tensor.stride(), tensor.storage_offset()
            else:
                layout, (owner, address, _) = Layout.of(tensor), memory_of(tensor)
                shape, strides, offset = layout.shape, layout.strides, layout.offset
        except (TypeError, ValueError, RuntimeError):
            return None
        block = self._blocks.get(id(owner))
        if block is None or block.owner() is not owner or block.address != address:
            block = self._blocks[id(owner)] = self._new_block(tensor, owner, address, op)
        elif op is None:
            known = self._values.get(id(tensor))
            if type(tensor) not in _PLAIN and not (known and known.block is block):
                known = self._latest.get(id(owner))  # a subclass wraps what each op returned
            if known and known.block is block and known.dtype == tensor.dtype:
                is_same = known.strides == strides and known.offset == offset
                if is_same and known.shape == shape:
                    return known
        value = Value(block, (*shape,), strides, offset, tensor.dtype, op)
        self._values[id(tensor)] = self._latest[id(owner)] = value
        return value

    def _new_block(self, tensor: Any, owner: Any, address: int, op: Op | None) -> Block:
        is_array = isinstance(owner, np.ndarray)
        nbytes = memory_of(tensor)[2] if is_array else owner.nbytes()
        block = Block(ref(owner), id(owner), address, nbytes, tensor.device, Memory(op))
        is_handed_over = op is None or op.name == "lift_fresh"
        if is_handed_over and (is_array or not owner.resizable()):  # it may lie over a known buffer
            memory = Memory(is_foreign=True, is_new=self.strangers_are_new)
            block = block._replace(memory=memory)
            self._blocks = {key: b for key, b in self._blocks.items() if b.owner() is not None}
            for other in self._blocks.values():
                if other.key != block.key and same_memory(other.storage, block.storage):
                    return block._replace(memory=other.memory)
        return block
