"""The agent on a guest's real cgroups. docs/contributing.md says how to run this."""

import os
from pathlib import Path

import guest
import pytest

PACKAGES = os.environ.get("MUSTER_GUEST_PACKAGES", "")
KILLED = -9


@pytest.mark.skipif(not PACKAGES, reason="MUSTER_GUEST_PACKAGES names no kernel")
@pytest.mark.parametrize(("version", "driver"), [(2, "systemd"), (1, "cgroupfs")])
def test_the_kernel_takes_what_is_written_and_acts_on_it(tmp_path, version, driver):
    seen = guest.observe(Path(PACKAGES).resolve(), tmp_path, version, driver)

    assert seen["refused"] == 0
    assert (seen["idle"], seen["burst"]) == ("1", "200000")
    assert seen["protected"] == {1: None, 2: str(64 << 20)}[version]
    assert seen["cpus"] == {name: [0, 1] for name in seen["cpus"]} | {"db": [2, 3]}

    assert 0.4 < seen["alone"] < 0.56
    assert seen["squeezed after"] < 2
    assert seen["squeezed"] < 0.25
    assert 0.4 < seen["afterwards"] < 0.56

    assert seen["over its limit"] == KILLED
    assert (seen["hog"], seen["kernel's kills for the hog"], seen["dead"]) == (KILLED, 0, ["hog"])

    assert seen["exit"] == 0
    assert seen["left"] in ([], [["cpuset.cpus", "", "0-3"]])
    assert seen["cpus afterwards"] == [0, 1, 2, 3]
