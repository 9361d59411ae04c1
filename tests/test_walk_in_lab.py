"""The walk and the playground, driven as a learner drives them."""

import pytest
import torch
from playwright.sync_api import expect

import stridewidgets as sw

SETUP = "import torch, ipywidgets, stridewidgets as sw\nx = torch.arange(15).view(3, 5)"
X = torch.arange(15).view(3, 5)  # each value is its own position


def expect_lit(output, position, mark="here"):
    """The strip's last line of text is the position under the slot."""
    expect(output.locator(f".slots:visible .{mark} text").last).to_have_text(str(position))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_walk_steps_plays_and_answers_hovering(lab, theme):
    lab.open(
        SETUP,
        "w = sw.walk(x, y=x[:, 1:4].t())\nw",
        "slider = ipywidgets.IntSlider()\n"
        "link = ipywidgets.link((w, 'step'), (slider, 'value'))\nslider",
        theme=theme,
    )
    output, keyboard = lab.output(1), lab.page.keyboard
    positions = X[:, 1:4].t().flatten().tolist()
    for position in positions[:4]:
        expect_lit(output, position)
        output.get_by_role("button", name="Next step").click()
    expect(output.locator(".sw-sum")).to_have_text("y[1, 1] → 1 + 1×1 + 1×5 = position 7")
    expect(output.locator(".sw-spoken")).to_contain_text("position 7")
    keyboard.press("ArrowLeft")
    expect_lit(output, positions[3])

    output.get_by_label("Speed").select_option("16")
    output.get_by_role("button", name="Play").click()
    expect(output.locator(".sw-count")).to_have_text("9 / 9")
    expect_lit(output, positions[-1])
    expect(output.get_by_role("button", name="Play")).to_be_visible()
    output.get_by_label("Step", exact=True).fill("2")
    expect_lit(output, positions[2])
    expect(lab.output(2).locator(".widget-readout")).to_have_text("2")
    lab.evaluate("setattr(slider, 'value', 6)")
    expect_lit(output, positions[6])

    output.locator(".slots:visible [data-slot='0:12']").hover()
    expect(output.locator("[data-panel] .lit")).to_have_text(["12", "12"])
    expect(output.locator(".sw-note")).to_have_text("Read by x[2, 2]; y[1, 2].")
    output.locator("[data-panel='1'] [data-slot]").nth(1).hover()
    expect_lit(output, positions[1], "lit")
    lab.page.mouse.move(0, 0)

    output.get_by_role("button", name="Previous step").focus()
    keyboard.press("Shift+Tab")
    keyboard.press("End")
    expect(output.locator(".sw-note")).to_have_text("Read by x[2, 4]; no index of y.")

    output.get_by_label("Tensor to walk").select_option("0")
    expect(output.locator(".sw-count")).to_have_text("1 / 15")
    expect_lit(output, 0)
    assert lab.violations(".sw") == []


def test_explore_follows_its_controls(lab):
    lab.open(SETUP, "sw.explore(x)")
    output = lab.output(1)
    apply = output.get_by_role("button", name="Apply")
    apply.click()
    expect(output.get_by_label("strides", exact=True)).to_have_value("1, 5")
    output.get_by_role("button", name="Next step").click()
    expect_lit(output, X.t()[0, 1].item())

    output.get_by_label("Operation").select_option("view")
    apply.click()
    expect(output.get_by_role("status")).to_contain_text("cannot merge")
    expect_lit(output, X.t()[0, 1].item())

    strides = output.get_by_label("strides", exact=True)
    strides.fill("")
    strides.press_sequentially("2, 0")
    strides.press("Enter")
    expect(output.locator(".sw-code")).to_contain_text("y = y.as_strided((5, 3), (2, 0), 0)")
    output.get_by_label("Step", exact=True).fill("14")
    expect_lit(output, X.as_strided((5, 3), (2, 0))[-1, -1].item())

    output.get_by_role("button", name="Make contiguous").click()
    expect(output.get_by_role("status")).to_contain_text("A copy of 120 bytes")
    output.get_by_role("button", name="Undo").click()
    expect(strides).to_have_value("2, 0")
    assert lab.violations(".sw") == []


def test_a_large_walk_plays_with_no_kernel_and_says_when_it_skips(page):
    big = torch.arange(6 * 1000).view(6, 1000)
    page.set_content(sw.walk(big).to_html())
    page.get_by_label("Step", exact=True).fill("15")
    expect(page.locator(".sw-note")).to_contain_text("Skips 992 elements")
    lit = page.locator(".close-up .here")
    expect(lit.locator("text").last).to_have_text(str(big[1, -1].item()))
    expect(lit).to_be_in_viewport()
