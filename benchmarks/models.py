"""Weights of public models from the Hugging Face hub, and enough of GPT-2 to get its activations."""

import json
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import softmax

GPT2 = "openai-community/gpt2"  # MIT licence
MINILM = "sentence-transformers/all-MiniLM-L6-v2"  # Apache 2.0
HEADS = 12
LONGEST_TOKEN = 20


def download(model: str, name: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(model, name))


def weights(model: str, name: str) -> np.ndarray:
    from safetensors import safe_open

    with safe_open(download(model, "model.safetensors"), "np") as file:
        return np.asarray(file.get_tensor(name))


def gpt2_encode(text: str, count: int) -> np.ndarray:
    """The first tokens of English text. Taking the longest match each time is close to GPT-2's own merges."""
    vocabulary = json.loads(Path(download(GPT2, "vocab.json")).read_text(encoding="utf-8"))
    text = text.encode("ascii", "ignore").decode().replace(" ", "\u0120")
    tokens, start = np.empty(count, np.intp), 0
    for i in range(count):
        pieces = (text[start : start + length] for length in range(LONGEST_TOKEN, 0, -1))
        piece = next(piece for piece in pieces if piece in vocabulary)
        tokens[i], start = vocabulary[piece], start + len(piece)
    return tokens


def gpt2_states(tokens: np.ndarray, blocks: int) -> np.ndarray:
    """The residual stream after some blocks (Radford and others, 2019), for a (texts, length) array of tokens."""
    tensor, (texts, length) = partial(weights, GPT2), tokens.shape

    def linear(x: np.ndarray, name: str) -> np.ndarray:
        return x @ tensor(f"{name}.weight") + tensor(f"{name}.bias")

    def normed(x: np.ndarray, name: str) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * tensor(f"{name}.weight") + tensor(f"{name}.bias")

    future = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    x = (tensor("wte.weight")[tokens] + tensor("wpe.weight")[:length]).reshape(texts * length, -1)
    for block in (f"h.{i}" for i in range(blocks)):
        mixed = linear(normed(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        query, key, value = mixed.reshape(texts, length, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
        attention = softmax(query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5 + future, axis=-1)
        x = x + linear((attention @ value).swapaxes(1, 2).reshape(x.shape), f"{block}.attn.c_proj")
        hidden = linear(normed(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        hidden *= 0.5 + 0.5 * np.tanh((2 / np.pi) ** 0.5 * hidden * (1 + 0.044715 * hidden * hidden))
        x = x + linear(hidden, f"{block}.mlp.c_proj")
    return x.reshape(texts, length, -1)
