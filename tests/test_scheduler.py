"""Jobs on a shared folder."""

import json
import threading

import pytest

from ggjax.errors import InputError
from ggjax.reproduction.scheduler import Job, Scheduler, select


def scheduler(folder):
    return Scheduler(folder, log=lambda line: None)


def noting(done, name, group="group", needs=()):
    return Job(name, group, lambda: done.append(name), needs)


def test_patterns_choose_jobs_by_name_or_group_in_their_own_order():
    jobs = [noting([], "a/gg", "cell/a"), noting([], "a/pgd", "cell/a"), noting([], "b/gg", "cell/b")]
    assert [job.name for job in select(jobs, ["*/gg", "cell/a"])] == ["a/gg", "b/gg", "a/pgd"]
    assert [job.name for job in select(jobs, [], ["*/pgd"])] == ["a/gg", "b/gg"]
    with pytest.raises(InputError, match="no job matches 'c/gg'"):
        select(jobs, ["a/gg", "c/gg"])


def test_a_job_runs_once_and_after_what_it_needs(tmp_path):
    done = []
    needs = (noting(done, "craft"),)
    jobs = [noting(done, "a", needs=needs), noting(done, "b", needs=needs)]
    assert scheduler(tmp_path).run(jobs) == scheduler(tmp_path).run(jobs) == {}
    assert done == ["craft", "a", "b"]


def test_compiled_code_is_released_between_groups_only(tmp_path):
    done = []
    jobs = [noting(done, "a", "first"), noting(done, "b", "first"), noting(done, "c", "second")]
    Scheduler(tmp_path, log=lambda line: None, release=lambda: done.append("release")).run(jobs)
    assert done == ["a", "b", "release", "c"]


def test_a_failure_stops_only_what_needs_it_and_a_later_start_retries(tmp_path):
    done, tries = [], []

    def flaky():
        tries.append(1)
        if len(tries) == 1:
            raise RuntimeError("out of memory\ndetails")

    broken = Job("craft", "group", flaky)
    jobs = [broken, noting(done, "a", needs=(broken,)), noting(done, "b")]
    first, second = scheduler(tmp_path), scheduler(tmp_path)
    failures = first.run(jobs)
    assert failures == {"craft": "RuntimeError: out of memory", "a": "InputError: it needs craft, which failed"}
    assert second.run(jobs) == failures and len(tries) == 1 and done == ["b"]
    assert "details" in json.loads((tmp_path / "failed/craft.json").read_text())["traceback"]
    assert scheduler(tmp_path).run(jobs) == {} and done == ["b", "a"]


def test_a_second_process_takes_free_groups_first_and_never_a_held_job(tmp_path):
    done, started, release = [], threading.Event(), threading.Event()

    def slow():
        started.set()
        release.wait(60)
        done.append("a1")

    jobs = [Job("a1", "a", slow), noting(done, "a2", "a"), noting(done, "b1", "b"), noting(done, "b2", "b")]
    first = threading.Thread(target=scheduler(tmp_path).run, args=(jobs,))
    first.start()
    started.wait(60)
    scheduler(tmp_path).run(jobs)
    release.set()
    first.join()
    assert done == ["b1", "b2", "a2", "a1"]
