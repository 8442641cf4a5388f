"""The public files that some rows need, and where to get them."""

from pathlib import Path

_LLAMA_FACTORY = "https://github.com/hiyouga/LLaMA-Factory, under data/"
SOURCES = {
    "agents/tau_airline.json": (
        "https://github.com/sierra-research/tau-bench, "
        "as historical_trajectories/gpt-4o-airline.json"
    ),
    "chat/glaive_toolcall_en_demo.json": _LLAMA_FACTORY,
    "chat/dpo_en_demo.json": _LLAMA_FACTORY,
    "chat/gsm8k_test.jsonl": "https://github.com/openai/grade-school-math, as test.jsonl",
    "tagging/en_ewt-ud-dev.iob2": "https://github.com/UniversalNER/UNER_English-EWT",
    "cloze/winogrande_dev.jsonl": "https://winogrande.allenai.org, as dev.jsonl",
    "molecules/aqsoldb_curated.csv": "https://github.com/mcsorkun/AqSolDB, its curated table",
    "audio": (
        "https://github.com/Jakobovski/free-spoken-digit-dataset, as the files recordings/*_0.wav"
    ),
}


class MissingData(Exception):
    pass


def find(folder: Path, name: str) -> Path:
    source = SOURCES[name]
    if not (path := folder / name).exists():
        raise MissingData(f"it needs {path}. Get that from {source}.")
    return path
