import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolsift.runtime.memo import Memo


def test_it_is_bounded_and_keeps_no_failure():
    memo = Memo(5, len)
    assert [memo.get(key, lambda: "abc") for key in (1, 2)] == ["abc"] * 2
    assert [memo.get(key, lambda: "too large") for key in (1, 2)] == ["too large", "abc"]
    with pytest.raises(ZeroDivisionError):
        memo.get(1, lambda: 1 / 0)
    memo.clear()
    assert [memo.get(key, lambda: "x") for key in (1, 2)] == ["x"] * 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_one_computation_is_shared_but_holds_up_no_other_key_and_no_forked_child():
    memo, started, finish = Memo(5), threading.Event(), threading.Event()

    def slow():
        started.set()
        return finish.wait(60) and "first"

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(memo.get, "key", slow)
        started.wait()
        second = pool.submit(memo.get, "key", lambda: "second")
        assert memo.get("other", lambda: "other") == "other"
        child = multiprocessing.get_context("fork").Process(target=memo.get, args=["key", str], daemon=True)
        child.start()
        child.join(30)
        finish.set()
    assert (child.exitcode, first.result(), second.result()) == (0, "first", "first")
