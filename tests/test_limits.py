"""The largest and most awkward inputs, in a process whose memory and CPU time are capped."""

import subprocess
import sys

import pytest

PROGRAM = """
import resource, torch, stridewidgets as sw
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
with open("/proc/self/status") as status:
    (used,) = [int(line.split()[1]) << 10 for line in status if line.startswith("VmData")]
resource.setrlimit(resource.RLIMIT_DATA, (used + (1 << 30),) * 2)

line = torch.empty(10**13, device="meta")
tensors = [
    torch.ones(1).expand(2**31, 2**30),
    torch.ones(10**6).unfold(0, 10**5, 1),
    torch.ones(1).expand([2] * 60),
    torch.ones([1] * 60 + [3, 4]).mT,
    line.view(10**6, 10**7).t()[::3, 5:],
    line.as_strided((1000,) * 4, (10**9 + 7, 10**9 + 21, 10**9 + 900_001, 3)),
]
for x in tensors:
    assert str(tuple(x.shape)) in str(sw.walk(x)) and len(sw.walk(x).to_html()) < 300_000
    assert sw.explain(x)._repr_html_() and sw.explain(lambda: x.mT).outcome == "view"
    assert sw.shares_memory(x, x)
    playground = sw.explore(x)
    playground.apply("reshape", "-1")
    assert playground.form["remark"] or playground.form["problem"]
assert len(sw.walk(*tensors).picture.tracks) >= len(tensors)
print("done")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_cost_does_not_grow_with_the_number_of_elements():
    finished = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert finished.stdout == "done\n", finished.stderr
