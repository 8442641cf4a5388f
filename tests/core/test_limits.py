"""Past a limit, the refusal is clear, and needs little memory or time."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest

import tokenloom
from tests.support import assistant, call, chat, codes, python, user, write_lines
from tokenloom.core import limits

resource = pytest.importorskip("resource")


@pytest.mark.once
@pytest.mark.slow
def test_a_line_that_unpacks_to_four_gigabytes_in_any_container(tmp_path, small):
    for name in (names := ["a.jsonl", "b.json", "c.txt", "d.csv", "e.conll", "f.smi"]):
        opening = b'[{"text": "' if name == "b.json" else b'{"text": "a"}\n' * (name == "a.jsonl")
        (tmp_path / f"{name}.gz").write_bytes(
            gzip.compress(opening) + gzip.compress(b"C" * (1 << 24)) * 256
        )
    done = python(
        *("-m", "tokenloom", "check", tmp_path, "--tokenizer", small, "--json", "--workers=1"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
    )
    found = [each for each in json.loads(done.stdout)["findings"] if " MiB" in each["message"]]
    assert sorted({each["file"] for each in found}) == [f"{tmp_path / name}.gz" for name in names]


@pytest.mark.parametrize("spell", [lambda value: value, json.dumps])
def test_nesting(build, refusal, spell):
    def calling(depth):
        arguments = json.loads('{"a":' * depth + "1" + "}" * depth)
        made = call("f")
        made["function"]["arguments"] = spell(arguments)
        return chat(user("a"), assistant(tool_calls=[made]))

    assert len(build([calling(90)])) == 1
    assert "nested too deeply" in refusal([chat("a", "b"), calling(400)])[0].message


@pytest.mark.parametrize(
    "pattern", ["{0..99999999999}", "{0..999}" * 50, "_OP_" * 1000, "(," * 5000]
)
def test_patterns(pattern):
    with pytest.raises(tokenloom.UsageError):
        tokenloom.read(pattern)


@pytest.mark.parametrize(
    "template",
    [
        "{% set r = range(99999) | list %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n-1) }}{% endif %}{% endmacro %}{{ f(99) }}",
        "{% macro f(s) %}{{ f(s ~ s) }}{% endmacro %}{{ f('a') }}",
        "{% set n = namespace(s='a') %}"
        "{% for _ in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}",
        "{% set s = 'a' * 9999999 %}{% for _ in range(99999) %}{{ s }}{% endfor %}",
        "{{ 'a' * 10 ** 12 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' | center(10 ** 12) }}",
        "{{ 'a'.ljust(10 ** 12) }}",
        "{{ '%999999999999d' % 1 }}",
        "{{ '{:999999999999}'.format(1) }}",
        "{% set s = 'a' * 999999 %}{{ s | replace('a', s) }}",
        "{% set s = 'a' * 999999 %}{{ s.join(s) }}",
    ],
)
def test_templates(build, template, monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_SECONDS", 0.5)
    with pytest.raises(
        tokenloom.UsageError, match=r"The chat template (takes|makes|runs for) more than"
    ):
        build([chat("a", "b")], chat_template=template)


def test_a_recipe_whose_aliases_multiply(tmp_path):
    lines = ["a0: &a0 [x]", *(f"a{n}: &a{n} [{f'*a{n - 1},' * 99}]" for n in range(1, 9))]
    with pytest.raises(tokenloom.UsageError, match="aliases"):
        tokenloom.from_recipe(write_lines(tmp_path / "a.yaml", lines))


def test_a_workbook_that_unpacks_too_far(refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 1001)
    assert "Save it as CSV" in refusal(tmp_path / "a.xlsx")[0].message


def test_a_tar_members_name_is_never_a_path_to_write(tmp_path):
    sound, name = io.BytesIO(), "../../outside"
    pytest.importorskip("soundfile").write(sound, [0.0] * 800, 8000, format="FLAC")
    note = json.dumps({"sampling_rate": 8000, "num_samples": 800, "duration": 0.1}).encode()
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for suffix, data in (".flac", sound.getvalue()), (".json", note):
            (info := tarfile.TarInfo(name + suffix)).size = len(data)
            tar.addfile(info, io.BytesIO(data))
    source = write_lines(tmp_path / "a.jsonl", [{"audio_filepath": name + ".flac", "text": "a"}])
    done = tokenloom.convert(
        source, audio_tars=tmp_path / "a.tar", to="nemo-tar", out=tmp_path / "x/y/z"
    )
    assert (done.summary["written"], codes(done.findings)) == (1, [])
    assert not any(tmp_path.rglob("outside*"))
    with tarfile.open(tmp_path / "x/y/z/audio_0.tar") as tar:
        assert not any("/" in member for member in tar.getnames())
