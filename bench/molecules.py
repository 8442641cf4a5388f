"""Building molecules beside a regex loop, and serving fragments beside RDKit."""

import csv
import gc
import itertools
import random
import re
import statistics
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rdkit import Chem, RDLogger
from rdkit.Chem import BRICS

import tokenloom
from bench.common import RUNS, Bench, watch
from tokenloom.molecules import Fragments

ROWS = 5_000_000
BATCH_SIZE = 256
_TOKEN = re.compile(r"\[[^\]]+\]|Br?|Cl?|%\d\d|[NOSPFIbcnosp*\d().=#$:/\\~-]")


def molecules(bench: Bench) -> None:
    with bench.public("molecules/aqsoldb_curated.csv").open(encoding="utf-8") as file:
        once = [(row["SMILES"].strip(), float(row["Solubility"])) for row in csv.DictReader(file)]
    smiles, values = zip(*itertools.islice(itertools.cycle(once), ROWS), strict=True)
    files = {kind: bench.work / f"molecules.{kind}" for kind in ("parquet", "csv", "smi")}
    pq.write_table(pa.table({"smiles": smiles, "solubility": values}), files["parquet"])
    lines = "".join(f"{each},{value:.3f}\n" for each, value in zip(smiles, values, strict=True))
    files["csv"].write_text("smiles,solubility\n" + lines)
    files["smi"].write_text("\n".join(smiles) + "\n")

    out = bench.work / "molecules.store"
    for source in files.values():
        speeds, loops = [], []
        for _ in range(RUNS):  # In turns, so that both meet the machine in the same mood.
            speeds.append(ROWS / bench.build_once("core", source, out, "--tokenizer", "smiles"))
            loops.append(_regex_loop(smiles[:200_000], tokenloom.open(out)))
        rows, peer = statistics.median(speeds), statistics.median(loops)
        bench.ratio(f"Build 5 M molecules from {source.suffix}", rows / 1e3, peer / 1e3, "k/s", 5)
    command = "build", files["parquet"], "--tokenizer", "smiles", "--context", "solubility"
    peak = watch(bench.installs["core"], *command, "--out", bench.work / "watched-molecules")[1]
    bench.at_most("Memory of that build, with a context column", peak, " MB", 1000)

    source = bench.public("molecules/aqsoldb_curated.csv")
    store = tokenloom.build(source, tokenizer="smiles", out=out, fragments="brics")
    joined = [store] * (ROWS // len(store))
    loader = tokenloom.Loader(joined, batch_size=BATCH_SIZE, transform=Fragments("brics"))
    ours, peer = _rate(loader, 400), _rate(_rdkit_batches(store), 10)
    bench.ratio("Serve molecules with BRICS fragments", ours / 1e3, peer / 1e3, "k/s", 50)


def _regex_loop(smiles, store) -> float:
    """Rows a second, given the vocabulary and the strings in memory, and writing nothing."""
    ids = {token: number for number, token in enumerate(store.tokenizer.pieces)}
    first, last = ids["[CLS]"], ids["[SEP]"]
    gc.disable()  # It would walk the growing list again and again.
    start = time.perf_counter()
    rows = [[first, *[ids[token] for token in _TOKEN.findall(each)], last] for each in smiles]
    seconds = time.perf_counter() - start
    gc.enable()
    fitting = (row for row in rows[:20_000] if len(row) <= 256)
    assert all(row == own["input_ids"].tolist() for row, own in zip(fitting, store, strict=False))
    return len(rows) / seconds


def _rdkit_batches(store):
    RDLogger.DisableLog("rdApp.*")
    ids = {token: number for number, token in enumerate(store.tokenizer.pieces)}
    every = store.column("smiles").to_pylist()
    rng = random.Random(0)
    while True:
        rows = []
        for smiles in rng.sample(every, BATCH_SIZE):
            mol = Chem.MolFromSmiles(smiles)
            found = sorted(BRICS.BRICSDecompose(mol, minFragmentSize=3)) if mol else [""]
            rows.append([ids.get(token, 1) for token in _TOKEN.findall(rng.choice(found))])
        padded = np.zeros((BATCH_SIZE, max(map(len, rows))), np.int64)
        for line, row in zip(padded, rows, strict=True):
            line[: len(row)] = row
        yield padded


def _rate(batches, count: int) -> float:
    start = time.perf_counter()
    served = sum(BATCH_SIZE for _ in itertools.islice(batches, count))
    return served / (time.perf_counter() - start)
