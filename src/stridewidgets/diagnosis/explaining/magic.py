"""The %%explain cell magic."""

import ast
from typing import TYPE_CHECKING

from .recording import record
from .results import Explanation
from .story import tell

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def register(shell: "InteractiveShell") -> None:
    def explain(line: str, cell: str | None = None) -> Explanation:
        """Run this cell once, and explain the layout and outcome of each step."""
        source = shell.transform_cell(f"{line}\n{cell or ''}")
        # Compiling through the shell gives later tracebacks the source of what the cell defines.
        filename = shell.compile.cache(source)
        tree = ast.parse(source, filename)
        last = tree.body[-1] if tree.body else None
        ending = last.value if isinstance(last, ast.Expr) else None
        body = compile(ast.Module(tree.body[:-1] if ending else tree.body, []), filename, "exec")
        value = compile(ast.Expression(ending) if ending else "None", filename, "eval")
        namespace = shell.user_ns

        def run() -> object:
            exec(body, shell.user_global_ns, namespace)
            return eval(value, shell.user_global_ns, namespace)

        words = (*body.co_names, *value.co_names)
        trace = record(run, {word: namespace.get(word) for word in words})
        trace.ends_with_name = isinstance(ending, ast.Name)
        return tell(trace)

    shell.register_magic_function(explain, "line_cell")
