"""What both indexes promise."""

import multiprocessing
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsift_indexes import DamagedIndexError, Sum, VectorIndexError, open_index

ONES = np.ones(4, np.float32)
KEYS = st.sampled_from(["a", "A", "tìm_vé", "天気", "'; DROP TABLE sums; --", '{"%s",NULL}\\', "NULL", "007"])
KEY_LISTS = st.lists(KEYS, max_size=4)
VECTORS = st.lists(st.floats(-8, 8, width=32), min_size=4, max_size=4).map(np.float32)
STEPS = st.lists(st.tuples(st.sampled_from(["put", "keep", "add", "clear"]), KEY_LISTS, VECTORS), max_size=6)


def run_sql(location, statement):
    connect = psycopg.connect if location.startswith("postgresql:") else sqlite3.connect
    with closing(connect(location)) as db:
        db.execute(statement)
        db.commit()


def learn(index, keys, vector):
    index.add_lessons(dict.fromkeys(keys, Sum(vector, 1)), follows(keys))


def follows(keys):
    return Counter(("after", earlier, key) for earlier, key in zip(["", *keys], keys, strict=False))


def plain(vectors):
    return {key: vector.tolist() for key, vector in vectors.items()}


@settings(max_examples=15)
@given(steps=STEPS, asked=KEY_LISTS)
def test_it_behaves_like_two_dicts(location, steps, asked):
    index = open_index(location, "model")
    index.keep_only([])
    index.clear_lessons()
    vectors, sums, counts, revision = {}, {}, Counter(), index.revision()
    for step, keys, vector in steps:
        if step == "put":
            index.put(dict.fromkeys(keys, vector))
            vectors |= dict.fromkeys(keys, vector)
        elif step == "keep":
            assert index.keep_only(keys) == len(vectors.keys() - keys)
            vectors = {key: vectors[key] for key in vectors.keys() & keys}
        elif step == "add":
            learn(index, keys, vector)
            sums |= {key: [*sums.get(key, []), vector] for key in keys}
            counts += follows(keys)
        else:
            index.clear_lessons(keys)
            sums = {key: sums[key] for key in sums.keys() - keys}
            counts = Counter({key: times for key, times in counts.items() if not set(key[1:]) & set(keys)})
        revision += step in ("add", "clear")

    reopened = open_index(location, None)
    assert plain(reopened.get(asked)) == plain({key: vectors[key] for key in vectors.keys() & asked})
    assert {key: (total.tolist(), terms) for key, (total, terms) in reopened.sums().items()} == {
        key: (sum(terms).tolist(), len(terms)) for key, terms in sums.items()
    }
    assert reopened.counts() == counts
    assert reopened.revision() == revision
    info = reopened.describe()
    assert (info.version, info.model, info.vectors, info.sums) == (1, "model", len(vectors), len(sums))


def test_a_batch_is_one_revision(location):
    index = open_index(location, "model")
    for _ in range(2):
        index.add_lessons({"a": Sum(3 * ONES, 3), "b": Sum(ONES, 1)}, {("used", "", "a"): 3, ("with", "a", "b"): 2**40})
    assert {key: (total[0], terms) for key, (total, terms) in index.sums().items()} == {"a": (6, 6), "b": (2, 2)}
    assert (index.counts(), index.revision()) == ({("used", "", "a"): 6, ("with", "a", "b"): 2**41}, 2)


def test_any_text_can_be_the_key_of_a_lesson(location):
    index, keys = open_index(location, "model"), {"a", "a\0", "a\0b", "a\ud800", '\x1bjson:"a"'}
    index.add_lessons(dict.fromkeys(keys, Sum(ONES, 1)), {(key, key, key): 1 for key in keys})
    while keys:
        assert (index.sums().keys(), index.counts()) == (keys, {(key, key, key): 1 for key in keys})
        index.clear_lessons([max(keys)])
        keys.remove(max(keys))


def test_vectors_come_back_as_native_float32(location):
    index = open_index(location, "model")
    index.put({"a": ONES})
    learn(index, ["a"], ONES)
    assert index.get(["a"])["a"].dtype == index.sums()["a"].total.dtype == np.dtype(np.float32)


def test_more_keys_than_a_statement_has_parameters(location):
    index = open_index(location, "model")
    index.put({"7": ONES, "69999": ONES, "other": ONES})
    keys = [str(number) for number in range(70_000)]
    assert index.get(keys).keys() == {"7", "69999"}
    assert index.keep_only(keys) == 1


def test_looking_for_an_index_creates_none(location):
    for _ in range(2):
        with pytest.raises(VectorIndexError, match="There is no index at"):
            open_index(location, None)


def test_another_model_is_refused_even_if_it_takes_over_later(location):
    index = open_index(location, "first")
    with pytest.raises(VectorIndexError, match="model first, not of second"):
        open_index(location, "second")
    run_sql(location, "UPDATE toolsift_meta SET model = 'second'")
    for call in (index.sums, lambda: index.get(["a"]), lambda: index.put({"a": ONES})):
        with pytest.raises(VectorIndexError, match="model second, not of first"):
            call()


def test_a_newer_format_is_refused(location):
    open_index(location, "model")
    run_sql(location, "UPDATE toolsift_meta SET version = 2")
    with pytest.raises(VectorIndexError, match=r"format 2.*Upgrade"):
        open_index(location, "model")


def test_an_index_that_names_no_model_is_damaged(location):
    open_index(location, "model")
    run_sql(location, "DELETE FROM toolsift_meta")
    with pytest.raises(DamagedIndexError, match="which model"):
        open_index(location, "model")


def test_a_write_that_fails_halfway_changes_nothing(location):
    index = open_index(location, "model")
    with pytest.raises(VectorIndexError, match="Cannot write"):
        learn(index, ["b"], ONES)
        learn(index, ["a", "b", "c"], np.ones(3, np.float32))
    assert (index.sums().keys(), index.counts(), index.revision()) == ({"b"}, follows("b"), 1)


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_a_vector_that_is_not_finite_is_refused(location, number):
    index, bad = open_index(location, "model"), np.float32([1, number, 0, 0])
    for write in (lambda: index.put({"a": ONES, "b": bad}), lambda: learn(index, ["a"], bad)):
        with pytest.raises(VectorIndexError, match="not finite"):
            write()
    assert (index.get(["a", "b"]), index.sums(), index.revision()) == ({}, {}, 0)


def create_and_count(location, keys=("a", "b")):
    index = open_index(location, "model")
    for _ in range(5):
        index.put(dict.fromkeys(keys, ONES))
        learn(index, keys, ONES)


def assert_counted(location, terms):
    sums = open_index(location, "model").sums()
    assert [(sums[key].terms, sums[key].total[0]) for key in "ab"] == [(terms, terms)] * 2


def test_threads_create_one_index_and_lose_no_write(location):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create_and_count, [location] * 4, ["ab", "ba"] * 2))
    assert_counted(location, 20)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_forked_while_a_thread_reads_lose_no_write(location):
    index, done = open_index(location, "model"), threading.Event()

    def read():
        while not done.wait(0.001):
            index.get([str(number) for number in range(5000)])

    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=create_and_count, args=[location], daemon=True) for _ in range(4)]
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        for child in children:
            child.start()
        for child in children:
            child.join(120)
        done.set()
        reader.result()
    assert [child.exitcode for child in children] == [0] * 4
    assert_counted(location, 20)


WRITER = """
import itertools, sys, numpy, toolsift_indexes
print(flush=True)
index, keys = toolsift_indexes.open_index(sys.argv[1], "model"), [str(number) for number in range(2000)]
for round in itertools.count():
    index.put(dict.fromkeys(keys, numpy.full(384, round, "f4")))
    index.add_lessons(dict.fromkeys(keys, toolsift_indexes.Sum(numpy.ones(384, "f4"), 1)), {("used", "", "0"): 1})
    print(flush=True)
"""


def test_a_kill_at_any_moment_leaves_whole_writes(location):
    keys, confirmed = [str(number) for number in range(2000)], 0
    for rounds, delay in [(0, 0.002), (1, 0.01), (1, 0.04), (1, 0.15)]:
        with subprocess.Popen([sys.executable, "-c", WRITER, location], stdout=subprocess.PIPE) as writer:
            for _ in range(rounds + 1):
                assert writer.stdout.readline()
            time.sleep(delay)
            writer.kill()
        confirmed += rounds
        index = open_index(location, "model")
        learn(index, [], ONES)  # waits for a commit that was already on its way
        vectors, sums = index.get(keys), index.sums()
        assert len(vectors) in (0, 2000) and len({vector.tobytes() for vector in vectors.values()}) <= 1
        assert len(sums) in (0, 2000) and len({(terms, total.tobytes()) for total, terms in sums.values()}) <= 1
        assert (sums["0"].terms if sums else 0) == sum(index.counts().values()) >= confirmed
