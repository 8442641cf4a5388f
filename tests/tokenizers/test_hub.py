import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

import tokenloom
from tests.support import GPT2, SMOLLM2, chat, codes, python, write_lines


def build_command(tmp_path, tokenizer, **variables):
    source = write_lines(tmp_path / "a.jsonl", [chat("a", "b")])
    flags = "--tokenizer", tokenizer, "--out", tmp_path / "out"
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "cache"), **variables}
    return python("-m", "tokenloom", "build", source, *flags, env=environment)


@pytest.mark.slow
def test_a_revision_is_pinned_and_its_commit_is_in_the_manifest(build):
    commit = Path(hf_hub_download(GPT2, "tokenizer.json")).parent.name
    for name in GPT2, f"{GPT2}@main", f"{GPT2}@{commit}":
        assert build([{"text": "a"}], tokenizer=name).manifest.tokenizer.revision == commit


def test_offline_a_cache_that_may_lack_the_stop_tokens_is_warned_of(tmp_path):
    model = tmp_path / "cache" / f"models--{SMOLLM2.replace('/', '--')}"
    for name in "tokenizer.json", "tokenizer_config.json", "config.json":
        file = Path(hf_hub_download(SMOLLM2, name))
        (snapshot := model / "snapshots" / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, snapshot)
    (model / "refs").mkdir()
    (model / "refs/main").write_text(snapshot.name)
    assert "generation_config.json" in build_command(tmp_path, SMOLLM2, HF_HUB_OFFLINE="1").stderr
    assert codes(tokenloom.open(tmp_path / "out").findings) == ["incomplete-tokenizer"]


def test_a_model_that_has_no_such_file_is_not(build):
    assert build([{"text": "a"}], tokenizer="google-bert/bert-base-cased").findings == []


@pytest.mark.once
@pytest.mark.parametrize(
    ("status", "code", "said"),
    [(403, "GatedRepo", "is gated: ask for access"), (404, "RevisionNotFound", "no revision 'v9'")],
)
@pytest.mark.slow
def test_a_refusal_is_put_in_words(tmp_path, status, code, said):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        done = build_command(tmp_path, "maker/model@v9", HF_ENDPOINT=address)
        server.shutdown()
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
