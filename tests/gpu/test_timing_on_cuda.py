"""`compare` on a real CUDA device. These check its readings against CUDA events, not any speed.

PYTHONPATH=src pytest --noconftest tests/gpu
"""

import statistics

import pytest
import torch

import stridewidgets as sw

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

KERNELS = {
    "add": lambda x: x + x,
    "transposed copy": lambda x: x.t().contiguous(),
    "column cumsum": lambda x: x.cumsum(0),
    "matmul": lambda x: x[:2048] @ x[:, :2048],
}


@pytest.fixture(scope="module")
def big():
    return torch.ones(8192, 8192, device="cuda")


def by_events(case):
    """Each call between its own two events, with the queue kept full so that launches overlap."""
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(30)]
    for start, end in pairs:
        start.record()
        case()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in pairs) / 1e3


@pytest.mark.parametrize("name", KERNELS)
def test_medians_agree_with_cuda_events(big, name):
    def case():
        return KERNELS[name](big)

    ours, events = sw.compare({name: case}).medians[name], by_events(case)
    print(f"{name}: compare {ours * 1e6:.1f} us, events {events * 1e6:.1f} us")
    if events < 100e-6:
        pytest.skip("this kernel is too short here for the two clocks to be comparable")
    assert ours == pytest.approx(events, rel=0.1)


def test_an_unsynchronised_timing_is_exposed(big):
    result = sw.compare({"copy": lambda: big.t().contiguous()})
    print(result)
    (timing,) = result.timings
    assert timing.unsynchronised < by_events(lambda: big.t().contiguous()) / 2 < timing.median


def test_work_on_a_side_stream_is_waited_for(big):
    stream = torch.cuda.Stream()

    def aside():
        with torch.cuda.stream(stream):
            big.t().contiguous()

    events = by_events(lambda: big.t().contiguous())
    assert sw.compare({"aside": aside}).medians["aside"] == pytest.approx(events, rel=0.1)


def test_each_case_is_labelled_with_the_device_that_it_ran_on(big):
    gpu = f"{torch.cuda.get_device_name()} (cuda:0)"
    host, scalar, small = torch.ones(8), torch.tensor(2.0), torch.ones(8, device="cuda")
    cases = {
        "host": (lambda: host + 1, "CPU"),
        "no tensor": (lambda: sum(range(9)), "CPU"),
        "only asks a shape": (lambda: torch.ones(small.shape), "CPU"),
        "device": (lambda: small + 1, gpu),
        "view": (lambda: big.T, gpu),
        "host scalar": (lambda: small * scalar, gpu),
        "item": (lambda: small.sum().item(), gpu),
        "transfer": (lambda: host.cuda(), f"CPU + {gpu}"),
    }
    result = sw.compare({label: case for label, (case, _) in cases.items()})
    assert [timing.device for timing in result.timings] == [name for _, name in cases.values()]
    assert result.device == "mixed devices"
    assert "host [CPU]" in str(result)
    assert sw.default_device().type == "cuda"


def test_cpu_figures_never_name_the_gpu(big):
    host = torch.ones(8)
    big.t().contiguous()  # still in the queue when the comparison starts
    result = sw.compare({"add": lambda: host + 1}, nbytes=64)
    assert result.device == "CPU"
    assert "cuda" not in str(result)
    with pytest.raises(ValueError, match="runs on cpu, not on cuda:0"):
        sw.compare({"add": lambda: host + 1}, device="cuda")


def test_a_replayed_graph_is_gpu_work(big):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        big.t().contiguous()
    result = sw.compare({"replay": graph.replay})
    assert "cuda:0" in result.device
    assert result.medians["replay"] == pytest.approx(by_events(graph.replay), rel=0.1)


def test_a_tiny_graph_is_gpu_work_too():
    graph, x = torch.cuda.CUDAGraph(), torch.ones(1, device="cuda")
    with torch.cuda.graph(graph):
        x.add_(1)
    assert "cuda:0" in sw.compare({"replay": lambda: (graph.replay(), sum(range(9999)))}).device


def test_the_ceiling_is_on_the_same_device(big):
    result = sw.compare({"clone": big.clone}, nbytes=2 * big.nbytes)
    print(result)
    assert [ceiling.device for ceiling in result.ceilings] == [result.device]
    assert result.png().startswith(b"\x89PNG")


def test_running_out_of_memory_names_the_case():
    too_many = 2 * torch.cuda.get_device_properties(0).total_memory
    with pytest.raises(RuntimeError, match="case 'huge' ran out of memory"):
        sw.compare({"huge": lambda: torch.empty(too_many, dtype=torch.uint8, device="cuda")})


def test_an_absent_gpu_is_refused_with_those_that_exist():
    with pytest.raises(ValueError, match="this machine has cpu, cuda:0"):
        sw.compare({"nothing": lambda: None}, device=f"cuda:{torch.cuda.device_count()}")
