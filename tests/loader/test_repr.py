import pytest

import tokenloom
from tests.support.stores import conversations

pytestmark = pytest.mark.once


def test_a_loader_and_a_view_say_what_they_hold(build):
    store = build(conversations(10))
    assert repr(store[:3]).endswith(f"3 chat examples, of 10 in {store.path}>")
    assert repr(tokenloom.Loader({store: 1, store[:3]: 1}, 512, 2, rank=1, world_size=4)) == (
        "<Loader of 13 examples in a mixture of 2: batching='pack', seq_len=512, batch_size=2, "
        "accumulate=1, rank 1 of 4>"
    )
