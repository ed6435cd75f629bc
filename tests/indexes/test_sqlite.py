import multiprocessing
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from toolsift_indexes import DamagedIndexError, SQLiteIndex, Sum, VectorIndexError, open_index

# As the first release wrote it. Never edit this: every later release must open it.
FORMAT_1 = """
CREATE TABLE toolsift_meta (version INTEGER NOT NULL, model TEXT NOT NULL, revision INTEGER NOT NULL);
CREATE TABLE vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE sums (key TEXT PRIMARY KEY, total BLOB NOT NULL, terms INTEGER NOT NULL);
INSERT INTO toolsift_meta VALUES (1, 'model', 7);
INSERT INTO vectors VALUES ('key', x'0000803f00000000');
INSERT INTO sums VALUES ('get_weather', x'0000004000004040', 3);
"""


def write(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def test_a_format_1_file_opens(tmp_path):
    index = open_index(write(tmp_path / "old.index", FORMAT_1), "model")
    assert index.counts() == {}
    index.add_lessons({"get_weather": Sum(index.get(["key"])["key"], 1)}, {("used", "", "get_weather"): 2})
    assert index.counts() == {("used", "", "get_weather"): 2}
    total, terms = index.sums()["get_weather"]
    assert (total.tolist(), terms, index.revision()) == ([3, 3], 4, 8)


@pytest.mark.parametrize(
    "name",
    [
        *["new/folders/a.index", "chỉ mục #1?100%.index", "~tools.index", ":memory:", "tools@2.index"],
        *["me@example.com/a.index", "runs/12:30/user=me/a.index", "2027-01-02T12:30:00/a.index"],
    ],
)
def test_any_file_name_serves(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert open_index(name, "model").describe().location == str(tmp_path / name)
    assert (tmp_path / name).is_file()


def test_a_folder_gets_a_file_inside(tmp_path):
    assert open_index(tmp_path, "model").describe().location == str(tmp_path / "index.sqlite")


def test_other_files_are_refused_and_left_as_they_were(tmp_path):
    (tmp_path / "tools.json").write_text('[{"name": "get_weather"}]')
    for path in (tmp_path / "tools.json", write(tmp_path / "shop.db", "CREATE TABLE orders (id)")):
        before = path.read_bytes()
        with pytest.raises(DamagedIndexError, match=path.name):
            open_index(path, "model")
        assert path.read_bytes() == before


def test_a_deleted_file_is_an_error_until_it_is_back(tmp_path):
    path = write(tmp_path / "a.index", FORMAT_1)
    index = open_index(path, "model")
    path.rename(tmp_path / "moved")
    with pytest.raises(VectorIndexError, match="Cannot read"):
        index.revision()
    assert not path.exists()
    (tmp_path / "moved").rename(path)
    assert index.revision() == 7


@pytest.mark.parametrize(
    "address",
    [
        "postgresql+psycopg://me:hunter2@127.0.0.1/db",
        "jdbc:postgresql://127.0.0.1/db?user=me&password=hunter2",
        "DATABASE_URL=postgres://me:hunter2@127.0.0.1/db",
        " 'postgresql://me:hunter2@127.0.0.1/db'",
        Path("data", "postgresql://me:hunter2@127.0.0.1/db"),
        "redis://:hunter2@127.0.0.1",
        "app:hunter2@127.0.0.1:5432/db",
        "app:hunter2/x@localhost/db",
        "//app:hunter2@localhost",
        "a:hunter2@[::1]/db",
        "app/hunter2@localhost:1521/db",
        "localhost:5432/db",
        "localhost/db?password=hunter2",
        "host=127.0.0.1 password=hunter2",
        "sslmode=require password = hunter2",
        "Driver=x;Uid=me;Pwd=hunter2",
    ],
)
@pytest.mark.parametrize("model", ["model", None])
def test_a_database_address_never_becomes_a_file(tmp_path, monkeypatch, address, model):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(VectorIndexError, match="postgresql://") as raised:
        open_index(address, model)
    assert "hunter2" not in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_a_sum_that_is_not_finite_is_ignored_and_then_starts_afresh(tmp_path, caplog):
    script = FORMAT_1 + "INSERT INTO sums VALUES ('nan', x'0000c07f00000000', 5);"
    index = open_index(write(tmp_path / "a.index", script), "model")
    assert index.sums().keys() == index.sums().keys() == {"get_weather"}
    assert caplog.text.count("not finite") == 1
    index.add_lessons({"nan": Sum(np.float32([1, 2]), 1)}, {})
    total, terms = index.sums()["nan"]
    assert (total.tolist(), terms) == ([1, 2], 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_waiting_for_a_lock_holds_up_no_other_index_and_no_fork(tmp_path):
    locked, free = (open_index(write(tmp_path / name, FORMAT_1), "model") for name in "ab")
    with ThreadPoolExecutor(1) as pool, closing(sqlite3.connect(locked.path)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        waiting = pool.submit(locked.clear_lessons)
        with pytest.raises(VectorIndexError, match="locked"):
            SQLiteIndex(locked.path, "model", lock_wait=0.3)
        child = multiprocessing.get_context("fork").Process(target=free.clear_lessons)
        child.start()
        child.join()
        assert free.revision() == 8
        assert not waiting.done()
        holder.rollback()
        waiting.result()
    assert locked.revision() == 8
