"""A walk's picture says what torch says, at any size."""

import gc
import re
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from hypothesis import given
from layouts import layouts, tensor_of

import stridewidgets as sw
from stridewidgets.pictures import panel, scene
from stridewidgets.pictures.drawing import draw
from stridewidgets.pictures.subject import Subject


def steps(widget, number=-1):
    """Each step's index, with the position and value of the slot that it lights."""
    walk = widget.script["walks"][number]
    strip = widget.script["strips"][walk["strip"]]
    for index, part in zip(walk["indices"], walk["parts"], strict=True):
        yield tuple(map(int, re.findall(r"\d+", index))), int(strip[part][0]), *strip[part][1:]


def cells(widget, number=0):
    """The colour and words of each cell in one tensor's grid."""
    picture = ElementTree.fromstring(widget._static_svg())
    found = picture.iterfind(f".//*[@data-panel='{number}']//*[@data-slot]")
    return [(cell[0].get("fill"), "".join(cell.itertext())) for cell in found]


def check_against_torch(tensor):
    """`tensor` holds its own positions."""
    widget = sw.walk(tensor)
    walk, (strip,) = widget.script["walks"][0], widget.script["strips"]
    visited = list(steps(widget))
    assert bool(visited) == bool(tensor.numel())
    assert visited == sorted(visited)
    for (index, position, value), (_, label) in zip(visited, cells(widget), strict=True):
        assert position == int(value) == tensor[index].item()
        assert label in ("", value)
    for hop, before, after in zip(walk["hops"], visited, visited[1:], strict=False):
        skipped = (
            np.ravel_multi_index(after[0], tensor.shape)
            - np.ravel_multi_index(before[0], tensor.shape)
            - 1
        )
        assert int(hop[0].replace("−", "-")) == after[1] - before[1]
        assert int(re.sub(r"\D", "", hop[-1]) or 0) == skipped
    counts = torch.bincount(tensor.flatten(), minlength=tensor.untyped_storage().nbytes() // 8)
    for (words, *_), reads in zip(strip, walk["reads"], strict=True):
        ends = [int(end) for end in words.split(" to ")]
        assert int(reads) == counts[ends[0] : ends[-1] + 1].sum()
    assert int(ElementTree.fromstring(widget._static_svg()).get("width")) <= 700


@given(layouts())
def test_small_walks_agree_with_torch(layout):
    check_against_torch(tensor_of(layout))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[:, :, 16:48],
        lambda x: x.permute(2, 0, 3, 1)[1::3],
        lambda x: x[3, :, 5, None].expand(8, 700, 32),
        lambda x: x.view(-1)[:5000].unfold(0, 40, 3),
        lambda x: x.view([2] * 18),
        lambda x: x.view(-1)[7::1001],
    ],
)
def test_elided_walks_agree_with_torch(view):
    check_against_torch(view(torch.arange(16 * 8 * 64 * 32).view(16, 8, 64, 32)))


def test_a_512_element_matrix_is_walked_whole():
    assert len(list(steps(sw.walk(torch.zeros(32, 16).t())))) == 512


def test_a_trillion_elements_make_a_small_picture_from_few_reads(monkeypatch):
    read, original = [], scene.stored_values
    for module in (panel, scene):
        monkeypatch.setattr(
            module, "stored_values", lambda t, at: read.extend(at) or original(t, at)
        )
    expanded = sw.walk(torch.zeros(10**6).expand(10**6, 10**6))
    meta = sw.walk(torch.empty(10**4, 10**4, 10**4, device="meta").permute(2, 0, 1))
    assert 0 < len(read) < 200
    assert "×1000000" in expanded._static_svg()
    assert list(steps(meta))[-1] == ((9999, 9999, 9999), 10**12 - 1)
    assert len(expanded.to_html()) < 100_000 and len(meta.to_html()) < 100_000


def test_tensors_share_a_strip_only_when_they_share_a_storage():
    x = torch.arange(6).view(2, 3)
    widget = sw.walk(x, x.t(), x.t().contiguous(), x.view(torch.int32))
    assert [walk["strip"] for walk in widget.script["walks"]] == [0, 0, 1, 2]
    meta = sw.walk(torch.empty(3, device="meta"), torch.empty(3, device="meta"))
    assert len(meta.script["strips"]) == 2


def test_colours_follow_position_and_a_copy_keeps_them():
    x = torch.arange(6).view(2, 3)
    widget = sw.walk(x, x.t(), x.t().contiguous())
    assert len({colour for colour, _ in cells(widget)}) == 6
    assert sorted(cells(widget, 0)) == sorted(cells(widget, 1))
    assert cells(widget, 1) == cells(widget, 2)


def test_repeated_values_suggest_no_source():
    assert "colours follow" not in sw.walk(torch.zeros(4), torch.zeros(4))._static_svg()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "labels"),
    [
        (lambda: torch.tensor(2.5), ["2.50"]),
        (lambda: torch.empty(0, 3), []),
        (lambda: torch.tensor([True, False]), ["T", "F"]),
        (lambda: torch.tensor([1 + 2j]).conj(), ["1-2j"]),
        (lambda: torch.tensor([1 + 2j]).conj().imag, ["-2"]),
        (lambda: torch.tensor([1.5, 3]).bfloat16(), ["1.50", "3"]),
        (lambda: torch.tensor([1.5, 3]).to(torch.float8_e4m3fn), ["1.50", "3"]),
        (lambda: torch.tensor([7], dtype=torch.uint8).view(torch.bits8), ["07"]),
        (lambda: torch.tensor([torch.nan, -torch.inf]), ["nan", "-inf"]),
        (lambda: torch.tensor([2**53 + 1]), ["≈9e15"]),
        (lambda: torch.nn.Parameter(torch.ones(2)), ["1", "1"]),
        (torch.inference_mode()(lambda: torch.ones(2)), ["1", "1"]),
        (lambda: torch.quantize_per_tensor(torch.ones(1), 0.5, 3, torch.qint8), ["5"]),
        (lambda: np.arange(6).reshape(2, 3)[::-1, ::-2], ["5", "3", "2", "0"]),
        (lambda: np.array(4.0), ["4"]),
        (lambda: np.array(["<b>", "c"]), ["<b>", "c"]),
        (lambda: np.broadcast_to(np.arange(2), (2, 2)), ["0", "1", "0", "1"]),
        (lambda: torch.arange(5)[2:].numpy(), ["2", "3", "4"]),
    ],
)
def test_odd_values_are_shown_truly(make, labels):
    assert [label for _, label in cells(sw.walk(make()))] == labels


def test_the_caption_keeps_every_digit_of_an_integer():
    assert list(steps(sw.walk(torch.tensor([2**53 + 1])))) == [((0,), 0, str(2**53 + 1))]


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("show", [sw.walk, sw.explore])
@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: [1, 2], "torch.tensor"),
        (lambda: torch.eye(2).to_sparse(), "to_dense"),
        (lambda: torch.eye(2).to_sparse_csr(), "to_dense"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged), "unbind"),
        (torch.nn.UninitializedParameter, "run the module"),
        (freed, "resized or freed"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(show, make, remedy):
    with pytest.raises((TypeError, ValueError), match=remedy):
        show(make())


def test_a_vmapped_tensor_is_refused():
    with pytest.raises(TypeError, match="vmap"):
        torch.vmap(sw.walk)(torch.ones(2, 3))


@pytest.mark.parametrize("show", [sw.walk, sw.explore])
def test_looking_neither_changes_nor_keeps_a_tensor(show):
    x = torch.ones(3, 4)
    widget, alive = show(x), weakref.ref(x.untyped_storage())
    assert x._version == 0 and x.untyped_storage().resizable()
    del x
    gc.collect()
    assert alive() is None and "shape (3, 4)" in str(widget)


def test_names_come_from_the_call():
    x = torch.ones(2, 3)
    titles = re.findall(r"^(\S.*)  \(", str(sw.walk(x, x + 1, y=x.t(), x=x)), re.M)
    assert titles == ["x", "(x + 1)", "y = x.t()", "x"]
    assert str(sw.walk(*[x])).startswith("tensor  (")


def test_a_name_stays_text():
    name = '</script><img src=x onerror="alert(1)">\x00' * 3
    widget = sw.walk(**{name: torch.ones(2)})
    assert "<img" in "".join(ElementTree.fromstring(widget._static_svg()).itertext())
    assert "<img" not in widget.to_html() and widget.to_html().count("</script>") == 1


def test_step_stays_inside_the_walk():
    widget = sw.walk(torch.ones(5))
    widget.step = 99
    assert widget.step == 4


def test_the_text_form_is_a_diagram():
    x = torch.tensor([[10, 20, 30], [40, 50, 60]])
    assert draw([Subject.of("y", x[:, 1:])]).text.splitlines() == [
        "y  (not contiguous: gaps)",
        "shape (2, 2)  strides (3, 1)  offset 1",
        "  [0, :] 20 30  at 1 2",
        "  [1, :] 50 60  at 4 5",
        "",
        "storage: 6 slots of int64, 48 bytes · y reads 4 of them",
        "  position  0  1  2  3  4  5",
        "  value    10 20 30 40 50 60",
        "  reads     .  1  1  .  1  1",
        "  y visits 1 → 2 → 4 → 5",
    ]
