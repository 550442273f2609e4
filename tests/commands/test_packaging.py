"""What is installed from a wheel or an sdist works without the checkout."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
CHART_FILES = {
    str(file.relative_to(ROOT / "charts/muster"))
    for file in (ROOT / "charts/muster").rglob("*")
    if file.is_file()
}


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_a_wheel_gives_both_commands_and_the_chart(tmp_path):
    # The profile that `make build` used, so that nothing is compiled again.
    profile = os.environ.get("CARGO_PROFILE", "release")
    run(BIN / "maturin", "build", "--profile", profile, "--locked", "--out", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    for command in ("muster", "kubectl-muster"):
        assert run(site / "bin" / command, "--version", **outside).startswith("muster 0.")
    program = "from muster.sandbox.control_plane import CHART; print(CHART)"
    chart = Path(run(sys.executable, "-c", program, **outside).strip())
    assert chart.is_relative_to(site)
    assert [name for name in CHART_FILES if not (chart / name).is_file()] == []
    assert (site / "muster/dashboard/static/index.html").is_file()
    assert (site / "bin/kubectl_complete-muster").is_file()


def test_an_sdist_has_the_engine_and_the_chart(tmp_path):
    run(BIN / "maturin", "sdist", "--out", tmp_path, cwd=ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        files = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert {"Cargo.lock", "rust/engine/src/lib.rs", "rust/kube/src/lib.rs"} <= files
    assert {f"python/muster/sandbox/chart/{name}" for name in CHART_FILES} <= files
