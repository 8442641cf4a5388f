import itertools
import os

import pytest

import tokenloom
from tests.support import vocabularies
from tests.support.stores import REWRITING, dialogues
from tokenloom.core import registry

# Tests run side by side, so threads within each would only compete.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# With threads, fastokens also fills 32 MB for each tokenizer, which is half of a small build.
os.environ.setdefault("FASTOKENS_BPE_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """`make test` runs a `once` test only in the core install, so a skip there is for good."""
    report = yield
    if item.get_closest_marker("once") and "Skipped: could not import" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", "It needs an extra, so it cannot be `once`."
    return report


@pytest.fixture(autouse=True)
def _forget_what_is_registered():
    yield
    registry.outside_tasks.clear()
    registry.outside_dialects.clear()


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A tokenizer of one token a byte, with ChatML's markers, and the built-in ChatML template."""
    from tokenloom.chat.templates.template import built_in

    folder = tmp_path_factory.mktemp("small")
    return vocabularies.save(folder, vocabularies.definition(), built_in("chatml"), ["<|im_end|>"])


@pytest.fixture
def build(tmp_path, small):
    """`tokenloom.build`, into a new folder, with the small tokenizer unless another is given."""
    numbers = itertools.count()

    def run(source, **options):
        defaults = {"tokenizer": small, "out": tmp_path / f"{next(numbers)}.store"}
        return tokenloom.build(source, **defaults | options)

    return run


@pytest.fixture
def forked(build):
    """A store of `count` conversations, each of which gives examples that begin alike."""
    return lambda count, seed=0, **more: build(
        dialogues(count, seed), chat_template=REWRITING, **more
    )


@pytest.fixture
def refusal(build):
    """The errors of a build that must fail."""

    def run(source, **options):
        with pytest.raises(tokenloom.DataError) as caught:
            build(source, **options)
        return [finding for finding in caught.value.findings if finding.level == "error"]

    return run


@pytest.fixture
def templated(tmp_path):
    """A small tokenizer with a given template and special tokens."""
    numbers = itertools.count()

    def make(template, *special, merges=(), stops=(), **more):
        content = vocabularies.definition(special or vocabularies.CHATML, merges, **more)
        return vocabularies.save(tmp_path / f"tokenizer-{next(numbers)}", content, template, stops)

    return make


@pytest.fixture
def spaceless(templated):
    """A word's first piece is its first letter: d, e, f, g and h are 0 to 4, modulo 5."""
    return templated(
        None, normalizer={"type": "Replace", "pattern": {"String": " "}, "content": ""}
    )


@pytest.fixture
def small_blocks(monkeypatch):
    """Under `plan="blocks"`, a store of a few dozen examples then has several."""
    monkeypatch.setattr("tokenloom.loader.blocks._EXAMPLES_A_BLOCK", 16)
