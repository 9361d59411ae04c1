"""Outcomes, reasons and fixes. The silent bugs are in test_hazards.py."""

import gc
import io
import random
import subprocess
import sys
import weakref
from math import prod
from types import SimpleNamespace
from xml.etree import ElementTree

import einops
import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from IPython.core.interactiveshell import InteractiveShell
from layouts import layouts, tensor_of

from stridewidgets import Layout, explain


def words(explanation):
    return " ".join(str(explanation).split())


def explained(code, **names):
    names |= {"torch": torch, "einops": einops, "np": np}
    return explain(eval(f"lambda: {code}", names))


def random_link(rng, tensor, last):
    """One more operation that suits this tensor, as code."""
    rank, shape = tensor.ndim, tensor.shape
    dim = rng.randrange(rank)
    sizes, left = [], tensor.numel()
    while left > 1 and len(sizes) < 3:
        sizes.append(rng.choice([n for n in range(1, left + 1) if left % n == 0]))
        left //= sizes[-1]
    target = (*sizes, left)
    if last:  # where the fixes come from
        return rng.choice([".view(-1)", f".view({target})", f".reshape({target})"])
    return rng.choice(
        [
            f".permute({rng.sample(range(rank), rank)})",
            f".transpose({dim}, {rng.randrange(rank)})",
            f"[{':, ' * dim}{rng.randrange(shape[dim])}::{rng.randint(1, 2)}]",
            f".unsqueeze({dim}).expand({(*shape[:dim], 2, *shape[dim:])})",
            f".unfold({dim}, {rng.randint(1, shape[dim])}, 1)",
            f".view({target})",
            f".reshape({target})",
            ".view(-1)",
            f".flatten({dim})",
            ".ravel()",
            ".contiguous()",
            ".clone()",
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_random_chains_agree_with_torch_and_every_fix_runs(seed):
    rng, fixes_run = random.Random(seed), 0
    for _ in range(50):
        shape = [rng.choice([1, 2, 2, 3, 4, 4]) for _ in range(rng.randint(2, 4))]
        x = torch.arange(prod(shape)).view(shape)
        code, tensor, expected = "x", x, []
        for left in reversed(range(rng.randint(2, 5))):
            link = random_link(rng, tensor, last=not left)
            code += link
            try:
                made = eval(f"tensor{link}")
            except RuntimeError:
                expected.append(("error", None))
                break
            same = made.untyped_storage() is tensor.untyped_storage()
            if link.startswith(".unsqueeze"):
                expected.append(("view", Layout.of(eval(f"tensor{link.split('.expand')[0]}"))))
            expected.append(("view" if same else "copy", Layout.of(made)))
            tensor = made
        explanation = explained(code, x=x)
        assert [(step.outcome, step.layout) for step in explanation.steps] == expected, code
        outcomes = {outcome for outcome, _ in expected}
        assert explanation.outcome == min(outcomes, key=["error", "copy", "view"].index), code
        assert {hazard.kind for hazard in explanation.hazards} <= {"scramble"}, code
        assert explanation.fixes or explanation.outcome != "error", code
        ElementTree.fromstring(explanation._repr_svg_())
        # With reshape for view, each step has the values that the user was after.
        meant = [eval(s.call.replace(".view", ".reshape"), {"x": x}) for s in explanation.steps]
        for fix in explanation.fixes:
            fixed, fixes_run = eval(fix.code, {"x": x}), fixes_run + 1
            if any(word in fix.note for word in ("order of the values", "meant", "meaning")):
                fixed = fixed.flatten().sort().values
                assert any(torch.equal(fixed, m.flatten().sort().values) for m in meant), code
            else:
                assert any(torch.equal(fixed, m) for m in meant), (code, fix)
            assert explained(fix.code, x=x).steps[-1].nbytes == fix.nbytes, (code, fix)
    assert fixes_run, "these chains tested no fix"


def test_a_failed_view_in_full():
    heads = torch.zeros(2, 3, 7, 8)
    explanation = explain(lambda: heads.transpose(1, 2).view(2, 7, 24))
    assert isinstance(explanation.error, RuntimeError)
    assert str(explanation) == repr(explanation)
    assert str(explanation).splitlines() == [
        "error: RuntimeError from heads.transpose(1, 2).view(2, 7, 24)",
        "        heads                  shape (2, 3, 7, 8)  strides (168, 56, 8, 1)",
        "view    heads.transpose(1, 2)  shape (2, 7, 3, 8)  strides (168, 8, 56, 1)",
        "          reorders sizes and strides; no value moves",
        "error   .view(2, 7, 24)",
        "          dims 2 and 3 cannot merge: dim 2 needs stride 8 (dim 3's size 8 × stride 1)",
        "          but has 56",
        "note    heads.transpose(1, 2) put these dimensions in different runs. To keep the",
        "        values in this order, the copy cannot be avoided.",
        "fix     heads.transpose(1, 2).reshape(2, 7, 24)",
        "          copies 1.3 KiB",
    ]


@pytest.mark.parametrize(
    ("code", "culprit"),
    [
        ("x.mT[1:].unsqueeze(0).view(-1)", "x.mT"),
        ("(x.mT + 1).clone().reshape(-1)", "x.mT"),
        ("x[..., :3][1:].flatten(1)", "x[..., :3]"),
        # The transpose breaks only the boundary that the view leaves alone.
        ("x.transpose(0, 1)[:, :, ::2].view(4, -1)", "x.transpose(0, 1)"),
        ("x.mT.contiguous()[:, ::2].view(-1)", "x.mT.contiguous()[:, ::2]"),
        ("x[:, None].expand(-1, 2, -1, -1).flatten(0, 1)", "x[:, None].expand(-1, 2, -1, -1)"),
    ],
)
def test_the_culprit_is_the_step_that_made_the_break(code, culprit):
    assert explained(code, x=torch.zeros(3, 4, 6)).culprit.call == culprit


# code, outcome, words that must be said, the first fix
THREADS = [
    ("(t > 2)[:2].view(-1)", "error", "t already had this break", "(t > 2)[:2].reshape(-1)"),
    ("t.view_as(flat)", "error", "needs stride 12", "t.reshape_as(flat)"),
    ("t.view(count)", "error", "dims 0 and 1", "t.reshape(12)"),
    ("x.chunk(2, 1)[1].view(-1)", "error", "but has 4", "x.chunk(2, 1)[1].reshape(-1)"),
    ("x.t().reshape(-1)", "copy", "cannot be avoided", "x.view(-1)"),
    ("x.expand(6, 4)", "error", "only a dimension of size 1", "x.repeat(2, 1)"),
    ("flat.expand(12, 2)", "error", "size 12", "flat[..., None].expand(12, 2)"),
    ("t.view(torch.int16)", "error", "stride 1 on dim 1", "t.contiguous().view(torch.int16)"),
    (
        "column.contiguous().view(torch.uint8)",
        "error",
        "from column.contiguous().view(torch.uint8)",
        "column.clone(memory_format=torch.contiguous_format).view(torch.uint8)",
    ),
    ("x[:, :3].view(torch.double)", "error", "multiple of 2, not 3", None),
    ("flat.expand(2, 12).add_(1)", "error", "fit in 12 slots", "flat.expand(2, 12).clone()"),
    ("flat[1:].copy_(flat[:-1])", "error", "overlap", "flat[1:].copy_(flat[:-1].clone())"),
    ("torch.from_numpy(back)", "error", "stride -1", "torch.from_numpy(back.copy())"),
    ("torch.as_tensor(back)", "error", "stride -1", "torch.from_numpy(back.copy())"),
    ("torch.from_numpy(array[::-1])", "error", ".copy()", None),
    ("save({'weight': t})", "error", "t is not contiguous", "t.contiguous()"),
    ("x[:, :2]", "view", "GPU RNNs, collectives", None),
    ("images[:, 0]", "view", "holds on to all", "images[:, 0].clone()"),
    ("torch.save(images[1], file)", "copy", "whole storage", "images[1].clone()"),
    ("t.to(memory_format=torch.contiguous_format)", "view", "same tensor", "t.contiguous()"),
    ("t.clone()", "copy", "keeps the strides", "t.clone(memory_format=torch.contiguous_format)"),
    (
        "torch.zeros_like(t)",
        "new",
        "order of t",
        "torch.zeros_like(t, memory_format=torch.contiguous_format)",
    ),
    ("torch.conv2d(last, kernel)", "new", "time both", "last.contiguous()"),
    (
        "images @ batch",
        "new",
        "copies batch 6 times over",
        "torch.einsum('abij,bjk->abik', images, batch)",
    ),
    ("images.transpose(0, 1) @ batch[0]", "new", "batch dims 0 and 1 cannot merge", None),
    ("batch.view(3, 5, 2, 2)", "view", "only splits", None),
    (
        "batch.view(3, 2, 5, 2)",
        "view",
        "moves no dimension",
        "batch.unflatten(2, (2, 2)).transpose(1, 2)",
    ),
    (
        "images.view(6, 20, 3)",
        "view",
        "moves no dimension",
        "images.permute(0, 2, 3, 1).flatten(1, 2)",
    ),
    (
        "x[:, ::2].as_strided((3, 2), (2, 1))",
        "view",
        "ignores strides",
        "x[:, ::2].contiguous().as_strided((3, 2), (2, 1))",
    ),
    ("x[:, None].expand(3, 5, 4).reshape(15, 4)", "copy", "each value 5 times", None),
    ("torch.empty_strided((4, 1), (1, 9))", "new", "only where the size is 1", None),
    ("einops.rearrange(x, 'a b -> (b a)')", "copy", "in einops.rearrange", None),
    ("x[::-1]", "error", "torch.flip", None),
    ("torch.view_as_complex(t[:, :2])", "error", "stride 1", "t[:, :2].contiguous()"),
    ("x[[0, 2]]", "copy", "strides cannot follow a list", None),
    ("x.view(torch.int32)", "view", "same bytes", None),
    ("torch.from_numpy(array).t()", "view", "torch.from_numpy(array).t()", None),
    ("torch.from_numpy(back.copy())", "copy", "NumPy", None),
    ("array[::-1]", "view", "strides (-4, 1)", None),
    ("array.T.reshape(-1)", "copy", "NumPy", None),
    ("holder.cache", "view", "holder.cache", None),
    ("x.to_sparse()", "new", "no strided tensor", None),
    ("torch.vmap(lambda row: row.view(2, 2))(x)", "view", "(3, 2, 2)", None),
]


@pytest.mark.parametrize(("code", "outcome", "said", "fix"), THREADS, ids=[t[0] for t in THREADS])
def test_says_what_would_end_the_thread(code, outcome, said, fix):
    x, images, array = torch.zeros(3, 4), torch.zeros(6, 3, 4, 5), np.zeros((3, 4))
    names = {
        "x": x,
        "t": x.t(),
        "column": x.t()[:, :1],
        "flat": torch.zeros(12),
        "count": torch.tensor(12),
        "images": images,
        "last": images.to(memory_format=torch.channels_last),
        "kernel": torch.zeros(2, 3, 2, 2),
        "batch": torch.zeros(3, 5, 4),
        "array": array,
        "back": array[:, ::-1],
        "holder": SimpleNamespace(cache=x[1:]),
        "save": safetensors.torch.save,
        "file": io.BytesIO(),
    }
    explanation = explained(code, **names)
    assert (explanation.outcome, explanation.hazards) == (outcome, ())
    assert said in words(explanation)
    assert next((offered.code for offered in explanation.fixes), None) == fix
    for offered in explanation.fixes:
        assert isinstance(eval(offered.code, {"torch": torch, **names}), torch.Tensor)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("torch.ones(5, 3, 2, 4)", "torch.ones(3, 4, 6)"),
        ("torch.ones(5, 3, 2, 4)", "torch.ones(5, 3, 4, 6)"),
        ("torch.ones(5, 1, 2, 4)", "torch.ones(1, 3, 4, 6)"),
        ("torch.ones(5, 2, 3, 4).transpose(1, 2)", "torch.ones(5, 3, 4, 6)"),
        ("torch.ones(1, 2, 3, 4).transpose(1, 2)", "torch.ones(4, 6)"),
    ],
)
def test_bytes_copied_by_matmul_match_the_profiler(left, right):
    a, b = eval(left), eval(right)
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        a @ b
    clones = [event for event in profile.function_events if event.name == "aten::clone"]
    assert explain(lambda: a @ b).nbytes == sum(4 * prod(c.input_shapes[0]) for c in clones)


def test_follows_a_hand_written_backward_and_leaves_no_mode_behind():
    class Flat(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x + 1

        @staticmethod
        def backward(ctx, incoming):
            return incoming.view(-1).view(2, 3)

    x = torch.zeros(2, 3, requires_grad=True)
    explanation = explain(lambda: Flat.apply(x).t().backward(torch.ones(3, 2)))
    assert explanation.fixes[0].code == "incoming.reshape(-1)"
    assert "Flat.backward" in explanation.steps[-1].where
    assert explain(lambda: Flat.apply(x).backward(torch.ones(2, 3))).error is None
    assert not torch.overrides.has_torch_function((x,))


def test_a_long_run_is_cut_to_the_steps_that_matter():
    layers = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(30)))
    x = torch.zeros(3, 4)
    explanation = explain(lambda: layers(x).t().view(-1))
    assert len(explanation.steps) == 32
    assert explanation.steps[0].call == "F.linear(x, layers[0].weight, layers[0].bias)"
    assert "… 30 steps" in str(explanation)
    assert len(str(explanation).splitlines()) < 20


def test_a_skipped_transpose_is_found_in_a_long_run():
    layers = torch.nn.Sequential(*(torch.nn.Linear(6, 6) for _ in range(10)))
    tokens = torch.zeros(1, 5, 6)
    explanation = explain(lambda: layers(layers(tokens).view(1, 2, 5, 3).view(1, 5, 6)))
    assert explanation.fixes[0].code.endswith(".unflatten(2, (2, 3)).transpose(1, 2)")


def test_compiled_code_is_followed_as_written():
    x = torch.zeros(3, 4)
    compiled = torch.compile(lambda a: a.t().reshape(-1), backend="eager")
    assert [step.call for step in explain(lambda: compiled(x)).steps] == [
        "a.t()",
        "a.t().reshape(-1)",
    ]


def test_other_errors_are_shown_as_they_are():
    x = torch.zeros(3, 4).t()
    for function in (lambda: x.view(5), lambda: x @ x, lambda: x[9], lambda: x.t()[0] + {}["k"]):
        explanation = explain(function)
        assert explanation.outcome == "error"
        assert str(explanation.error) in str(explanation)
        assert (explanation.fixes, explanation.notes, explanation.culprit) == ((), (), None)


def test_an_error_that_the_code_catches_is_only_a_step():
    x = torch.zeros(3, 4).t()

    def flatten():
        try:
            return x.view(-1)
        except RuntimeError:
            return x.reshape(-1)

    explanation = explain(flatten)
    assert [step.outcome for step in explanation.steps] == ["error", "copy"]
    assert (explanation.outcome, explanation.error) == ("copy", None)


def test_a_loaded_tensor_is_new_even_if_the_caller_keeps_it():
    file, kept = io.BytesIO(), []
    torch.save(torch.zeros(3), file)
    file.seek(0)
    assert explain(lambda: kept.append(torch.load(file)) or kept[0]).outcome == "new"


def test_runs_the_code_once_and_draws_no_random_numbers():
    x = torch.zeros(3, 4)
    state = torch.get_rng_state()
    explain(lambda: x.add_(1).t().view(-1))
    assert x.eq(1).all()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("code", ["x", "x.t().view(-1)", "x.missing", "x[x > 0].zero_()", "1 / 0"])
def test_keeps_no_tensor_alive(code):
    names = {"x": torch.zeros(3, 4)}
    storage = weakref.ref(names["x"].untyped_storage())
    gc.disable()  # a cycle would free it only later
    try:
        explanations = [explain(names["x"]), explain(eval(f"lambda x=x: {code}", names))]
        names.clear()
        assert storage() is None
    finally:
        gc.enable()
    assert all(explanation._repr_svg_() for explanation in explanations)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_copy_too_large_to_make_is_priced_and_not_made(device):
    huge = torch.zeros(1 << 20, device=device).expand(1 << 20, -1)
    explanation = explain(lambda: huge.view(-1))
    assert explanation.fixes[0].nbytes == 4 << 40
    assert "4 TiB" in words(explain(huge))


@given(layouts())
def test_a_tensor_is_described_as_torch_sees_it(layout):
    x = tensor_of(layout)
    explanation = explain(x)
    assert explanation.layout == layout
    assert str(explanation).startswith("x is contiguous") == x.is_contiguous()
    for fix in explanation.fixes:
        assert torch.equal(eval(fix.code), x)
    ElementTree.fromstring(explanation._repr_svg_())


@pytest.mark.parametrize(
    ("tensor", "said"),
    [
        (torch.zeros(2, 3, 4, 5).to(memory_format=torch.channels_last), "channels-last"),
        (torch.zeros(2, 3, 4).mT, "tensor.permute(0, 2, 1) is contiguous"),
        (torch.zeros(2, 3, 4)[..., :3], "merge only dims 0 to 1"),
        (torch.zeros(100, 4)[0], "16 bytes of the 1.6 KiB"),
        (torch.zeros(4).expand(3, 4), "Stride 0 on dim 0"),
        (torch.zeros(5).unfold(0, 3, 1), "overlapping"),
        (np.zeros((3, 4))[::-1], "from_numpy refuses it"),
        (torch.zeros(2, 3, dtype=torch.float8_e4m3fn).t(), "6 bytes"),
        (torch.zeros(2, 3, dtype=torch.complex64).mH, "48 bytes"),
        (torch.zeros([2] * 12).transpose(0, 11), "reordered"),
    ],
)
def test_kinds_of_tensor(tensor, said):
    explanation = explain(tensor)
    assert said in words(explanation)
    ElementTree.fromstring(explanation._repr_svg_())


def test_the_picture_says_all_that_the_text_says_and_markup_stays_text():
    named = {"<img onerror=$x_1$>": torch.zeros(3, 4).t()}
    explanation = explain(lambda: next(iter(named.values())).view(-1))
    drawn = "".join("".join(ElementTree.fromstring(explanation._repr_svg_()).itertext()).split())
    for said in (explanation.reason, *explanation.notes, explanation.fixes[0].code):
        assert "".join(said.split()) in drawn
    assert "<imgonerror=$x_1$>" in drawn


@pytest.mark.parametrize(
    ("subject", "said"),
    [
        ([1, 2], "got list"),
        ("x.t()", "lambda"),
        (lambda x: x, "no arguments"),
        (torch.zeros(2).to_sparse(), "to_dense"),
    ],
)
def test_bad_input_is_refused(subject, said):
    with pytest.raises(TypeError, match=said):
        explain(subject)


def test_needs_no_jupyter_package():
    code = (
        "import sys, torch, stridewidgets as sw; sw.explain(torch.eye(2).t())._repr_svg_();"
        "print({'IPython', 'ipywidgets', 'anywidget', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture
def cell(tmp_path):
    shell = InteractiveShell(ipython_dir=str(tmp_path))
    shell.run_cell("%load_ext stridewidgets\nimport torch\nx = torch.zeros(3, 4).t()")
    yield lambda code: shell.run_cell(code).result
    shell.restore_sys_module_state()


def test_the_magic_assigns_in_the_users_namespace(cell):
    explanation = cell("%%explain\ny = x[1:]\nz = y.reshape(-1)")
    assert explanation.outcome == "copy"
    assert "z = y.reshape(-1)" in str(explanation)
    assert cell("z.shape") == (9,)
    assert cell("%%explain\nw = x.t()\nx.view(-1)").outcome == "error"
    assert cell("w.is_contiguous()") is True
    assert cell("%explain x.t()").outcome == "view"


@pytest.mark.parametrize(
    ("code", "lost"),
    [
        ("flat = x.reshape(-1)\nflat[0] = 1", True),
        ("flat = x.reshape(-1)\nflat.add_(1)", True),
        ("flat = x.reshape(-1)\nflat[0] = 1\nx", True),
        ("flat = x.reshape(-1)\nflat.add_(1)\nflat", False),
        ("x = x.reshape(-1)\nx[0] = 1", False),
        ("flat = x.reshape(-1)\nflat[0] = 1\nprint(flat, x)", True),
        ("flat = x.reshape(-1)\nflat[0] = 1\nprint(flat)", False),
        ("y = x.double()\ny /= 255", False),
    ],
)
def test_a_lost_write_in_a_cell(cell, code, lost):
    assert [hazard.kind for hazard in cell(f"%%explain\n{code}").hazards] == ["lost-write"] * lost


def test_a_demand_for_contiguity_is_traced_to_the_step_that_broke_it():
    def consumer(tensor):
        if not tensor.is_contiguous():
            raise RuntimeError("hx is not contiguous")

    state = torch.zeros(8)
    explanation = explain(lambda: consumer(state.view(1, 8).expand(4, 8)[None]))
    assert explanation.culprit.call.endswith(".expand(4, 8)")
