"""The trials at a size that is quick with a debug build. None asserts a time."""

import sys

import pytest

if sys.platform != "linux":
    pytest.skip("the trials read /proc", allow_module_level=True)

from reliability import faults, limits
from reliability.limits import MIB
from tasks.shell import CALLWARD


def test_kills_lose_nothing(tmp_path):
    faults.kills(CALLWARD, tmp_path, 16)


def test_a_full_disk_loses_nothing(tmp_path):
    faults.full_disk(CALLWARD, tmp_path, 2)


def test_past_a_limit_comes_a_refusal_in_bounded_memory(tmp_path):
    for name, memory, _ in limits.refusals(CALLWARD, tmp_path, MIB, 50):
        assert memory < 8 * MIB, name


@pytest.mark.parametrize("shape", ["zeros", "deep nesting"])
def test_dense_json_takes_at_most_four_times_its_size(tmp_path, shape):
    size, memory, _ = limits.cost(CALLWARD, tmp_path, shape, MIB)
    assert memory < 4 * size + 6 * MIB


def test_calls_leave_memory_and_descriptors_flat(tmp_path):
    first, last = limits.many_calls(CALLWARD, tmp_path, 4000)
    assert last[0] - first[0] < MIB / 2 and last[1] == first[1]


def test_a_stalled_reader_stops_the_writer(tmp_path):
    memory, _ = limits.stalled_reader(CALLWARD, tmp_path, is_refused=False)
    assert memory < 16 * MIB
