"""Strings and chats as rows of tokens, by the model's own tokenizer."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hansa._data import Arrays
from hansa._trace import warn
from hansa.errors import DataError, UsageError

# The label of padding and of a prompt, as in Transformers.
IGNORED = -100
# A length that follows from the texts would tell of them, and sites must all have the same one.
PUBLIC_LENGTH = 128
_LONGEST_CHOSEN = 512
# Tokenizers with one vocabulary may still split, fold or mark a text in different ways.
_PROBE = " The QUICK brown fox's 12,345 jumps\tover  naïve Ｄogs.\n\n    x = f(y) # 你好 🙂 "  # noqa: RUF001

Tokens = tuple[list[int], list[int]]


def _is_chat(thing: Any) -> bool:
    return isinstance(thing, list | tuple) and all(
        isinstance(x, Mapping) and "role" in x for x in thing
    )


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


@dataclass
class TextReader:
    tokenizer: Any
    # The tokens in a row. If it is None, the first texts that are read settle it.
    length: int | None
    # Whether a long text goes on in further rows. It must not where a row is what is protected.
    splits: bool

    def __call__(self, data: Any) -> Arrays:
        if isinstance(data, str) or not hasattr(data, "__iter__"):
            raise UsageError(
                "with a tokenizer, the data maps each client to a list of its strings or chats"
            )
        clients = data if isinstance(data, Mapping) else {"": data}
        texts = {
            name: [self._tokens(x, name) for x in ([own] if isinstance(own, str) else own)]
            for name, own in clients.items()
        }
        lengths = [len(ids) for own in texts.values() for ids, _ in own]
        self.length = self.length or max(min(max(lengths, default=0), _LONGEST_CHOSEN), 2)
        if not self.splits and max(lengths, default=0) > self.length:
            warn(f"texts of over {self.length} tokens lose their ends; raise sequence_length")
        rows = [
            (name, row) for name, own in texts.items() for text in own for row in self._rows(text)
        ]
        if not rows:
            raise DataError(
                "no text has a token to predict\n  hint: a string needs two tokens, and a chat "
                "needs a message of the assistant's within sequence_length"
            )
        shape, padding = (len(rows), self.length), self.tokenizer.pad_token_id or 0
        ids, labels, mask = (np.full(shape, x, np.int32) for x in (padding, IGNORED, 0))
        for at, (_, (own_ids, own_labels)) in enumerate(rows):
            ids[at, : len(own_ids)], labels[at, : len(own_ids)] = own_ids, own_labels
            mask[at, : len(own_ids)] = 1
        arrays = Arrays(input_ids=ids, attention_mask=mask, labels=labels)
        if isinstance(data, Mapping):
            arrays["client"] = np.array([str(name) for name, _ in rows])
        return arrays

    def description(self) -> str:
        """What a coordinator and its sites must agree on. It tells nothing of any text."""
        vocabulary = self.tokenizer.get_vocab() if hasattr(self.tokenizer, "get_vocab") else {}
        template = getattr(self.tokenizer, "chat_template", None)
        whole = json.dumps([vocabulary, template, self._encode(_PROBE, True)], sort_keys=True)
        digest = hashlib.sha256(whole.encode()).hexdigest()[:16]
        return f"a sequence length of {self.length} and the tokenizer {digest}"

    def _rows(self, text: Tokens) -> Iterator[Tokens]:
        """Nothing predicts a row's first token, so each row starts with the last one before it."""
        assert self.length is not None
        ids, labels = text
        for start in range(0, len(ids) if self.splits else 1, self.length - 1):
            own = labels[start : start + self.length]
            if any(label != IGNORED for label in own[1:]):
                yield ids[start : start + self.length], own

    def _tokens(self, text: Any, client: Any) -> Tokens:
        if isinstance(text, Mapping):
            if {"prompt", "completion"} <= text.keys():
                return self._completion(text["prompt"], text["completion"])
            text = text.get("messages", text.get("text", text))
        if isinstance(text, str):
            ids = self._encode(text, True)
            return ids, ids
        if _is_chat(text):
            return self._chat(text)
        raise DataError(
            f"the client {client!r} has a {type(text).__name__} among its texts\n"
            '  hint: each is a string, or a chat such as [{"role": "user", "content": ...}, ...]'
        )

    def _encode(self, text: str, adds_marks: bool) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=adds_marks, verbose=False)["input_ids"])

    def _completion(self, prompt: Any, completion: Any) -> Tokens:
        if _is_chat(prompt):
            return self._chat([*prompt, *completion], len(prompt))
        ids = self._encode(prompt + completion, True)
        start = _shared_length(self._encode(prompt, True), ids)
        return ids, [IGNORED] * start + ids[start:]

    def _chat(self, messages: Sequence[Any], first: int = 0) -> Tokens:
        """Only what the assistant says is predicted, with the marks that end its turn."""
        if getattr(self.tokenizer, "chat_template", None) is None:
            raise UsageError(
                "the tokenizer has no chat template\n  hint: use that of an instruction-tuned "
                "model, set tokenizer.chat_template, or give strings"
            )

        def written(count: int, invites: bool = False) -> str:
            template = self.tokenizer.apply_chat_template
            return (
                str(template(list(messages[:count]), tokenize=False, add_generation_prompt=invites))
                if count
                else ""
            )

        whole = written(len(messages))
        ids = self._encode(whole, False)
        labels = [IGNORED] * len(ids)
        for at in (at for at in range(first, len(messages)) if messages[at]["role"] == "assistant"):
            if not whole.startswith(turns := written(at + 1)):
                raise DataError(
                    "the chat template rewrites earlier turns, so the assistant's cannot be found\n"
                    '  hint: give each turn as {"prompt": earlier, "completion": [message]}'
                )
            start = _shared_length(self._encode(written(at, True), False), ids)
            stop = _shared_length(self._encode(turns, False), ids)
            labels[start:stop] = ids[start:stop]
        return ids, labels


def reader_of_texts(options: dict[str, Any], is_private: bool, splits: bool) -> TextReader | None:
    """Takes the tokenizer and the length of a row from the options, if they have a tokenizer."""
    if (tokenizer := options.pop("tokenizer", None)) is None:
        return None
    if isinstance(tokenizer, str) or not callable(tokenizer):
        raise UsageError(
            "tokenizer is an object, such as AutoTokenizer.from_pretrained(name) gives"
        )
    length = options.pop("sequence_length", None)
    if length is not None and (not isinstance(length, int) or length < 2):
        raise UsageError(f"sequence_length is a whole number from 2 up, not {length!r}")
    return TextReader(tokenizer, length or (PUBLIC_LENGTH if is_private else None), splits)
