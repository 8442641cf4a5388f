"""A model to score with: loading it, checking that it suits the store, and running it frugally."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from xxhash import xxh3_128

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.core.trees import parted
from tokenloom.store.store import Store
from tokenloom.tokenizers.loading import load_tokenizer
from tokenloom.training.abilities import kernel_for
from tokenloom.training.layouts import Layout, as_padded, as_runs
from tokenloom.training.models import learnt_positions, unwrapped
from tokenloom.training.trials import is_causal

_MOST_LOGITS = 1 << 24
# Models round their embedding tables up, past the tokenizer's last id.
_MOST_SPARE_IDS = 1024


class Model:
    """A name is loaded by transformers' `AutoModelFor{kind}`.

    `max_tokens` bounds a batch, padding included, and `batch_size` its rows.
    """

    def __init__(
        self,
        model: Any,
        kind: str,
        store: Store,
        device: str | None,
        max_tokens: int | None,
        batch_size: int | None,
    ) -> None:
        self.torch = require("torch", "torch", "score")
        if isinstance(model, str | os.PathLike):
            device = device or self._best_device()
            model = _load(os.fspath(model), kind, store, on_cpu=device == "cpu")
        elif not isinstance(model, self.torch.nn.Module):
            raise UsageError("A model is a hub name, a folder, or a transformers model.")
        model = unwrapped(model)  # A compiled model would not run the hooks that scoring needs.
        try:
            self.module = model.to(device) if device else model
        except (RuntimeError, AssertionError) as error:
            raise UsageError(f"Cannot use the device {device}: {error}") from None
        self.name = getattr(model, "name_or_path", "") or type(model).__name__
        self.device = next(model.parameters()).device
        self._max_tokens = max_tokens or (1024 if self.device.type == "cpu" else 16_384)
        self._room_in_longest_rows = 0 if max_tokens else 2
        self._batch_size = batch_size or self._max_tokens
        self._pad = store.manifest.tokenizer.pad_id
        self._check_vocabulary(store)

    @property
    def limit(self) -> int | None:
        """The most tokens in a row."""
        stated = getattr(self.module.config, "max_position_embeddings", None)
        return learnt_positions(self.module) or stated

    @cached_property
    def is_masked(self) -> bool:
        """Whether it sees the tokens on both sides."""
        has_encoder = getattr(self.module.config, "is_encoder_decoder", False)
        return has_encoder or not is_causal(self.module)

    def digest(self) -> str:
        digest = xxh3_128(str(getattr(self.module.config, "id2label", "")).encode())
        for weights in self.module.parameters():
            digest.update(weights.detach().reshape(-1).view(self.torch.uint8).cpu().numpy())
        return digest.hexdigest()

    def batches(self, rows: Sequence[Array]) -> Iterator[tuple[list[int], dict[str, Any]]]:
        """Rows of similar length, as their numbers and the model's inputs."""
        return ((own, layout.inputs) for own, layout in self._padded(rows))

    def _padded(self, rows: Sequence[Array]) -> Iterator[tuple[list[int], Layout]]:
        order = sorted(range(len(rows)), key=lambda row: -len(rows[row]))
        while order:
            width = len(rows[order[0]])
            count = max(min(self._max_tokens // max(width, 1), self._batch_size), 1)
            own, order = order[:count], order[count:]
            yield own, as_padded(Ragged.from_arrays([rows[n] for n in own]), self.device, self._pad)

    def tensor(self, values: Any) -> Any:
        return self.torch.as_tensor(values, device=self.device)

    def logits_at(
        self, rows: Sequence[Array], places: Sequence[Array]
    ) -> Iterator[tuple[Array, Any]]:
        """The logits at each row's `places`, a few at a time, numbered as if those were end to end.

        The output layer is intercepted, so that it never sees the other positions or a whole
        batch. Its input is then fed back a slice at a time through a run on a single token, which
        keeps whatever the model does to its logits afterwards, such as capping them.
        """
        head = self.module.get_output_embeddings()
        keywords = {} if self.is_masked else {"use_cache": False}
        step = max(_MOST_LOGITS // self.module.get_input_embeddings().num_embeddings, 1)
        firsts = np.cumsum([0, *map(len, places)])
        for own, layout in self._layouts(rows):
            numbers = np.concatenate([np.arange(firsts[row], firsts[row + 1]) for row in own])
            index = layout.index(
                np.concatenate([layout.paths[n][places[row]] for n, row in enumerate(own)])
            )
            states: list[Any] = []
            for start in range(0, len(numbers), step):
                narrow = partial(_narrow, states, index, slice(start, start + step))
                with head.register_forward_pre_hook(narrow):
                    logits = layout.call(self.module, **keywords).logits
                if not states:
                    raise UsageError(
                        f"{self.name} does not call its output layer, so it cannot be scored."
                    )
                yield numbers[start : start + step], logits[0].float()
                layout = as_padded(Ragged.from_lists([[self._pad]]), self.device)

    def _layouts(self, rows: Sequence[Array]) -> Iterator[tuple[list[int], Layout]]:
        """As trees where the model can take them, and otherwise padded."""
        if self.is_masked or not (kernel := kernel_for(self.module)):
            yield from self._padded(rows)
            return
        filled = [number for number, row in enumerate(rows) if len(row)]
        # By default there is room for the branches of a conversation that is long by itself.
        room = max([self._max_tokens, *(self._room_in_longest_rows * len(row) for row in rows)])
        for members, _ in parted([rows[number] for number in filled], room, self._batch_size):
            own = [filled[member] for member in members]
            yield (
                own,
                as_runs(Ragged.from_arrays([rows[n] for n in own]), self.module, kernel),
            )

    def _best_device(self) -> str:
        if self.torch.cuda.is_available():
            return f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        return "mps" if self.torch.backends.mps.is_available() else "cpu"

    def _check_vocabulary(self, store: Store) -> None:
        ours, size = store.manifest.tokenizer, self.module.get_input_embeddings().num_embeddings
        fits = ours.size <= size <= ours.size + _MOST_SPARE_IDS
        # A model that has no tokenizer of its own can be judged only by its size.
        if name := getattr(self.module, "name_or_path", ""):
            with suppress(UsageError):
                own = load_tokenizer(name).pieces
                if len(own) >= size // 2:
                    # Tokens may have been added to both since, and the table resized.
                    fits = (
                        ours.size <= size and own[: ours.size] == store.tokenizer.pieces[: len(own)]
                    )
        if not fits:
            raise UsageError(
                f"The vocabulary of {self.name} ({size:,} tokens) is not the store's, which was "
                f"built with {ours.name} ({ours.size:,}). Build it with the model's tokenizer."
            )


def _narrow(states: list[Any], index: Any, part: slice, _: Any, given: Any) -> Any:
    """An output layer's input: `part` of the states at `index`, which the first call keeps."""
    states[:] = states or [given[0][index]]
    return states[0][None, part]


def _load(name: str, kind: str, store: Store, *, on_cpu: bool) -> Any:
    transformers = require("transformers", "torch", "score")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        # Alone, the decoder of such a model would load as a causal one, and be nonsense.
        if kind == "CausalLM" and transformers.AutoConfig.from_pretrained(name).is_encoder_decoder:
            raise ValueError("It has an encoder and a decoder, and is no causal language model.")
        model, loading = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(
            name, dtype="float32" if on_cpu else "auto", output_loading_info=True
        )
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"Cannot load {name} as a model for {store.task}: {cause}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    if missing := sorted(loading["missing_keys"]):
        raise UsageError(
            f"{name} was not trained for {store.task}: it has no weights for {missing[0]}."
        )
    return model
