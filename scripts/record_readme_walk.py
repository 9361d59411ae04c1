"""Film a real walk for the README: `python scripts/record_readme_walk.py`."""

from io import BytesIO
from pathlib import Path
from shutil import which

import torch
from PIL import Image
from playwright.sync_api import sync_playwright

import stridewidgets as sw

x = torch.arange(10, 130, 10).view(3, 4)
walk = sw.walk(x, y=x.t())

frames = []
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=which("chromium")).new_page(
        viewport={"width": 700, "height": 600}, device_scale_factor=1.5, reduced_motion="reduce"
    )
    page.set_content(walk.to_html())
    for _ in range(x.numel()):
        frames.append(Image.open(BytesIO(page.locator(".sw").screenshot())).convert("RGB"))
        page.get_by_label("Next step").dispatch_event("click")
frames[0].save(
    Path(__file__).parent.parent / "docs" / "walk.gif",
    append_images=frames[1:],
    duration=[2000] + [800] * (len(frames) - 1),
    loop=0,
)
