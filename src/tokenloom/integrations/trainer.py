"""transformers' `Trainer`, fed by a loader."""

from __future__ import annotations

import dataclasses
import json
import math
import warnings
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenloom.core.errors import TokenloomWarning, UsageError, plural
from tokenloom.core.extras import require
from tokenloom.integrations.accumulation import check_accumulation
from tokenloom.loader.loader import Loader
from tokenloom.store.store import Store
from tokenloom.training.batch import Batch

if TYPE_CHECKING:
    import torch
    import transformers
else:
    torch = require("torch", "torch", "LoaderTrainer")
    transformers = require("transformers", "torch", "LoaderTrainer")

# Without these, it would divide the loss again, or resume at the wrong batch, and say nothing.
_HOOKS = "loss_is_scaled_for_ga", "get_resumed_dataloader", "_init_training_state"
if not all(hasattr(transformers.Trainer, name) for name in _HOOKS):
    raise UsageError(
        "LoaderTrainer needs transformers 5.25 or a later 5.x, and cannot work with "
        f"{transformers.__version__}. Install one, or call batch.loss in a loop of your own."
    )

STATE_FILE = "loader_state.json"
_DEFAULTS = {each.name: each.default for each in dataclasses.fields(transformers.TrainingArguments)}
_UNUSED = (
    "auto_find_batch_size",
    "data_seed",
    "dataloader_drop_last",
    "dataloader_num_workers",
    "train_sampling_strategy",
)


class _Measured:
    """The sums and counts of batches' `metrics`. Every rank's batches have the same names."""

    def __init__(self) -> None:
        self._totals: dict[str, Any] = {}

    def add(self, batch: Batch) -> None:
        for name, values in batch.metrics.items():
            own = torch.stack([values.sum(), values.new_tensor(len(values))])
            self._totals[name] = self._totals.get(name, 0) + own

    def means(self, accelerator: Any) -> dict[str, float]:
        """Over all ranks, since this was last called."""
        totals, self._totals = accelerator.reduce(self._totals, "sum"), {}
        return {name: float(total / count.clamp(1)) for name, (total, count) in totals.items()}


class LoaderTrainer(transformers.Trainer):
    """A `Trainer` whose `train_dataset`, and `eval_dataset` if any, are loaders.

    The loader has already batched the data and split it across ranks, so the trainer does neither.
    Its own settings for that are refused or warned of. Checkpoints hold the loader's state, and
    the tokenizer with the chat template and stop token that were trained.

    It takes the arguments of `Trainer`.

    Examples:
        >>> arguments = TrainingArguments("out", max_steps=100, gradient_accumulation_steps=4)
        >>> train = tokenloom.Loader("chats.store", seq_len=2048, accumulate=4)
        >>> LoaderTrainer(model, arguments, train_dataset=train).train()
    """

    loss_is_scaled_for_ga = True

    def get_train_dataloader(self) -> Any:
        loader, args = self._loader, self.args
        check_accumulation(loader, "gradient_accumulation_steps", args.gradient_accumulation_steps)
        self._check(loader, "per_device_train_batch_size")
        if unused := self._unused_settings():
            message = f"The loader makes the batches, so these go unused: {', '.join(unused)}."
            warnings.warn(message, TokenloomWarning, stacklevel=2)
        return loader

    def get_total_train_batch_size(self, args: Any) -> int:
        return self._loader.batch_size * self._loader.accumulate * self._loader.world_size

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        own: Any = self.eval_dataset
        data = own[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset or own
        if not isinstance(data, Loader) or data.endless or self.compute_metrics:
            raise UsageError(
                "Evaluation takes a loader that is no mixture, and gives only the loss."
            )
        self._check(data, "per_device_eval_batch_size", whole_too=True)
        return data

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        return dataloader

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        """Each batch already knows the count of labels in its whole step."""
        return [batch.to(device) for batch in islice(epoch_iterator, num_batches)], None

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **keywords: Any) -> Any:
        loss = inputs.loss(model, label_smoothing=self.args.label_smoothing_factor)
        if model.training:
            self._measured.add(inputs)
        return loss

    def log(self, logs: dict[str, float], *args: Any, **keywords: Any) -> None:
        if "loss" in logs:
            logs |= self._measured.means(self.accelerator)
        super().log(logs, *args, **keywords)

    @cached_property
    def _measured(self) -> _Measured:
        return _Measured()

    def evaluation_loop(
        self, dataloader: Any, *args: Any, metric_key_prefix: str = "eval", **_: Any
    ) -> Any:
        """The mean loss of a label or a pair, over the whole pass and all ranks."""
        totals, measured = torch.zeros(3, device=self.args.device), _Measured()
        self.model_wrapped.eval()
        dataloader.seek(0)
        for batch in dataloader:
            batch.step_targets = batch.world_size  # Makes `loss` a plain sum.
            with torch.no_grad(), self.compute_loss_context_manager():
                loss = self.compute_loss(self.model_wrapped, batch).item()
            targets = (
                len(set(batch.records)) if dataloader.objective.counts_groups else batch.targets
            )
            totals += totals.new_tensor([loss, targets, len(batch.examples)])
            measured.add(batch)
        total, labelled, examples = self.accelerator.reduce(totals, "sum").tolist()
        examples /= self.args.world_size // dataloader.world_size
        means = {"loss": total / max(labelled, 1), **measured.means(self.accelerator)}
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in means.items()}
        return transformers.trainer_utils.EvalLoopOutput(np.empty(0), None, metrics, int(examples))

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        if self.args.should_save and self.train_dataset is not None:
            folder = Path(output_dir or self.args.output_dir or ".")
            (folder / STATE_FILE).write_text(json.dumps(self._loader.state_dict()))
            self._save_tokenizer(folder)

    def _save_tokenizer(self, folder: Path) -> None:
        """Each store adds its stop token. The template is that of the weightiest that has one."""
        loader, given = self._loader, self.processing_class
        size = loader.stores[0].manifest.tokenizer.size
        if given is not None and not (hasattr(given, "__len__") and len(given) <= size):
            message = (
                "processing_class is a processor, or has tokens that the store lacks, so it is "
                "saved as it is. Give it the chat template and the stop token that were trained."
            )
            warnings.warn(message, TokenloomWarning, stacklevel=2)
            return
        kinds: dict[tuple[str | None, str | None], Store] = {}
        for source in sorted(loader.sources, key=lambda source: -(source.weight or 0)):
            for store in source.stores:
                kind = store.manifest.template, store.manifest.options.get("stop_token")
                kinds.setdefault(kind, store)
        # "none" is that of two-field records with no template. The last to be saved prevails.
        best_first = sorted(kinds, key=lambda kind: {None: 2, "none": 1}.get(kind[0], 0))
        for kind in reversed(best_first):
            kinds[kind].tokenizer.save_pretrained(folder)

    def _init_training_state(self, *args: Any, **keywords: Any) -> tuple[int, int]:
        """The epoch to start in and the batches done in it, which the loader's state decides."""
        counted = super()._init_training_state(*args, **keywords)
        loader, checkpoint = self._loader, keywords.get("resume_from_checkpoint") or args[3]
        if checkpoint and not self.args.ignore_data_skip:
            if not (file := Path(checkpoint, STATE_FILE)).exists():
                raise UsageError(
                    f"{file} is missing. To start the data anew, set ignore_data_skip."
                )
            loader.load_state_dict(json.loads(file.read_text()))
        if loader.endless:
            return counted
        place = loader.epoch, len(loader) - loader.batches_left
        if (
            checkpoint
            and place != counted
            and self.args.max_steps < 0
            and not self.args.ignore_data_skip
        ):
            batches = self.args.num_train_epochs * len(loader) - place[0] * len(loader) - place[1]
            steps = self.state.global_step + math.ceil(batches / loader.accumulate)
            raise UsageError(
                "The step size has changed, so the trainer would miscount the epochs. "
                f"To finish them, set max_steps={steps}."
            )
        return place

    def _prepare_input(self, data: Any) -> Any:
        return data if isinstance(data, Batch) else super()._prepare_input(data)

    def _check(self, loader: Loader, batch_size: str, *, whole_too: bool = False) -> None:
        """Refuse what would train otherwise than it says. `whole_too` admits an unsplit loader."""
        args = self.args
        if self.compute_loss_func is not None:
            raise UsageError(
                "LoaderTrainer takes its loss from batch.loss, and not from compute_loss_func. "
                "Override compute_loss instead, and divide by the batch's step_targets."
            )
        if (size := getattr(args, batch_size)) not in (_DEFAULTS[batch_size], loader.batch_size):
            raise UsageError(
                f"The loader has batch_size={loader.batch_size}, and the trainer "
                f"{batch_size}={size}. Make them equal, or leave the trainer's out."
            )
        if loader.batching == "tree" and args.include_num_input_tokens_seen == "non_padding":
            raise UsageError(
                'A tree has no mask to count by. Set include_num_input_tokens_seen="all".'
            )
        if args.n_gpu > 1:
            raise UsageError("For several devices, start with torchrun.")
        if self.get_cp_size() > 1 or self.get_sp_size() > 1:
            raise UsageError("LoaderTrainer takes neither context nor sequence parallelism.")
        ranks = args.world_size // self.get_tp_size()
        if loader.world_size != ranks and not (whole_too and loader.world_size == 1):
            raise UsageError(
                f"The loader has world_size={loader.world_size}, and the trainer "
                f"{plural(ranks, 'data-parallel rank')}. Leave rank and world_size to the loader, "
                "or under tensor parallelism, pass the data-parallel ones."
            )

    def _unused_settings(self) -> list[str]:
        unused = [name for name in _UNUSED if getattr(self.args, name) != _DEFAULTS[name]]
        usual = transformers.default_data_collator, transformers.DataCollatorWithPadding
        if self.data_collator not in usual and type(self.data_collator) not in usual:
            unused.append("data_collator")
        return unused

    @property
    def _loader(self) -> Loader:
        if not isinstance(self.train_dataset, Loader):
            raise UsageError("LoaderTrainer takes a tokenloom.Loader as its train_dataset.")
        return self.train_dataset
