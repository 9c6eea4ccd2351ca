"""A GGUF in the shape of one of the paper's models, with random Q4_K weights.

All have Qwen's tokenizer and template, so Falcon's and Granite's vocabularies are too large.
"""

import ctypes
import re
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

from dyadlab.engines.llamacpp.library import c_function
from dyadlab.files import atomic
from dyadlab.models.llama_source import llama_source
from dyadlab.models.locations import models_folder

Q4_K, BLOCK, BLOCK_BYTES = gguf.GGMLQuantizationType.Q4_K, 256, 144
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

# How much of two marks a token has: any other, a plain word, a capitalized one, the newline.
_READ = np.array([[1, 0], [1, 0], [1, 0], [0, 1]])
_TIED = np.array([[1, 0], [2, 0], [1, 0.5], [0, 0.25]])  # where one matrix reads and writes


class Shape(NamedTuple):
    architecture: str
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int = 152064


SHAPES = {
    "qwen2.5-7b": Shape("qwen2", 28, 3584, 18944, 28, 4, 128),
    "falcon3-7b": Shape("llama", 28, 3072, 23040, 12, 4, 256),
    "granite3.3-8b": Shape("granite", 40, 4096, 12800, 32, 8, 128),
    "gemma2-9b": Shape("gemma2", 42, 3584, 14336, 16, 8, 256, 256000),
}


def _quantized(blocks: np.ndarray) -> np.ndarray:
    values = np.ascontiguousarray(blocks, np.float32)
    packed = np.empty((len(values), BLOCK_BYTES), np.uint8)
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    signature = ctypes.c_size_t, ctypes.c_int, pointer, pointer, number, number, number, pointer
    quantize = c_function("ggml_quantize_chunk", *signature)
    quantize(Q4_K, values.ctypes.data, packed.ctypes.data, 0, len(values), BLOCK, None)
    return packed


def random_model(shape: str, vocabulary: Path | None = None) -> Path:
    """Written once. By default the vocabulary comes with llama.cpp's source."""
    path = models_folder().absolute() / f"random-{shape}.gguf"
    if not path.exists():
        _write(path, vocabulary or llama_source() / "models/ggml-vocab-qwen2.gguf", SHAPES[shape])
    return path


def _write(path: Path, vocabulary: Path, shape: Shape) -> None:
    rng = np.random.default_rng(0)
    pool = _quantized(rng.normal(0, 0.02, (8192, BLOCK)))

    def matrix(rows: int, columns: int) -> np.ndarray:
        return pool[rng.integers(len(pool), size=(rows, columns // BLOCK))]

    with atomic(path) as scratch:
        writer = gguf.GGUFWriter(scratch, shape.architecture)
        tokens = _describe(writer, vocabulary, shape)

        def add(name: str, blocks: np.ndarray) -> None:
            writer.add_tensor(f"{name}.weight", blocks.reshape(len(blocks), -1), raw_dtype=Q4_K)

        # Stray tokens would tokenize differently when read back, which real messages seldom do.
        # So a mark in each embedding makes a capitalized word follow a newline, and plain words
        # follow all else.
        kinds = sum(
            kind * np.array([bool(re.fullmatch(pattern, token)) for token in tokens])
            for kind, pattern in enumerate(("Ġ[a-z]{3,8}", "[A-Z][a-z]{2,7}", "Ċ"), 1)
        )
        embedding, output = (matrix(shape.vocabulary, shape.width) for _ in range(2))
        marks, ones = rng.choice([-1.0, 1.0], (2, BLOCK)), np.ones(shape.width, np.float32)
        is_tied = shape.architecture == "gemma2"
        embedding[:, 0] = _quantized(30 * (_TIED if is_tied else _READ) @ marks)[kinds]
        add("token_embd", embedding)
        if not is_tied:
            for kind, mark in enumerate(_quantized(0.02 * marks), 1):
                output[kinds == kind, 0] = mark
            add("output", output)
        writer.add_tensor("output_norm.weight", ones / 1000 if is_tied else ones)
        norms = ["attn_norm", "ffn_norm"]
        if shape.architecture == "gemma2":
            norms += ["post_attention_norm", "post_ffw_norm"]
        for block in (f"blk.{layer}" for layer in range(shape.layers)):
            for name, heads in {"q": shape.heads, "k": shape.kv_heads, "v": shape.kv_heads}.items():
                rows = heads * shape.head_size
                add(f"{block}.attn_{name}", matrix(rows, shape.width))
                if shape.architecture == "qwen2":
                    writer.add_tensor(f"{block}.attn_{name}.bias", np.zeros(rows, np.float32))
            add(f"{block}.attn_output", matrix(shape.width, shape.heads * shape.head_size))
            add(f"{block}.ffn_gate", matrix(shape.feed_forward, shape.width))
            add(f"{block}.ffn_up", matrix(shape.feed_forward, shape.width))
            add(f"{block}.ffn_down", matrix(shape.width, shape.feed_forward))
            for norm in norms:
                writer.add_tensor(f"{block}.{norm}.weight", ones)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _describe(writer: gguf.GGUFWriter, vocabulary: Path, shape: Shape) -> list[str]:
    fields = gguf.GGUFReader(vocabulary).fields
    tokens, kinds, merges = (
        fields[f"tokenizer.ggml.{name}"].contents() for name in ("tokens", "token_type", "merges")
    )
    kinds += [gguf.TokenType.UNUSED] * (shape.vocabulary - len(tokens))
    tokens += [f"[PAD{index}]" for index in range(len(tokens), shape.vocabulary)]
    writer.add_name("random weights")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_S)
    writer.add_block_count(shape.layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    if shape.architecture == "granite":
        writer.add_logit_scale(1.0)
    writer.add_rope_freq_base(1e6)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(tokens.index("<|endoftext|>"))
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHATML)
    return tokens
