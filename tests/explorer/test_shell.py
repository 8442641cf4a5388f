from types import SimpleNamespace

import pytest

import tokenloom
from tests.support import chat
from tokenloom.explorer.marks import Marks
from tokenloom.explorer.watching import Watched


def test_a_click_on_a_page_of_the_earlier_build_does_nothing(build, monkeypatch):
    streamlit = pytest.importorskip("streamlit")
    from tokenloom.explorer.pages import shell

    click = SimpleNamespace(go=None, act='["mark", 0, "drop"]')
    monkeypatch.setattr(streamlit, "session_state", {"place": "examples"})
    monkeypatch.setattr(shell, "_component", lambda: lambda **_: click)
    watched = Watched(str(build([chat("a", "b")]).path))
    shell.follow_clicks(watched.subject(), {})
    assert Marks(watched.subject().store).numbers("drop") == [0]
    rebuilt = build([chat("c", "d")], out=watched.subject().store.path)
    with pytest.raises(tokenloom.UsageError, match="did nothing"):
        shell.follow_clicks(watched.subject(), {})
    assert Marks(rebuilt).numbers("drop") == []
