"""Makes a call on operands of random strides, and checks its result and all memory around it."""

from dataclasses import dataclass, replace

import numpy as np

import pysparsemm as psm
from reference import BFLOAT16, is_exact
from strategies import scalar_choices, shifted

FILLER = 0xFF  # A stray read finds NaN.
MARGIN = 64  # Bytes on either side of `out`. Inputs have none, so that sanitizers see overruns.
THREADS = [1, 2, 3, 16]


@dataclass(frozen=True)
class Layout:
    """Where an array lies in a run of bytes."""

    shape: tuple
    dtype: np.dtype
    strides: tuple
    start: int = 0

    def reaches(self):
        return [stride * (n - 1) for stride, n in zip(self.strides, self.shape, strict=True) if n]

    @property
    def end(self):
        return self.start + sum(map(abs, self.reaches())) + self.dtype.itemsize

    def view(self, memory):
        first = self.start - sum(reach for reach in self.reaches() if reach < 0)
        return np.ndarray(self.shape, self.dtype, memory, first, self.strides)


def any_layout(case, x, whole_items=False):
    """Half are row-major. Others have axes in any order and direction, with gaps."""
    wild, dtype = case.chance(0.5), x.dtype
    if wild and dtype != BFLOAT16 and not whole_items and case.chance(0.1):
        dtype = dtype.newbyteorder()
    stride = dtype.itemsize + (wild and not whole_items and case.chance(0.1))
    strides = [0] * x.ndim
    for axis in case.rng.permutation(x.ndim) if wild else reversed(range(x.ndim)):
        if x.size and x.strides[axis] == 0 and not x.flags.writeable:
            continue
        step = case.pick([1, 1, 1, 1, 1, -1, 2, -2]) if wild else 1
        strides[axis] = stride * step
        stride *= abs(step) * max(x.shape[axis], 1)
        if wild and case.chance(0.2):
            stride += case.pick([dtype.itemsize, 64 - stride % 64])
    return Layout(x.shape, dtype, tuple(strides))


def stored(*pairs, margin=0):
    """Memory that holds each pair of a layout and values; the later ones win where they meet."""
    memory = np.full(max(layout.end for layout, _ in pairs) + margin, FILLER, np.uint8)
    for layout, x in pairs:
        layout.view(memory)[...] = x
    return memory


def laid_out(case, x):
    layout = any_layout(case, x)
    return layout.view(shifted(stored((layout, x)), any_offset(case)))


def any_offset(case):
    return case.pick([0, 0, 0, 16, 16, 32, 8, 4, 2, 1])


class Call:
    """A call's dense operands, by name, and its `out` if it has one."""

    def __init__(self, case, operands):
        self.case, self.operands = case, operands
        self.layouts = {name: any_layout(case, x) for name, x in operands.items()}
        # Operands that share memory have one key.
        self.memories = {(n,): stored((self.layouts[n], x)) for n, x in operands.items()}

    def add_out(self, shape, dtype, is_read, same_as=None):
        """Apart, or overlapping an operand, or the operand `same_as`. Gives what it holds."""
        case = self.case
        before = case.values(shape, dtype) if is_read else np.full(shape, 77).astype(dtype)
        name = case.pick(list(self.operands))
        other, x = self.layouts[name], self.operands[name]
        can_overlap = x.size and before.size and not (is_read and uneven(other, dtype))
        if same_as and all(self.layouts[same_as].strides):
            self.layouts["out"] = self.layouts[same_as]
            self.memories[same_as, "out"] = self.memories.pop((same_as,))
        elif can_overlap and case.chance(0.25):
            layout = any_layout(case, before, whole_items=is_read)
            items = case.pick([0, 1, case.rng.integers(other.end) // dtype.itemsize])
            shift = int(items) * dtype.itemsize
            if case.chance(0.5):
                layout = replace(layout, start=shift)
            else:
                other = replace(other, start=min(shift, layout.end - layout.end % dtype.itemsize))
            del self.memories[name,]
            self.layouts |= {name: other, "out": layout}
            self.memories[name, "out"] = stored((layout, before), (other, x))
        else:
            layout = self.layouts["out"] = replace(any_layout(case, before), start=MARGIN)
            self.memories["out",] = stored((layout, before), margin=MARGIN)
        memory = next(memory for names, memory in self.memories.items() if "out" in names)
        return self.layouts["out"].view(memory).astype(dtype)

    def run(self, function, options):
        """Gives the result, having checked that nothing else was written."""
        case, arguments, copies = self.case, {}, {}
        threads, offsets = case.pick(THREADS), [any_offset(case) for _ in self.memories]
        case.notes.append(f"{threads} threads, offsets {offsets}")
        for (names, memory), offset in zip(self.memories.items(), offsets, strict=True):
            memory = shifted(memory, offset)
            views = [self.layouts[name].view(memory) for name in names]
            views[0].flags.writeable = "out" in names
            copies[names], *views = case.place.put_together(memory, *views)
            arguments |= zip(names, views, strict=True)
        psm.set_num_threads(threads)
        result = function(**arguments, **options, device=case.place.device)
        assert result is arguments.get("out", result)
        result = np.array(case.place.get(result))
        for names, memory in self.memories.items():
            after = np.array(psm.asnumpy(copies[names]))
            if "out" in names:
                raw = replace(self.layouts["out"], dtype=np.dtype(f"V{result.itemsize}"))
                raw.view(after)[...] = raw.view(memory)
            assert np.array_equal(after, memory), f"the memory of {names} was changed"
        return result


def uneven(layout, dtype):
    """Whether the elements of an array of `dtype` could straddle those of `layout`."""
    return layout.dtype != dtype or any(stride % dtype.itemsize for stride in layout.strides)


def check(case, function, operands, expected, *, scales=False, in_place=None, **options):
    """Calls `function`; for floats again with other threads and addresses, to the same bits.

    `scales` says that it takes alpha and beta; `in_place` names an operand that may be `out`.
    """
    call, dtype = Call(case, operands), expected.dtype
    has_out, before = case.chance(0.6), 0
    if scales and case.chance(0.5):
        options["alpha"] = case.pick(scalar_choices(dtype))
        options["beta"] = case.pick(scalar_choices(dtype)) if has_out else 0
    if has_out:
        same_as = in_place if case.chance(0.5) else None
        before = call.add_out(expected.value.shape, dtype, options.get("beta"), same_as)
    if scales and "alpha" in options:
        expected = expected.scaled(
            options["alpha"], options["beta"], before if options["beta"] else 0
        )
    case.notes += [f"{name}: {layout}" for name, layout in call.layouts.items()]
    case.notes.append(f"options {options}, memories {list(call.memories)}")
    result = call.run(function, options)
    expected.check(result)
    if not is_exact(dtype):
        again = call.run(function, options)
        assert again.tobytes() == result.tobytes(), "a second call gave other bits"
