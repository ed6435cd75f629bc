import socket
import traceback

import numpy as np
import pytest

from toolsift import ToolRouter
from toolsift.errors import StorageError
from toolsift_indexes import Sum, VectorIndexError, open_index

ONES = np.ones(4, np.float32)


def failure(url):
    """All that a log would show."""
    with pytest.raises(VectorIndexError) as raised:
        open_index(url, "model")
    return "".join(traceback.format_exception(raised.value))


def test_a_router_routes_while_the_database_is_away_and_recovers(postgres, url, catalog):
    router = ToolRouter(catalog[:-1], index=url)
    router.learn("Do I need an umbrella?", "get_weather")
    changes = [lambda: router.learn("Is it hot?", "get_weather"), lambda: router.add(catalog[-1])]
    with postgres.away():
        assert "get_weather" in router.select("What's the weather in Hanoi?").names
        for change in [*changes, router.forget, router.prune, lambda: ToolRouter(catalog, index=url)]:
            with pytest.raises(StorageError, match=f"admin@127.0.0.1:{postgres.port}.*refused") as raised:
                change()
            assert postgres.password not in "".join(traceback.format_exception(raised.value))
        assert len(router.specs) == len(catalog) - 1
    for change in changes:
        change()
    assert len(router.specs) == len(catalog)
    assert router.index.sums()["get_weather"].terms == 2


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timeout" in failure(f"postgresql://me@127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=2")


@pytest.mark.parametrize(
    "password", ["left-right", "left@right", "left/right", "left%zzright", "left right", "left%ffright"]
)
def test_no_part_of_a_wrong_password_is_shown(postgres, password):
    message = failure(postgres.url("postgres").replace(postgres.password, password))
    assert "password" in message
    assert "left" not in message and "right" not in message


def test_a_description_holds_no_password(postgres, url):
    bare = url.replace(f":{postgres.password}", "")
    for spelling in (url, f"{url}\n", f"{bare}?password={postgres.password}", url.replace("postgresql:", "postgres:")):
        assert open_index(spelling, "model").describe().location == bare


def test_a_plain_role_is_told_about_the_extension_and_then_needs_no_more(postgres, url):
    role = url.rpartition("/")[2]
    postgres.execute(
        url, f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'; GRANT ALL ON SCHEMA public TO {role}"
    )
    assert 'create extension "vector"' in failure(postgres.url(role, user=role))
    postgres.execute(url, "CREATE EXTENSION vector")
    assert open_index(postgres.url(role, user=role), "model").describe().vectors == 0


@pytest.mark.parametrize("counted_by_owner", [False, True])
def test_rights_granted_before_there_were_counts_still_serve(postgres, url, caplog, counted_by_owner):
    owner, role, counts = open_index(url, "model"), url.rpartition("/")[2], {("used", "", "a"): 1}
    postgres.execute(
        url,
        f"DROP TABLE toolsift_counts; CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'; "
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
    )
    owner.add_lessons({}, counts if counted_by_owner else {})
    index = open_index(postgres.url(role, user=role), "model")
    index.add_lessons({"a": Sum(ONES, 1)}, counts)
    assert (index.sums().keys(), index.counts()) == ({"a"}, {})
    assert owner.counts() == (counts if counted_by_owner else {})
    assert caplog.text.count("toolsift_counts") == 1


def test_a_built_index_can_be_read_without_the_right_to_write(url):
    open_index(url, "model").put({"a": ONES})
    index = open_index(f"{url}?options=-cdefault_transaction_read_only%3Don", "model")
    assert index.get(["a"]).keys() == {"a"}
    with pytest.raises(VectorIndexError, match="read-only"):
        index.put({"b": ONES})


def test_each_schema_holds_its_own_index(postgres, url):
    open_index(url, "first").put({"a": ONES})
    postgres.execute(url, "CREATE SCHEMA shop")
    other = open_index(f"{url}?options=-csearch_path%3Dshop,public", "second")
    other.put({"b": ONES})
    assert other.get(["a", "b"]).keys() == {"b"}
    assert open_index(url, "first").get(["a", "b"]).keys() == {"a"}
