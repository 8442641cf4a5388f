import itertools
import json
import random
import shutil
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import ROOT, write_lines
from tests.support.stores import contents, conversations
from tokenloom.cli import app


@pytest.mark.slow
@pytest.mark.once
def test_any_flipped_byte_is_named_and_a_rebuild_mends_it(build, small, tmp_path, monkeypatch):
    # The manifest names its source and tokenizer, so with relative paths its bytes never vary.
    monkeypatch.chdir(tmp_path)
    source = write_lines(Path("a.jsonl"), conversations(8))
    build = partial(build, tokenizer=shutil.copytree(small, "tokenizer"), workers=1)
    out, rng = build(source, shard_bytes=500).path, random.Random(0)
    right = contents(out)
    for path in (path for path in sorted(out.rglob("*")) if path.is_file() and path.stat().st_size):
        whole = path.read_bytes()
        for place in (
            range(len(whole)) if path.name == "manifest.json" else rng.sample(range(len(whole)), 3)
        ):
            path.write_bytes(
                whole[:place] + bytes([whole[place] ^ 1 << rng.randrange(8)]) + whole[place + 1 :]
            )
            with pytest.raises(tokenloom.DataError, match=path.name):
                tokenloom.verify(out)
        assert contents(build(source, shard_bytes=500, out=out).path) == right


def test_every_flip_in_the_seals_own_key_is_named(build):
    manifest = build(conversations(1)).path / "manifest.json"
    whole = manifest.read_bytes()
    for place, bit in itertools.product(range(at := whole.index(b'"seal"'), at + 6), range(8)):
        manifest.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
        with pytest.raises(tokenloom.DataError, match="manifest"):
            tokenloom.verify(manifest.parent)


def test_the_command_names_every_missing_shard_and_exits_with_1(build):
    out = build(conversations(20), shard_bytes=500, workers=1).path
    assert CliRunner().invoke(app, ["verify", str(out)]).exit_code == 0
    for path in (missing := sorted(out.glob("*.arrow"))[1:3]):
        path.unlink()
    done = CliRunner().invoke(app, ["verify", str(out), "--json"])
    named = [finding["file"] for finding in json.loads(done.stdout)["findings"]]
    assert (done.exit_code, named) == (1, list(map(str, missing)))


def test_a_store_from_before_manifests_were_sealed_verifies():
    assert tokenloom.verify(ROOT / "tests/released/v1/store")["files"] == 9


@pytest.mark.parametrize("name", ["../outside.arrow", "/etc/hostname", "a/../../b", "C:\\a"])
def test_a_manifest_cannot_point_outside_its_store(build, name):
    manifest = build(conversations(1)).path / "manifest.json"
    stated = json.loads(manifest.read_text())
    stated["shards"][0]["file"] = name
    manifest.write_text(json.dumps(stated))
    with pytest.raises(tokenloom.DataError, match="not a path within the store"):
        tokenloom.open(manifest.parent)
