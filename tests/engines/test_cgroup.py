"""Limits on memory and cores, read from made-up control groups of both versions."""

from math import inf
from types import SimpleNamespace

import pytest

from dyadlab.engines import cgroup
from dyadlab.engines.memory import Machine

GB = 10**9


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Write control groups on a machine with 16 cores and 100 GB available."""
    monkeypatch.setattr(cgroup, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroup, "MOUNT", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100 * GB))

    def write(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.usefixtures("groups")
def test_without_control_groups_the_whole_machine_counts():
    assert (cgroup.memory_left(), cgroup.usable_cores()) == (inf, 16)
    assert Machine().host_memory() == 100 * GB


def test_version_2_is_bound_by_the_tightest_ancestor(groups):
    files = {
        "job/step/memory.max": "max",
        "job/step/memory.current": GB,
        "job/step/cpu.max": "max 100000",
        "job/memory.max": 8 * GB,
        "job/memory.current": 6 * GB,
        "job/memory.stat": f"anon {3 * GB}\nactive_file {GB}\ninactive_file {2 * GB}",
        "job/cpu.max": "250000 100000",
    }
    groups("0::/job/step", files)
    assert (Machine().host_memory(), cgroup.usable_cores()) == (5 * GB, 3)


def test_version_1_is_found_where_a_container_mounts_it(groups):
    files = {
        "memory/memory.limit_in_bytes": 4 * GB,
        "memory/memory.usage_in_bytes": 3 * GB,
        "memory/memory.stat": f"inactive_file 5\ntotal_inactive_file {GB}",
        "cpu/cpu.cfs_quota_us": 50000,
        "cpu/cpu.cfs_period_us": 100000,
    }
    groups("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/", files)
    assert (Machine().host_memory(), cgroup.usable_cores()) == (2 * GB, 1)


def test_version_1_without_limits_changes_nothing(groups):
    files = {
        "memory/memory.limit_in_bytes": 9223372036854771712,
        "memory/memory.usage_in_bytes": 3 * GB,
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
    }
    groups("4:memory:/\n2:cpu:/", files)
    assert (Machine().host_memory(), cgroup.usable_cores()) == (100 * GB, 16)


@pytest.mark.usefixtures("groups")
def test_weights_are_counted_once():
    assert Machine().host_memory(loaded=30 * GB) == 100 * GB
    assert Machine().host_memory(mapped=30 * GB) == 70 * GB
    scheduled = Machine(memory_mb=50_000)
    assert scheduled.host_memory(loaded=30 * GB) == pytest.approx(19.4 * GB)
    assert scheduled.host_memory(mapped=30 * GB) == pytest.approx(19.4 * GB)
