import psutil
import pytest

from sttm.system import free_memory

V2 = {"memory.max": 9000, "memory.current": 7000, "memory.stat": "anon 1\ninactive_file 500\n"}
V1 = {
    "memory.limit_in_bytes": 9000,
    "memory.usage_in_bytes": 7000,
    "memory.stat": "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 300\n",
}


@pytest.mark.parametrize(
    ("memberships", "groups"),
    [
        ("0::/", {".": V2}),
        ("0::/jobs/one", {"jobs": V2, "jobs/one": V2 | {"memory.max": "max"}}),
        ("0::/jobs/one", {"jobs": V2 | {"memory.max": 10**6}, "jobs/one": V2}),
        ("5:cpu:/\n4:memory:/jobs/one\n0::/", {"memory/jobs/one": V1}),
        ("4:memory:/unseen/in/a/container", {"memory": V1}),
    ],
)
def test_the_tightest_group_counts_less_what_it_cannot_give_back(
    tmp_path, monkeypatch, memberships, groups
):
    (tmp_path / "cgroup").write_text(memberships)
    for folder, files in groups.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_text(str(content))
    monkeypatch.setattr(free_memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(free_memory, "_GROUPS", tmp_path)
    assert free_memory.available() == 2500


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux enforces these limits.")
@pytest.mark.parametrize(("kind", "use"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_ulimit_counts_less_what_is_in_use(kind, use):
    process, kind = psutil.Process(), getattr(psutil, kind)
    usual = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), use) + 3 * 10**8, usual[1]))
    try:
        free = free_memory.available()
    finally:
        process.rlimit(kind, usual)
    assert 10**8 < free < 5 * 10**8
