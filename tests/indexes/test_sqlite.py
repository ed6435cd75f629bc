import sqlite3
from contextlib import closing

import pytest

from toolsift_indexes import DamagedIndexError, VectorIndexError, open_index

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
    index.accumulate(["get_weather"], index.get(["key"])["key"])
    total, terms = index.sums()["get_weather"]
    assert (total.tolist(), terms, index.revision()) == ([3, 3], 4, 8)


@pytest.mark.parametrize("name", ["new/folders/a.index", "chỉ mục #1?100%.index", "~tools.index", ":memory:"])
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
    ["postgresql+psycopg://me:hunter2@127.0.0.1/db", "redis://:hunter2@127.0.0.1", "host=127.0.0.1 password=hunter2"],
)
def test_a_database_address_never_becomes_a_file(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(VectorIndexError, match="postgresql://") as raised:
        open_index(address, "model")
    assert "hunter2" not in str(raised.value)
    assert not list(tmp_path.iterdir())
