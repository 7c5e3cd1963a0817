"""A declared write never runs in a measurement, however it is wrapped."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest
from tool_use import use

import harness_search as hs


def marked_forms(writes):
    @hs.tool(side_effects=True)
    class OnClass:
        def __call__(self, order: str):
            writes.append(order)

        def refund(self, order: str):
            writes.append(order)

    class OnCall:
        @hs.tool(side_effects=True)
        def __call__(self, order: str):
            writes.append(order)

    class Child(OnClass):
        def __call__(self, order: str):
            writes.append(order)

        def refund(self, order: str):
            writes.append(order)

    return [
        *(("OnClass", OnClass()), ("OnCall", OnCall()), ("OnCall", partial(OnCall()))),
        *(("refund", OnClass().refund), ("Child", Child()), ("refund", Child().refund)),
    ]


@pytest.mark.parametrize("form", range(6))
def test_a_mark_on_a_class_or_a_method_holds(server, form):
    writes = []
    name, tool = marked_forms(writes)[form]
    assert (use(server, tool, name, {"order": "A7"}).told, writes) == ("Done.", [])
    use(server, tool, name, {"order": "A7"}, live=True)
    assert writes == ["A7"]


@pytest.mark.parametrize("name", ["plain", "threaded", "caught", "awaited", "built"])
def test_a_tool_that_calls_a_write_is_refused(server, name):
    writes = []

    @hs.tool(side_effects=True)
    def refund():
        writes.append(1)

    shop = SimpleNamespace(refund=refund)

    def plain():
        refund()

    def threaded():
        with ThreadPoolExecutor() as pool:
            pool.submit(refund)

    def caught():
        with suppress(Exception):
            shop.refund()

    async def awaited():
        shop.refund()

    def built():
        shop.refund()

    tool = {"plain": plain, "threaded": threaded, "caught": caught, "awaited": awaited}.get(name)
    tool = tool or hs.MCP(server=hs.MCP.build_server("s", [built]))
    with pytest.raises(hs.BadInput, match=f"{name} calls refund"):
        use(server, tool, name)
    assert writes == []
    use(server, tool, name, live=True)
    assert writes == [1]


def test_a_dry_run_of_a_write_can_be_declared_harmless(server):
    @hs.tool(side_effects=True)
    def refund(dry: bool = False):
        return f"dry: {dry}"

    preview = hs.tool(partial(refund, dry=True), side_effects=False)
    assert use(server, preview, "refund").told == "dry: True"
