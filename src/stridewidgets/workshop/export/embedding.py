"""Put the files that a lesson shows inside its page."""

import mimetypes
import re
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from bs4 import Tag


def local_file(address: str) -> str:
    """The file that an address names, or "" if it leads to the web or stays on the page."""
    if re.match(r"(?i)[a-z][a-z\d+.-]*:|//", address):
        return ""
    return unquote(re.split("[?#]", address)[0]).removeprefix("./")


def data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def image_address(kind: str, stored: str) -> str:
    """An image from a notebook, which stores SVG as text and the others in base64."""
    if stored.lstrip().startswith("<"):
        return data_address(kind, stored.encode())
    return f"data:{kind};base64,{''.join(stored.split())}"


def embed(cell: Tag, attachments: Mapping[str, Mapping[str, str]], lesson: Path) -> None:
    """Embed the cell's attachments, and the images, sounds and films on disk that it names."""
    for element in cell.select(":is(img, audio, video, source)[src]"):
        address = str(element["src"])
        name = local_file(address.removeprefix("attachment:"))
        if address.startswith("attachment:") and name in attachments:
            element["src"] = image_address(*next(iter(attachments[name].items())))
        elif name:
            file = lesson.parent / name
            if not file.is_file():
                raise FileNotFoundError(f"{lesson.name} shows {name}, but there is no file {file}")
            kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
            element["src"] = data_address(kind, file.read_bytes())
