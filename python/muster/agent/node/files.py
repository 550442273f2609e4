"""The kernel's small text files. Hundreds are read a second, and `pathlib` would cost the most."""

import os

_LONGEST = 1 << 16
_MOST_CPUS = 1 << 16


def read(path: str) -> str:
    """All that the agent wants of any such file is in its first part."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, _LONGEST).decode(errors="replace").strip()
    finally:
        os.close(descriptor)


def write(path: str, text: str) -> None:
    """In one call, as the kernel needs. It never makes a file."""
    descriptor = os.open(path, os.O_WRONLY | os.O_TRUNC)
    try:
        os.write(descriptor, f"{text}\n".encode())
    finally:
        os.close(descriptor)


def exists(path: str) -> bool:
    return os.access(path, os.F_OK)


def folders(path: str) -> list[str]:
    """Empty if it has gone, as a cgroup may at any moment."""
    try:
        with os.scandir(path) as entries:
            return sorted(each.name for each in entries if each.is_dir(follow_symlinks=False))
    except OSError:
        return []


def number(text: str) -> int:
    """As the kernel counts. Raises ValueError."""
    if abs(value := int(text)) >> 64:
        raise ValueError("a number has more than 64 bits")
    return value


def field(text: str, name: str) -> int:
    """From lines of a name and a number. Raises ValueError."""
    try:
        return number(f"\n{text}".partition(f"\n{name} ")[2].split(maxsplit=1)[0])
    except IndexError:
        raise ValueError(f"no {name} in it") from None


def pressure(folder: str, suffix: str = "") -> dict[str, float]:
    """The percent of the last minute for which some task waited, where the kernel keeps that."""
    found = {}
    for resource in ("cpu", "memory", "io"):
        try:
            text = read(f"{folder}/{resource}{suffix}")
            percent = float(text.partition("avg60=")[2].partition(" ")[0])
        except (OSError, ValueError):
            continue
        if 0 <= percent <= 100:
            found[resource] = percent
    return found


def cpus_in(text: str) -> frozenset[int]:
    """A list such as `0-3,8`. Raises ValueError."""
    ends = (part.split("-") for part in text.split(",") if part)
    runs = [range(int(end[0]), int(end[-1]) + 1) for end in ends]
    if sum(max(run.stop - run.start, 0) for run in runs) > _MOST_CPUS:
        raise ValueError(f"it names over {_MOST_CPUS:,} CPUs")
    return frozenset(cpu for run in runs for cpu in run)


def cpu_list(cpus: frozenset[int]) -> str:
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(f"{a}-{b}" if a != b else str(a) for a, b in zip(firsts, lasts, strict=True))
