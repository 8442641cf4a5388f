import pytest

import tokenloom
from tests.support import SMOLLM2, chat

pytest.importorskip("transformers")


@pytest.mark.slow
def test_an_added_token_is_no_disagreement_with_transformers():
    rows = [chat("Hear <|clip|>", "b")]
    options = {"add_tokens": ["<|clip|>"], "special_tokens": "parse"}
    assert tokenloom.check(rows, tokenizer=SMOLLM2, **options).findings == []
