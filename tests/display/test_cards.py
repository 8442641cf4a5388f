import pickle
from html.parser import HTMLParser

import tokenloom
from tests.support import chat

HOSTILE = '<script>alert(1)</script> **b** $x$ "q" &amp; <img src=x onerror=f()>'


class Page(HTMLParser):
    """The tags of some HTML, and the text of its tokens by whether they are labelled."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.open, self.text = set(), [], {True: "", False: ""}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.open += [dict(attributes).get("class", "")] * (tag != "br")

    def handle_endtag(self, tag):
        self.open.pop()

    def handle_data(self, data):
        if "tl-token" in (classes := " ".join(self.open)):
            self.text["tl-labelled" in classes] += data.replace("·", " ")


def test_an_example_shows_its_labels_and_whitespace_and_keeps_text_as_text(build):
    page = Page(build([chat("a\tb\u202e", HOSTILE)])[0]._repr_html_())
    assert page.text[True] == HOSTILE + "<|im_end|>"
    assert page.text[False].startswith("<|im_start|>user↵a⇥bU+202E<|im_end|>↵")
    assert page.tags == {"style", "div", "span", "b", "br"}


def test_a_long_example_shows_both_ends_and_says_what_it_leaves_out(build):
    html = build([{"text": "a" + "x" * 4997 + "z"}])[0]._repr_html_()
    assert "… 3,000 tokens …" in html
    assert Page(html).text == {False: "a", True: "x" * 1997 + "z</s>"}


def test_a_batch_shows_every_segment_of_every_row(build):
    store = build([chat("q", reply) for reply in ("one", "two", "six")])
    batch = next(iter(tokenloom.Loader(store, seq_len=60, batch_size=3, shuffle=False)))
    html = batch._repr_html_()
    assert sorted(Page(html).text[True].split("<|im_end|>")) == ["", "one", "six", "two"]
    assert ("2 examples" in html, "filler" in html) == (True, True)


def test_an_example_is_pickled_as_a_plain_dict(build):
    assert type(pickle.loads(pickle.dumps(build([chat("a", "b")])[0]))) is dict
