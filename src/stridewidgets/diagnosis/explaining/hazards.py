"""The bugs that raise nothing."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from ...core.layout import Layout
from ...core.sharing import have_common_byte
from ...core.snapshots import Snapshot
from ...core.wording import counted
from . import fixes
from . import operations as ops
from .causes import wanted_shape
from .results import Fix, HazardKind
from .trace import Call, Memory, Trace, Value

_SAMPLES = 64  # elements of a write whose slots are looked up in the tensor behind it


class Finding(NamedTuple):
    """A hazard. Its fixes are lazy, so that only those shown are tried."""

    kind: HazardKind
    call: Call
    reason: str
    fixes: Iterable[Fix]
    cause: Call | None = None


def find_hazards(trace: Trace) -> Iterator[Finding]:
    worked = [call for call in trace.calls if call.outcome != "error"]
    last_writes = {call.target.memory: call for call in worked if call.target}
    for call in worked:
        if call.target and (call.written or call.target.snapshot).layout.numel:
            if last_writes[call.target.memory] is call:
                yield from _lost_write(call, call.target, trace)
            yield from _aliased_write(call, call.target)
            yield from _overlapping_copy(call)
        elif call.source and call.result and not call.library:
            yield from _scramble(call, call.source)
            yield from _outside_source(call, call.source, call.result)


def _lost_write(write: Call, target: Value, trace: Trace) -> Iterator[Finding]:
    copy = _quiet_copy(target.memory)
    if not copy or not copy.source or target.memory.last_read > write.number:
        return
    original = copy.source
    while not _is_watched(original.memory, write, trace):
        earlier = _quiet_copy(original.memory)
        if not earlier or not earlier.source:
            return
        original = earlier.source
    if trace.error and original.memory.last_read < write.number:
        return  # the code stopped before it could use either
    if not _is_handed_on(target.memory, write, copy, original, trace):
        name = original.memory.name or original.text
        reason = (
            f"{copy.text} is a copy. The write went there and nothing reads it, "
            f"so {name} is unchanged."
        )
        remedies = fixes.reach_original(write, target, copy) if original is copy.source else ()
        yield Finding("lost-write", write, reason, remedies, copy)


def _quiet_copy(memory: Memory) -> Call | None:
    """The call that made this storage, if it copied without having been asked to."""
    call = memory.maker
    quiet = call and call.outcome == "copy" and call.op in ops.QUIET_COPIES
    return call if call and quiet and not call.kwargs.get("copy") else None


def _is_watched(memory: Memory, write: Call, trace: Trace) -> bool:
    """Could anyone notice, after the write, that this storage has not changed?"""
    returned = any(value.memory is memory for value in trace.results)
    outlives = bool(memory.name or not memory.maker) and memory.owner() is not None
    return returned or outlives or memory in trace.printed or memory.last_read > write.number


def _is_handed_on(memory: Memory, write: Call, copy: Call, original: Value, trace: Trace) -> bool:
    """Was the changed copy the point of the code, and not a route to the original?"""
    returned = {value.memory for value in trace.results}
    if memory in trace.printed and original.memory not in trace.printed | returned:
        return True
    if memory not in returned and memory.owner() is None:
        return False
    computes = write.op not in ops.OVERWRITES and "out" not in write.kwargs
    if computes and (copy.op in ops.CONVERSIONS or write.kwargs.get("inplace")):
        return True  # as in image.float().div_(255)
    if memory.at_top_level:  # a cell's variables all outlive it, wanted or not
        return trace.ends_with_name and returned == {memory}
    if original.memory in returned and not computes:
        return False
    return bool(memory.name) or (computes and not write.function.endswith(">"))


def _aliased_write(call: Call, target: Value) -> Iterator[Finding]:
    written = (call.written or target.snapshot).layout
    shared = sharing_slots(target)
    if shared is None:
        return
    reason = ""
    if written.overlaps and not (call.written and _is_uniform(call)):
        slots = counted(written.slots_read, "slot") if written.slots_read else "fewer slots"
        reason = (
            f"The {written.numel:,} elements of {call.names[target]} share {slots}, so a write "
            "to one changes others, and a slot can be written several times."
        )
    for step in range(0, 0 if reason else written.numel, -(-written.numel // _SAMPLES)):
        position = written.position(written.index_at(step))
        slot = range(position, position + 1)
        readers, writers = shared.layout.count_reads(slot), written.count_reads(slot)
        if readers and writers and readers > writers:
            reason = (
                f"{readers:,} elements of {shared.text} share the slot at position {position}, "
                "so this write changes them all."
            )
            break
    if reason:
        yield Finding("aliased-write", call, reason, own_slots(shared), shared.call)


def sharing_slots(target: Value) -> Value | None:
    """The tensor behind a write whose indices share slots: the user's variable, if there is one."""
    size = target.snapshot.itemsize
    found = [v for v in target.lineage() if v.layout.overlaps and v.snapshot.itemsize == size]
    return max(reversed(found), key=lambda value: bool(value.name), default=None)


def own_slots(shared: Value) -> Iterator[Fix]:
    for fix in fixes.clone(shared, shared.text, "write to this instead, or compute out of place"):
        rebound = Fix(f"{shared.name} = {fix.code}", fix.nbytes, "before the write")
        yield rebound if shared.name.isidentifier() else fix


def _is_uniform(call: Call) -> bool:
    """Does every element get the same value, so that writing a slot twice does no harm?"""
    if call.op in ops.PASTES and call.args:
        new = call.args[-1]
        return (
            new.layout.numel == 1 if isinstance(new, Value) else not isinstance(new, list | tuple)
        )
    return call.op in ops.FILLS


def _overlapping_copy(call: Call) -> Iterator[Finding]:
    if sources := overlapping_sources(call):
        reason = (
            f"{call.names[sources[0]]} shares slots with the target, so a slot can be overwritten "
            "before it is read. The result depends on the order in which the device works."
        )
        yield Finding("overlapping-copy", call, reason, fixes.clone_sources(call, sources))


def overlapping_sources(call: Call) -> list[Value]:
    """The inputs that a write could overwrite before it has read them."""
    if call.written is None or call.op in ops.FILLS:
        return []
    inputs = call.args if "out" in call.kwargs else call.args[1:]
    inputs = (*inputs, *(arg for key, arg in call.kwargs.items() if key != "out"))
    flat = chain.from_iterable(arg if isinstance(arg, list | tuple) else [arg] for arg in inputs)
    return [
        value
        for value in dict.fromkeys(arg for arg in flat if isinstance(arg, Value))
        if have_common_byte(value.snapshot, call.written)
        and (call.op in ops.PRODUCTS or not _in_step(call, value.snapshot, call.written))
    ]


def _in_step(call: Call, source: Snapshot, target: Snapshot) -> bool:
    """Is each shared slot read only on its own behalf, or else rewritten with its own value?"""
    read, written = source.layout, target.layout
    shift = source.storage.address - target.storage.address + read.offset * source.itemsize
    start, misaligned = divmod(shift, target.itemsize)
    if misaligned or source.itemsize != target.itemsize:
        return False
    steps = [stride * (size > 1) for size, stride in zip(read.shape, read.strides, strict=True)]
    steps = ([0] * len(written.shape) + steps)[len(steps) :]  # aligned as broadcasting does
    apart = [
        (size, stride, step)
        for size, stride, step in zip(written.shape, written.strides, steps, strict=True)
        if size > 1 and stride != step
    ]
    if not apart:
        return start == written.offset
    sizes, strides, moves = zip(*apart, strict=True)
    if call.op not in ops.PASTES or any(moves):
        return False
    # As in x[:] = x[2]: the source is one slice of the target, and is pasted onto itself.
    return bool(Layout(sizes, strides, written.offset).count_reads(range(start, start + 1)))


def _scramble(call: Call, source: Value) -> Iterator[Finding]:
    shape = wanted_shape(call)
    if shape is None or 0 in shape:
        return
    # x.flatten().view(...) scrambles as surely as x.view(...), so look back through merges.
    earlier = {source: call.names[source]}
    while (maker := source.call) and maker.source and not maker.library:
        merged = wanted_shape(maker) and len(maker.source.layout.shape) > len(source.layout.shape)
        if not merged and maker.op != "contiguous":
            break
        source = maker.source
        earlier[source] = maker.names[source]
    new = [size for size in shape if size != 1]
    olds = {value: [size for size in value.layout.shape if size != 1] for value in earlier}
    for value, old in olds.items():
        if sorted(old) == sorted(new) and new not in olds.values():
            reason = (
                f"{shape} is {value.layout.shape} reordered, but {call.op} moves no dimension. "
                "It deals the values out again in their old order, which mixes the dimensions up."
            )
            yield Finding("scramble", call, reason, fixes.permute_to(value, earlier[value], shape))
            return


def _outside_source(call: Call, source: Value, result: Value) -> Iterator[Finding]:
    if not call.op.startswith("as_strided"):
        return
    own, read = source.layout.span, result.layout.span
    if read and not (read[0] in own and read[-1] in own):
        holds = f"lies in {own[0]} to {own[-1]}" if own else "is empty"
        reason = (
            f"This reads positions {read[0]} to {read[-1]}, but {call.names[source]} {holds}. "
            "as_strided is bounded by the storage, not by the tensor."
        )
        remedies = fixes.stay_inside(call, source, result.layout)
        yield Finding("outside-source", call, reason, remedies)
