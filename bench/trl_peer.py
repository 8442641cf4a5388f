"""TRL's SFT preparation: assistant-only loss, packing, two processes."""

import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import datasets
import numpy as np
import transformers
from trl import SFTConfig, SFTTrainer

SEQ_LEN = 4096
BATCH_SIZE = 8


class _TimedTrainer(SFTTrainer):
    def _prepare_dataset(self, *args, **keywords):
        start = time.perf_counter()
        prepared = super()._prepare_dataset(*args, **keywords)
        self.seconds = time.perf_counter() - start
        return prepared


@dataclass
class Prepared:
    trainer: SFTTrainer
    speed: float
    """MB/s of loading and preparing, without imports or the model's set-up."""

    @property
    def tokens(self) -> int:
        return int(sum(map(sum, self.trainer.train_dataset["seq_lengths"])))

    @property
    def fill(self) -> float:
        return self.tokens / (len(self.trainer.train_dataset) * SEQ_LEN)

    @property
    def bytes_a_token(self) -> float:
        return self.trainer.train_dataset.data.nbytes / self.tokens

    def serve(self) -> float:
        """Tokens a second from the trainer's own data loader."""
        loader = self.trainer.get_train_dataloader()
        start = time.perf_counter()
        tokens = sum(batch["input_ids"].numel() for batch in loader)
        return tokens / (time.perf_counter() - start)

    def check_against(self, store) -> int:
        """Fail unless every example that fits a row has the same ids and labels in both."""
        stop = store.tokenizer.id_of("<|im_end|>")
        theirs = Counter()
        for row in self.trainer.train_dataset.with_format("numpy"):
            for start, end in pairwise([0, *accumulate(row["seq_lengths"])]):
                ids, labelled = row["input_ids"][start:end], row["labels"][start:end] != -100
                # TRL's templates also label the line end after the stop token.
                labelled[1:] &= ids[:-1] != stop
                theirs[_key(ids, labelled)] += 1
        fitting = [example for example in store if len(example["input_ids"]) <= SEQ_LEN]
        ours = Counter(_key(each["input_ids"], each["labels"] != -100) for each in fitting)
        if ours - theirs or theirs.total() != len(store):
            raise AssertionError(f"{(ours - theirs).total()} examples differ from TRL's")
        return len(fitting)


def prepare(source: Path, tokenizer, work: Path, batch_size: int = BATCH_SIZE) -> Prepared:
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    scratch = tempfile.mkdtemp(dir=work)
    start = time.perf_counter()
    data = datasets.Dataset.from_json(str(source), cache_dir=scratch)
    loading = time.perf_counter() - start

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    settings = SFTConfig(
        scratch,
        assistant_only_loss=True,
        packing=True,
        max_length=SEQ_LEN,
        dataset_num_proc=2,
        per_device_train_batch_size=batch_size,
        use_cpu=True,
        bf16=False,
        report_to=[],
    )
    model = transformers.LlamaForCausalLM(config)
    trainer = _TimedTrainer(model, settings, train_dataset=data, processing_class=tokenizer)
    return Prepared(trainer, source.stat().st_size / 1e6 / (loading + trainer.seconds))


def _key(ids, labelled) -> tuple[bytes, bytes]:
    return np.asarray(ids, np.int64).tobytes(), labelled.tobytes()
