"""The `stridewidgets` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

from . import course


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    jupyter_options: list[str] = []
    if arguments[:1] == ["lab"] and not {"-h", "--help"} & set(arguments):
        # Cut at the first option, or argparse would take the 9000 of `--port 9000` for the folder.
        ours = list(takewhile(lambda word: not word.startswith("-"), arguments))
        arguments, jupyter_options = ours, arguments[len(ours) :]
    try:
        return _run(_parser().parse_args(arguments), jupyter_options)
    except (OSError, RuntimeError) as error:
        print(f"stridewidgets: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _run(options: argparse.Namespace, jupyter_options: list[str]) -> int:
    # Each command imports only what it needs, so that --help answers at once.
    if options.command == "doctor":
        from .doctor import examine

        return 0 if examine() else 1
    if options.command == "check":
        from .checking import check

        return 0 if check(options.places, options.store) else 1
    if options.command == "export":
        from .export.site import export

        export(options.notebooks, options.folder, options.install)
    elif options.command == "lab":
        from .server import serve

        serve(options.folder, jupyter_options)
    else:
        print(course.copy_course(options.folder, options.update))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "stridewidgets", description="A Jupyter course on PyTorch memory layout."
    )
    parser.add_argument("--version", action="version", version=version("stridewidgets"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, usage: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, usage=usage)

    lab = command(
        "lab",
        "copy the course, keeping every file that is already there, and open it in JupyterLab",
        usage="stridewidgets lab [FOLDER] [options of `jupyter lab`, such as --port 9000]",
    )
    copy = command("copy", "only copy the course, for JupyterHub, VS Code or Colab")
    for copier in (lab, copy):
        copier.add_argument(
            "folder",
            metavar="FOLDER",
            nargs="?",
            type=Path,
            default=course.default_folder(),
            help=f"default: this folder if it holds the course, else ./{course.FOLDER}",
        )
    copy.add_argument(
        "--update",
        action="store_true",
        help="bring the new version of each lesson that is out of date, and keep yours as my-NAME",
    )
    command("doctor", "check that this machine can run the course")
    check = command("check", "run notebooks, and compare their outputs with the stored ones")
    check.add_argument(
        "places", metavar="FOLDER", nargs="+", type=Path, help="a folder, or a single notebook"
    )
    check.add_argument("--store", action="store_true", help="store the outputs instead")
    export = command("export", "run the course and write it as web pages that work offline")
    export.add_argument("folder", metavar="FOLDER", type=Path, help="where the pages go")
    export.add_argument(
        "--notebooks",
        metavar="FOLDER",
        type=Path,
        default=course.SOURCE,
        help="export your own copy of the course",
    )
    export.add_argument(
        "--install",
        metavar="PACKAGE",
        help="what the pages tell readers to give to pip, such as git+https://...",
    )
    return parser
