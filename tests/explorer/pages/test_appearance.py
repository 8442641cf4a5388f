import pytest

import tokenloom
from tests.support import GPT2, chat
from tests.support.browser import exploring, go_to, settle
from tests.support.stores import tagger, tiny_model

pytestmark = pytest.mark.slow

# WCAG's ratio for each text, with every background and opacity above it laid on a canvas in turn.
LOW_CONTRAST = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const paint = (colour, alpha) => {
        [canvas.fillStyle, canvas.globalAlpha] = [colour, alpha];
        canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const low = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const text = texts.currentNode.data.trim(), owner = texts.currentNode.parentElement;
        if (!text || !owner.checkVisibility({ opacityProperty: true })) continue;
        if (owner.closest("[disabled], [data-testid=stIconMaterial], svg")) continue;
        const styles = [];
        for (let at = owner; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
        let alpha = 1, ground = paint("white", 1);
        for (const style of styles) {
            alpha *= style.opacity;
            ground = paint(style.backgroundColor, alpha);
            const fill = style.backgroundImage.match(/gradient\\((rgba?\\(.*?\\))/);
            if (fill) ground = paint(fill[1], alpha);
        }
        const ink = paint(styles.at(-1).color, alpha);
        const ratio = Math.max(ink / ground, ground / ink);
        if (ratio < 4.5) low.push(`${text}: ${ratio.toFixed(2)}`);
    }
    return low;
}"""
PAGES = {
    "Metrics": "Metrics",
    "By loss": "Example 0",
    "Overview": "Options",
    "Examples": "Example 0",
    "Batches": "Row 0",
    "Tables": "rows",
    "Clean up": "Kept",
}


@pytest.mark.parametrize("task", ["chat", "tagging"])
def test_all_text_has_a_contrast_of_four_and_a_half(page, build, tmp_path, task):
    if task == "chat":
        store, model = build([chat("a b\n", "b c", topic="x")], keep="topic"), tiny_model()
        model.lm_head.weight.data *= 300  # For the deepest shade.
    else:
        kinds = "PER", "LOC", "ORG", "MISC", "other"
        store = build([{"tokens": list("abcde"), "tags": [f"B-{kind}" for kind in kinds]}])
        model = tagger(store.label_names)
    tokenloom.score(store, model, tmp_path / "run")
    pages = PAGES | ({"Suspects": "Suggested"} if task == "tagging" else {})
    low = {}
    with exploring(tmp_path / "run") as (address, _):
        for scheme in "light", "dark":
            page.emulate_media(color_scheme=scheme)
            page.goto(f"{address}/examples?search=b")
            settle(page, "Example 0")
            for title, text in pages.items():
                go_to(page, title, text)
                low[scheme, title] = page.evaluate(LOW_CONTRAST)
        assert {place: texts for place, texts in low.items() if texts} == {}
        page.add_style_tag(content=".tl-title { opacity: .3 }")
        assert page.evaluate(LOW_CONTRAST)


def test_right_to_left_text_reads_in_order(page, build):
    page.set_content(build([{"text": "ولدت في عام 1987"}], tokenizer=GPT2)[0]._repr_html_())
    assert_order(page)
    page.set_content(build([chat("q", "ولدت في عام 1987")])[0]._repr_html_())
    assert_order(page)


def assert_order(page):
    """The sentence runs leftwards, and its number rightwards."""
    lefts = page.evaluate(
        """() => {
        const lefts = {}, range = new Range();
        const texts = document.createTreeWalker(document.querySelector(".tl-passage"), 4);
        while (texts.nextNode()) [...texts.currentNode.data].forEach((letter, at) => {
            range.setStart(texts.currentNode, at);
            range.setEnd(texts.currentNode, at + 1);
            lefts[letter] = range.getBoundingClientRect().left;
        });
        return lefts;
    }"""
    )
    assert "".join(sorted("وفع1987", key=lefts.get)) == "1987عفو"
