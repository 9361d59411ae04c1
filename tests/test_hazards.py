"""The bugs that raise nothing, in many spellings, and correct code that resembles them."""

import einops
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from layouts import layouts, tensor_of
from torch import nn

from stridewidgets import explain


def fresh_names():
    x = torch.arange(12.0).view(3, 4)
    return {
        "torch": torch,
        "einops": einops,
        "nn": nn,
        "x": x,
        "t": torch.arange(12.0).view(3, 4).t(),
        "wide": torch.zeros(4).expand(3, 4),
        "rows": torch.tensor([0, 2]),
        "mask": x > 3,
        "new": torch.arange(12.0) + 100,
        "image": torch.arange(120).view(2, 3, 4, 5),
        "square": torch.eye(3),
        "weight": nn.Parameter(torch.zeros(3, 4)),
    }


def explained(code, names):
    try:
        return explain(eval(f"lambda: {code}", names))
    except SyntaxError:
        exec(f"def run(x=x): {code}", names)
        return explain(names["run"])


def only_hazard(code, kind):
    """The names after running the code, and its fix."""
    names = fresh_names()
    explanation = explained(code, names)
    assert explanation.error is None
    assert [hazard.kind for hazard in explanation.hazards] == [kind]
    assert kind in str(explanation)
    return names, explanation.fixes[0].code


@pytest.mark.parametrize(
    ("code", "meant"),
    [
        ("t.reshape(-1)[1] = -1", "t[0, 1] = -1"),
        ("t.reshape(-1).copy_(new)", "t[:] = new.view(4, 3)"),
        ("t.flatten().zero_()", "t[:] = 0"),
        ("t.ravel()[:3] += 1", "t[0] += 1"),
        ("torch.flatten(t).mul_(new)", "t *= new.view(4, 3)"),
        ("t.contiguous().fill_(2)", "t[:] = 2"),
        ("t.contiguous().view(-1).add_(new)", "t += new.view(4, 3)"),
        ("t.reshape(-1).chunk(2)[1].zero_()", "t[2:] = 0"),
        ("flat = t.reshape(-1); flat += 1", "t += 1"),
        ("torch.add(new, 1, out=t.reshape(-1))", "t[:] = new.view(4, 3) + 1"),
        ("nn.init.constant_(t.reshape(2, 6), 3)", "t[:] = 3"),
        ("einops.rearrange(x, 'a b -> (b a)')[1] = -1", "x[1, 0] = -1"),
        ("x[rows].add_(1)", "x[::2] += 1"),
        ("x[rows][:, 0] += 1", "x[::2, 0] += 1"),
        ("x[[1, 2]][0] = -1", "x[1] = -1"),
        ("x[mask].fill_(0)", "x[1:] = 0"),
        ("x[mask][0] = -1", "x[1, 0] = -1"),
        ("x.double().fill_(1)", "x[:] = 1"),
        ("weight.t().reshape(-1).copy_(new)", "weight.data[:] = new.view(4, 3).t()"),
    ],
)
def test_lost_write(code, meant):
    after, fix = only_hazard(code, "lost-write")
    before, wanted = fresh_names(), fresh_names()
    exec(meant, wanted)
    assert all(torch.equal(after[name], before[name]) for name in ("x", "t", "weight"))
    exec(fix, after)
    assert all(torch.equal(after[name], wanted[name]) for name in ("x", "t", "weight"))


def test_a_lost_write_to_a_named_copy_is_put_back():
    code = "flat = t.reshape(-1); flat[1] = -1"
    names, fix = only_hazard(code, "lost-write")
    exec(f"{code}; {fix}", names)
    assert names["t"][0, 1] == -1


def test_a_write_is_lost_even_if_the_caller_keeps_the_result():
    t, kept = torch.ones(3, 4).t(), []
    explanation = explain(lambda: kept.append(t.reshape(-1).add_(1)) or kept[0])
    assert [hazard.kind for hazard in explanation.hazards] == ["lost-write"]
    assert explanation.culprit.call == "t.reshape(-1)"


@pytest.mark.parametrize(
    "code",
    [
        "wide[0] = 1",
        "wide[1, 2] += 1",
        "wide[2].fill_(1)",
        "wide[mask] = 1",
        "wide.masked_fill_(mask, 1)",
        "torch.neg(new[:4], out=wide[0])",
        "new.unfold(0, 3, 2).mul_(2)",
        "new.unfold(0, 3, 1)[0].zero_()",
        "new.as_strided((3, 3), (1, 1))[1, 1] = 0",
        "torch.broadcast_to(new, (2, 12))[0, 0] = 3",
        "einops.repeat(new, 'a -> b a', b=2)[0].zero_()",
    ],
)
@pytest.mark.filterwarnings("ignore:Use of .* on expanded tensors")
def test_aliased_write(code):
    names, fix = only_hazard(code, "aliased-write")
    assert torch.ops.aten.is_non_overlapping_and_dense(eval(fix.split(" = ")[-1], names))


@given(layouts(max_rank=4), st.data())
def test_writing_one_element_is_a_hazard_exactly_when_others_change(layout, data):
    x = tensor_of(layout)
    if x.numel():
        index = layout.index_at(data.draw(st.integers(0, x.numel() - 1)))
        explanation = explain(lambda: x[index].fill_(-1))
        assert bool(explanation.hazards) == (x.eq(-1).sum() > 1)
    else:
        assert explain(lambda: x.fill_(-1)).hazards == ()


@pytest.mark.parametrize(
    ("code", "meant"),
    [
        ("x[:, 1:] = x[:, :-1]", "x[:, 1:] = old[:, :-1]"),
        ("x[:, :-1].copy_(x[:, 1:])", "x[:, :-1] = old[:, 1:]"),
        ("x[:, 1:] += x[:, :-1]", "x[:, 1:] += old[:, :-1]"),
        ("x -= x[:, 1:2]", "x -= old[:, 1:2]"),
        ("x[:, :3] = x[:, :3].t()", "x[:, :3] = old[:, :3].t()"),
        ("torch.add(x[:, :-1], 1, out=x[:, 1:])", "x[:, 1:] = old[:, :-1] + 1"),
        ("torch.mm(square, x, out=x)", "x = square @ old"),
    ],
)
def test_overlapping_copy(code, meant):
    _, fix = only_hazard(code, "overlapping-copy")
    fixed, wanted = fresh_names(), fresh_names() | {"old": fresh_names()["x"]}
    exec(fix, fixed)
    exec(meant, wanted)
    assert torch.equal(fixed["x"], wanted["x"])


@pytest.mark.parametrize(
    ("code", "meant"),
    [
        ("image.view(2, 4, 5, 3)", "image.movedim(1, -1)"),
        ("image[0].reshape(5, 3, 4)", "image[0].movedim(2, 0)"),
        ("image.flatten().view(2, 4, 5, 3)", "image.movedim(1, -1)"),
        ("torch.reshape(x, (1, 4, -1))", "x.T[None]"),
        ("x.view_as(t)", "x.T"),
    ],
)
def test_scramble(code, meant):
    names, fix = only_hazard(code, "scramble")
    assert torch.equal(eval(fix, names), eval(meant, names))


@pytest.mark.parametrize(
    ("code", "meant"),
    [
        ("new[2:6].as_strided((4, 2), (1, 1))", "torch.stack([new[2:5], new[3:6]], 1)"),
        ("torch.as_strided(new[2:5], (3,), (1,), 0)", "new[2:5]"),
        ("x[0].as_strided((6,), (1,))", "x[0]"),
    ],
)
def test_outside_source(code, meant):
    names, fix = only_hazard(code, "outside-source")
    assert torch.equal(eval(fix, names), eval(meant, names))


@pytest.mark.parametrize(
    "code",
    [
        "x.reshape(-1)[0] = 1",
        "x[rows] += 1",
        "x[mask] = 0",
        "t.clone().zero_()",
        "t.to(torch.float32, copy=True).zero_()",
        "t.contiguous().add_(1).sum()",
        "(t + 1).reshape(-1).relu_()",
        "x.double().div_(255)",
        "torch.nn.functional.relu(t.reshape(-1), inplace=True)",
        "flat = t.reshape(-1); flat[0] = 1; return flat",
        "flat = t.reshape(-1); flat[0] = 1; t.copy_(flat.view_as(t))",
        "y = None; return t.contiguous().mul_(2)",
        "wide.zero_()",
        "wide[:, 0].fill_(1)",
        "wide.clone()[0] = 1",
        "new.unfold(0, 3, 3).add_(1)",
        "x.diagonal().zero_()",
        "x.mul_(x)",
        "x[0] += x[1]",
        "x[:] = x[1]",
        "x[:, ::2] = x[:, 1::2]",
        "x[:, 1:] = x[:, :-1].clone()",
        "x -= x.mean(0)",
        "torch.exp(x, out=x)",
        "x.view(2, 6)",
        "x.view(3, 1, 4)",
        "x[:1].view(4, 1)",
        "x.t().reshape(4, 3)",
        "x.flatten().view(3, 4)",
        "x.view(3, 2, 2).view(6, 2)",
        "image.permute(0, 2, 3, 1).reshape(2, 20, 3)",
        "einops.rearrange(image, 'b c h w -> b h w c')",
        "new.as_strided((10, 3), (1, 1))",
    ],
)
def test_correct_code_has_no_hazard(code):
    explanation = explained(code, fresh_names())
    assert (explanation.error, explanation.hazards) == (None, ())


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 24)
        self.rest = nn.Sequential(nn.ReLU(inplace=True), nn.TransformerEncoderLayer(8, 2, 16))

    def forward(self, x):
        q, k, v = (part.view(2, 4, 2, 4).transpose(1, 2) for part in self.project(x).chunk(3, -1))
        scores = (q @ k.mT).masked_fill_(torch.ones(4, 4, dtype=torch.bool).triu_(1), -1e9)
        merged = (scores.softmax(-1) @ v).transpose(1, 2).contiguous().view(2, 4, 8)
        merged += x
        return self.rest(merged)


def test_a_training_step_has_no_hazard_and_is_not_changed():
    def train():
        torch.manual_seed(0)
        model = Attention()
        optimiser = torch.optim.AdamW(model.parameters())
        for _ in range(2):
            optimiser.zero_grad()
            model(torch.randn(2, 4, 8)).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
        weights.append(model.project.weight)

    weights = []
    train()
    explanation = explain(train)
    assert (explanation.error, explanation.hazards) == (None, ())
    assert torch.equal(*weights)
    assert len(str(explanation).splitlines()) < 30
