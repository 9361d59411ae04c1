"""The bugs that raise nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from ..layout import Layout
from ..reasons import counted
from ..sharing import have_common_byte
from ..tensors import Snapshot
from . import operations as ops
from .causes import wanted_shape
from .fixes import checked, listed, own_slots, permute_to
from .results import Fix, HazardKind
from .spelling import literal
from .trace import Call, Memory, Trace, Value

_SAMPLES = 64  # elements of a write whose slots are looked up in the tensor behind it


@dataclass(frozen=True)
class Finding:
    """A hazard. Its fixes are tried only if it is among those shown."""

    kind: HazardKind
    call: Call
    reason: str
    fixes: Iterator[Fix] = field(compare=False)
    cause: Call | None = None


def find_hazards(trace: Trace) -> Iterator[Finding]:
    last_writes = {c.target.memory: c for c in trace.calls if c.target and c.outcome != "error"}
    for call in trace.calls:
        if call.outcome == "error" or not call.source or not call.result:
            continue
        if call.target is None:
            yield from _scramble(call, call.source, call.result)
            yield from _outside_source(call, call.source, call.result)
        elif (call.written or call.target.snapshot).layout.numel:
            if last_writes[call.target.memory] is call:
                yield from _lost_write(call, call.target, trace)
            yield from _aliased_write(call, call.target)
            yield from _overlapping_copy(call)


def _lost_write(call: Call, target: Value, trace: Trace) -> Iterator[Finding]:
    memory, copy = target.memory, target.memory.maker
    if not copy or not copy.source or not _is_quiet_copy(copy) or memory.last_read > call.number:
        return
    original = copy.source
    while (earlier := original.memory.maker) and earlier.source and _is_quiet_copy(earlier):
        if _is_watched(original.memory, call, trace):
            break
        original = earlier.source
    if not _is_watched(original.memory, call, trace) or _is_handed_on(call, copy, original, trace):
        return
    if trace.error:  # the code stopped before it could use the copy
        return
    name = original.memory.name or original.text
    reason = (
        f"{copy.text} is a copy. The write went there and nothing reads it, so {name} is unchanged."
    )
    fixes = _write_back(call, target, copy, copy.source) if original is copy.source else iter(())
    yield Finding("lost-write", call, reason, fixes, copy)


def _is_quiet_copy(call: Call) -> bool:
    asked_for = call.kwargs.get("copy") is True
    return call.outcome == "copy" and call.op in ops.QUIET_COPIES and not asked_for


def _is_watched(memory: Memory, write: Call, trace: Trace) -> bool:
    """Could anyone notice, after the write, that this storage has not changed?"""
    returned = any(value.memory is memory for value in trace.results)
    return returned or memory.last_read > write.number or memory.owner() is not None


def _is_handed_on(write: Call, copy: Call, original: Value, trace: Trace) -> bool:
    """Was the changed copy the point of the code, and not a route to the original?"""
    assert write.target
    memory, returned = write.target.memory, [value.memory for value in trace.results]
    computes = write.op not in ops.OVERWRITES
    if computes and (copy.op in ops.CONVERSIONS or write.kwargs.get("inplace")):
        return memory in returned or memory.owner() is not None
    if memory.at_top_level:  # a cell's variables all outlive it, wanted or not
        return trace.ends_with_name and returned == [memory]
    if memory.owner() is not None:
        return True
    if memory not in returned or (original.memory in returned and not computes):
        return False
    return bool(memory.name) or (computes and write.function not in ("<lambda>", "<module>"))


def _write_back(write: Call, target: Value, copy: Call, source: Value) -> Iterator[Fix]:
    part = copy.result
    if part is None or source.layout.overlaps:
        return
    names, nbytes = {**write.names, **copy.names}, part.snapshot.nbytes
    others = [value for value in write.names if value is not target]
    whole = target.snapshot == part.snapshot and "out" not in write.kwargs
    note = f"writes to {source.memory.name or 'the original'} itself"
    direct: list[str] = []
    if whole and copy.op == "__getitem__":
        if write.op in ("fill_", "zero_", "copy_"):
            direct = [f"{copy.code} = {literal(write.args[1]) if write.args[1:] else 0}"]
    elif whole and (source.layout.shape == part.layout.shape or write.op in ops.SCALAR_WRITES):
        if not others or source.layout.shape == part.layout.shape:
            direct = [write.code.replace(target.token, source.token)]
    elif whole and write.op == "copy_" and others and others[0].layout.shape == part.layout.shape:
        direct = [f"{source}.copy_({others[0]}.view({source}.shape))"]
    for fix in chain.from_iterable(checked(code, names, 0, note) for code in direct):
        yield fix
        return
    back = (
        f"{copy.code} = {part}"
        if copy.op == "__getitem__"
        else f"{source}.copy_({part}.view_as({source}))"
    )
    if part.name:
        note = "after the write, to put the copy back"
        yield from checked(back, {**names, part: part.name}, nbytes, note)
        return
    code = write.code
    for value in target.lineage():
        if value is not part and value.call and not value.name:
            names |= value.call.names
            inner = value.call.code if value.call.target is None else str(value.call.target)
            code = code.replace(value.token, inner)
    for fix in checked(f"{code}; {back}", {**names, part: "part"}, 2 * nbytes):
        yield Fix(
            f"part = {copy.text}; {fix.code}", fix.nbytes, "changes the copy, then puts it back"
        )


def _aliased_write(call: Call, target: Value) -> Iterator[Finding]:
    written = (call.written or target.snapshot).layout
    behind = [v for v in target.lineage() if v.snapshot.itemsize == target.snapshot.itemsize]
    shared = [value for value in behind if value.layout.overlaps]
    if not shared:
        return
    whole = shared[-1]
    # The user's own variable, if there is one, is what they will see change.
    seen = next((value for value in reversed(shared) if value.name), whole)
    name = seen.text
    fixes = own_slots(seen, name, "write to this: each of its indices has a slot of its own")
    if written.overlaps and not (call.written and _is_uniform(call)):
        slots = f" {counted(written.slots_read, 'slot')}" if written.slots_read else " slots"
        reason = (
            f"{call.names[target]} has {written.numel:,} elements that share{slots}, so one "
            "slot can be written several times, in no promised order."
        )
        yield Finding("aliased-write", call, reason, fixes, whole.call)
        return
    for step in range(0, written.numel, -(-written.numel // _SAMPLES)):
        position = written.position(written.index_at(step))
        slot = range(position, position + 1)
        readers, writers = seen.layout.count_reads(slot), written.count_reads(slot)
        if readers and writers and readers > writers:
            reason = (
                f"{readers:,} elements of {name} share the slot at position {position}, "
                "so this write changes them all."
            )
            yield Finding("aliased-write", call, reason, fixes, whole.call)
            return


def _is_uniform(call: Call) -> bool:
    """Does every element get the same value, so that writing a slot twice does no harm?"""
    if call.op in ops.PASTES:
        new = call.args[-1]
        return not isinstance(new, Value | list | tuple) or (
            isinstance(new, Value) and new.layout.numel == 1
        )
    return call.op in ops.FILLS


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
    """Is each shared slot read only on behalf of itself, or else rewritten with its own value?"""
    read, written = source.layout, target.layout
    shift = source.storage.address - target.storage.address + read.offset * source.itemsize
    start, misaligned = divmod(shift, target.itemsize)
    if misaligned or source.itemsize != target.itemsize:
        return False
    steps = [s if n > 1 else 0 for n, s in zip(read.shape, read.strides, strict=True)]
    steps = ([0] * len(written.shape) + steps)[len(steps) :]
    dims = [dim for dim, size in enumerate(written.shape) if size > 1]
    spread = [dim for dim in dims if steps[dim] != written.strides[dim]]
    if not spread:
        return start == written.offset
    if call.op not in ops.PASTES or any(steps[dim] for dim in spread):
        return False
    # As in x[:] = x[2]: the source is one slice of the target, and is pasted onto itself.
    slices = Layout(
        [written.shape[d] for d in spread], [written.strides[d] for d in spread], written.offset
    )
    return bool(slices.count_reads(range(start, start + 1)))


def clone_sources(call: Call) -> Iterator[Fix]:
    code, sources = call.code, overlapping_sources(call)
    head, out, tail = code.partition("out=")
    for source in sources:
        head = head.replace(source.token, f"{source}.clone()")
    if sources:
        nbytes = sum(source.snapshot.nbytes for source in sources)
        yield from checked(
            head + out + tail, call.names, nbytes, "reads everything before it writes"
        )


def _overlapping_copy(call: Call) -> Iterator[Finding]:
    if sources := overlapping_sources(call):
        reason = (
            f"{call.names[sources[0]]} shares slots with the target, so a slot can be overwritten "
            "before it is read. The result depends on the device."
        )
        yield Finding("overlapping-copy", call, reason, clone_sources(call))


def _scramble(call: Call, source: Value, result: Value) -> Iterator[Finding]:
    shape = wanted_shape(call)
    if shape is None or call.library or not result.layout.numel:
        return
    new, name = [size for size in shape if size != 1], call.names[source]
    # x.flatten().view(...) scrambles as surely as x.view(...).
    chain_ = [(source, name)]
    while (maker := source.call) and maker.source and not maker.library:
        if wanted_shape(maker) is None and maker.op != "contiguous":
            break
        source = maker.source
        chain_.append((source, maker.names[source]))
    olds = [[size for size in value.layout.shape if size != 1] for value, _ in chain_]
    if new in olds:  # back to a shape that it had before
        return
    for (value, name), old in zip(chain_, olds, strict=True):
        if sorted(old) == sorted(new):
            reason = (
                f"{shape} is {value.layout.shape} reordered, but {call.op} moves no dimension. "
                "It deals the values out again in the old order, which mixes the dimensions up."
            )
            yield Finding("scramble", call, reason, permute_to(value, name, shape))
            return


def _outside_source(call: Call, source: Value, result: Value) -> Iterator[Finding]:
    own, read = source.layout.span, result.layout.span
    if not call.op.startswith("as_strided") or not read or (read[0] in own and read[-1] in own):
        return
    holds = f"lies in {own[0]} to {own[-1]}" if own else "is empty"
    reason = (
        f"This reads positions {read[0]} to {read[-1]}, but {call.names[source]} {holds}. "
        "as_strided is bounded by the storage, not by the tensor."
    )
    yield Finding("outside-source", call, reason, _stay_inside(call, source, result.layout))


def _stay_inside(call: Call, source: Value, wanted: Layout) -> Iterator[Fix]:
    own = source.layout

    def inside(layout: Layout) -> bool:
        return bool(layout.span) and layout.span[0] in own.span and layout.span[-1] in own.span

    if wanted.offset != own.offset and inside(Layout(wanted.shape, wanted.strides, own.offset)):
        code = f"{source}.as_strided({wanted.shape}, {wanted.strides})"
        note = "an offset counts from the start of the storage; this keeps the tensor's own"
        yield from checked(code, call.names, 0, note, inside)
        return
    if len(wanted.shape) == len(own.shape) + 1:
        for dim, stride in enumerate(own.strides):
            if stride and stride == wanted.strides[-1] and wanted.strides[dim] % stride == 0:
                window = listed([dim, wanted.shape[-1], wanted.strides[dim] // stride])
                note = "the same windows, ending where the tensor ends"
                for fix in checked(
                    f"{source}.unfold({window})",
                    call.names,
                    0,
                    note,
                    lambda layout: layout.strides == wanted.strides,
                ):
                    yield fix
                    return
    if wanted.shape and wanted.strides[0]:
        excess = -(-(wanted.span.stop - own.span.stop) // wanted.strides[0])
        shape = (wanted.shape[0] - excess, *wanted.shape[1:])
        code = f"{source}.as_strided({shape}, {wanted.strides}, {wanted.offset})"
        yield from checked(code, call.names, 0, "stops where the tensor ends", inside)
