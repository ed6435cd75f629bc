"""Which tools belong together, and what kind of thing each does, from their names."""

import re
from collections import Counter
from collections.abc import Sequence

from toolsift.text.words import split_name
from toolsift.tools.spec import ToolSpec

ACTIONS = {
    "list": "list browse enumerate",
    "search": "search find query lookup autocomplete tìm tra tim",
    "read": "get read fetch retrieve show view describe check info details xem",
    "create": "create add new insert post make book register upload tạo thêm đặt",
    "change": "update edit modify set patch put write change move rename assign link sửa đổi",
    "delete": "delete remove cancel close clear drop archive xóa huỷ hủy",
    "send": "send reply notify transfer forward gửi",
    "run": "run execute exec start call",
}
_ACTION_OF = {verb: action for action, verbs in ACTIONS.items() for verb in verbs.split()}
_PREFIX = re.compile(r".+(?=__.)|[^.\-/:]+(?=[.\-/:].)|[^_]+(?=_.)")


def action_of(name: str) -> str | None:
    """By the name's first verb."""
    return next(filter(None, map(_ACTION_OF.get, split_name(name.rpartition("__")[2]).split())), None)


def infer_groups(specs: Sequence[ToolSpec]) -> list[str | None]:
    """The group that is given, or else the prefix that several names share: `mcp__slack` or `slack`.

    A loader puts a whole file in one group, which then tells no tools apart, so there prefixes come first.
    """
    one_group = len({spec.group for spec in specs}) == 1
    prefixes = [_prefix(spec.own_name) if one_group or not spec.group else None for spec in specs]
    uses = Counter(prefixes)
    return [
        prefix if prefix and (uses[prefix] > 1 or f"{prefix}__" in spec.own_name) else spec.group
        for spec, prefix in zip(specs, prefixes, strict=True)
    ]


def _prefix(name: str) -> str | None:
    found = _PREFIX.match(name)
    return found[0] if found and ("__" in name or not action_of(found[0])) else None
