from base64 import b64decode
from copy import deepcopy
from io import BytesIO

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image
from playwright.sync_api import expect

from stridewidgets.workshop.course import START
from stridewidgets.workshop.saving import PNG, SVG, WIDGET_VIEW, before_save

VIEW = {WIDGET_VIEW: {"model_id": "0", "version_major": 2, "version_minor": 0}}


def square(size='width="30" height="20"'):
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" stroke-width="7" {size} viewBox="0 0 30 20">'
        '<rect width="30" height="20" fill="#ff0000"/></svg>'
    )


def saved(data):
    notebook = new_notebook(
        cells=[new_code_cell(outputs=[new_output("display_data", data)])], metadata={"widgets": {}}
    )
    before_save(model={"type": "notebook", "content": notebook}, path="a", contents_manager=None)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    return notebook.cells[0].outputs[0]


@pytest.mark.parametrize(
    ("svg", "width"),
    [
        (square(), 30),
        ([square()[:9], square()[9:]], 30),
        (square('width="45pt" height="30pt"'), 60),
    ],
)
def test_widget_becomes_a_sharp_picture_of_the_same_size(svg, width):
    output = saved({**VIEW, SVG: svg, "text/plain": "a walk"})
    assert output.data.keys() == {SVG, PNG, "text/plain"}
    assert output.data["text/plain"] == "a walk"
    assert output.metadata[PNG] == {"width": width}
    image = Image.open(BytesIO(b64decode(output.data[PNG])))
    assert image.width == 1.5 * width
    assert image.convert("RGB").getpixel((9, 9)) == (255, 0, 0)


@pytest.mark.parametrize(
    "svg",
    [
        square()[:-9],
        square(""),
        square('width="100%" height="9"'),
        square('width="99999" height="99999"'),
    ],
)
def test_svg_that_cannot_be_drawn_is_saved_as_it_is(svg):
    assert saved({**VIEW, SVG: svg}).data == {SVG: svg}


def test_existing_png_is_kept():
    assert saved({SVG: square(), PNG: "AAAA"}).data[PNG] == "AAAA"


def test_widget_with_no_picture_says_what_to_do_once():
    first = saved({**VIEW, "text/plain": "IntSlider(value=3)"}).data
    assert first == {"text/plain": "IntSlider(value=3)\n(Run this cell again to use the widget.)"}
    assert saved(deepcopy(first)).data == first


@pytest.mark.parametrize("model", [{"type": "file", "content": "hi"}, {"type": "notebook"}, {}])
def test_other_saves_are_left_alone(model):
    before = deepcopy(model)
    before_save(model=model, path="a", contents_manager=None)
    assert model == before


def expect_picture(output):
    expect(output.locator("img")).to_be_visible()
    assert output.locator("img").evaluate("img => img.decode().then(() => img.naturalWidth)") > 100


def test_run_save_and_reopen(lab):
    lab.open(
        "import ipywidgets, torch, stridewidgets as sw",
        "sw.walk(torch.arange(6).view(2, 3).t())",
        "ipywidgets.IntSlider(3)",
        "ipywidgets.VBox([sw.walk(torch.arange(4))])",
        "ipywidgets.interact(lambda n: n + 1, n=2)",
    )
    expect(lab.output(1).locator(".sw-walk")).to_be_visible()
    lab.save()
    for trusted in (True, False):
        if not trusted:  # as on another machine: an edit outside Jupyter voids the signature
            lab.path.write_text(lab.path.read_text("utf-8").replace("n=2", "n=4"), "utf-8")
        lab.reopen()
        expect_picture(lab.output(1))
        for cell in (2, 3, 4):
            expect(lab.output(cell)).to_contain_text("Run this cell again")
        expect(lab.page.get_by_text("model not found")).to_have_count(0)
    lab.run()
    expect(lab.output(1).locator(".sw-walk")).to_be_visible()


def test_stored_lesson_shows_its_pictures_before_it_is_run_or_trusted(lab):
    cells = nbformat.read(lab.server.folder / START, as_version=4).cells
    drawn = [n for n, cell in enumerate(cells) if SVG in str(cell.get("outputs"))]
    assert drawn
    lab.open_file(START)
    for cell in drawn:
        expect_picture(lab.output(cell))
