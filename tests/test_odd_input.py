"""Odd input through every public function: a right result, or a refusal that says what to do."""

import numpy as np
import pytest
import torch

import stridewidgets as sw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def freed():
    tensor = torch.ones(2, 3)
    tensor.untyped_storage().resize_(0)
    return tensor


ACCEPTED = {
    "empty": lambda: torch.empty(0, 3),
    "0-dimensional": lambda: torch.tensor(1.0),
    "rank 12": lambda: torch.zeros([2] * 12).transpose(0, 11),
    "bool": lambda: torch.eye(3).bool().t(),
    "conjugated": lambda: torch.ones(2, 3, dtype=torch.complex64).conj().t(),
    "bfloat16": lambda: torch.ones(2, 3).bfloat16().t(),
    "float8": lambda: torch.ones(2, 3).to(torch.float8_e5m2).t(),
    "not finite": lambda: torch.tensor([[torch.nan, torch.inf]] * 2).t(),
    "past 2**53": lambda: torch.full((2, 2), 2**62 + 1).t(),
    "parameter": lambda: torch.nn.Parameter(torch.ones(2, 3).t()),
    "inference": torch.inference_mode()(lambda: torch.ones(2, 3).t()),
    "meta": lambda: torch.empty(10**6, 10**6, device="meta").t(),
}
DOUBTFUL = {
    "quantized": lambda: torch.quantize_per_tensor(torch.ones(2, 3), 0.5, 0, torch.qint8).t(),
    "freed": freed,
    "sparse": lambda: torch.eye(2).to_sparse(),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
    "array": lambda: np.ones((2, 3))[::-1],
    "list": lambda: [[1, 2], [3, 4]],
}


def shown(result):
    """Draw every face, since that is where odd values go wrong."""
    for face in ("_repr_svg_", "_repr_html_", "_repr_mimebundle_"):
        getattr(result, face, str)()
    return str(result)


def predicted(x):
    question = sw.predict("x[None]", x=x)
    question.commit("view")
    return question


def watched(x):
    with sw.find_copies() as report:
        torch.is_tensor(x) and x.detach()
    return report


USES = {
    "Layout.of": sw.Layout.of,
    "walk": sw.walk,
    "walk a line": lambda x: sw.walk(lambda: x.detach() if torch.is_tensor(x) else x),
    "cache_lines": sw.cache_lines,
    "explore": sw.explore,
    "explain": sw.explain,
    "explain a line": lambda x: sw.explain(lambda: x[None]),
    "shares_memory": lambda x: sw.shares_memory(x, x),
    "predict": predicted,
    "find_copies": watched,
    "check": lambda x: sw.exercise("odd-columns").check(lambda _: x),
}


@pytest.mark.parametrize("kind", ACCEPTED)
def test_any_strided_tensor_gets_its_true_layout(kind):
    x = ACCEPTED[kind]()
    results = {name: use(x) for name, use in USES.items()}
    texts = {name: shown(result) for name, result in results.items()}
    for name in ("Layout.of", "walk", "explore", "explain", "explain a line"):
        assert f"shape {tuple(x.shape)}  strides {x.stride()}" in texts[name]
    assert results["shares_memory"] is (x.numel() > 0)
    assert not results["find_copies"].copies and not results["check"].passed


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", DOUBTFUL)
def test_anything_else_is_handled_or_refused_with_a_remedy(kind, use):
    try:
        text = shown(USES[use](DOUBTFUL[kind]()))
    except (TypeError, ValueError) as error:
        assert ": " in str(error), "our refusals give a cause, a colon and a remedy"
    else:
        has_no_strides = kind in ("sparse", "nested", "list")
        assert not (has_no_strides and "strides (" in text and use != "check")


@pytest.mark.parametrize("use", ["Layout.of", "walk", "explore", "explain", "shares_memory"])
def test_a_tensor_inside_vmap_is_refused(use):
    with pytest.raises(TypeError, match="vmap"):
        torch.vmap(USES[use])(torch.ones(2, 3))
