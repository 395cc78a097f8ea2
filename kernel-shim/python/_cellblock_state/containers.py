"""A cell's subclasses of dict and list. pickle would put their items back through their own
methods, which may change or count them, and before they have their attributes."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from typing import TYPE_CHECKING, Any

from .hazards import reduce_other

if TYPE_CHECKING:
    from .pickler import Pickler

BASES = (dict, list, OrderedDict, defaultdict, Counter)
HOOKS = {
    *("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"),
    *("__getnewargs__", "__getnewargs_ex__", "__slots__"),
}


def _find_base(kind: type) -> Any:
    """None if the class is a library's, or has its own way of being pickled."""
    for each in kind.__mro__:
        if each in BASES:
            return each
        if each.__module__ not in ("__main__", "typing") or (
            each.__module__ == "__main__" and HOOKS & vars(each).keys()
        ):
            return None
    return None


def reduce(pickler: Pickler, value: Any) -> Any:
    kind = type(value)
    base = _find_base(kind)
    if not base or (base is kind and not (kind is Counter and vars(value))):
        return reduce_other(pickler, value)
    items = list.copy(value) if base is list else dict(base.items(value))
    members = None if vars(value) is value else vars(value)
    factory = value.default_factory if base is defaultdict else None
    return make_empty, (kind, base), (base, items, members, factory), None, None, set_contents


def make_empty(kind: type, base: Any) -> Any:
    return base.__new__(kind)


def set_contents(target: Any, state: tuple[Any, ...]) -> None:
    base, items, members, factory = state
    if base is list:
        list.extend(target, items)
    else:
        for key, item in items.items():
            base.__setitem__(target, key, item)
    if factory is not None:
        object.__setattr__(target, "default_factory", factory)
    object.__setattr__(target, "__dict__", target if members is None else members)
