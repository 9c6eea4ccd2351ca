"""Tiny random-weight GGUFs in the architectures and template quirks of the paper's models."""

import gguf
import numpy as np
from gguf.vocab import bytes_to_unicode

# On a GPU, llama.cpp has kernels for Gemma's soft cap only with heads of 128 and more.
WIDTH, HEAD, FEED_FORWARD, DEPTH = 256, 128, 128, 4
TURNS = "{% for m in messages %}"
ASK = "{% endfor %}{% if add_generation_prompt %}"
# Each family's architecture, control tokens (the start of text first, the end of a turn second),
# and template.
FAMILIES = {
    "qwen": (
        "qwen2",
        ["<|endoftext|>", "<|im_end|>", "<|im_start|>"],
        TURNS + "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
        + ASK + "<|im_start|>assistant\n{% endif %}",
    ),
    # Role markers that are plain text, and a start token that the template doesn't write.
    "falcon": (
        "llama",
        ["<|startoftext|>", "<|endoftext|>"],
        TURNS + "{{ '<|' + m.role + '|>\n' + m.content }}"
        + "{{ eos_token * (m.role == 'assistant') + '\n' }}"
        + ASK + "<|assistant|>\n{% endif %}",
    ),
    # No system role, strict alternation, and a start token that the template writes itself.
    "gemma": (
        "gemma2",
        ["<bos>", "<end_of_turn>", "<start_of_turn>"],
        "{{ bos_token }}" + TURNS
        + "{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
        "{{ raise_exception('Only user and assistant, in turn') }}{% endif %}"
        "<start_of_turn>{{ m.role | replace('assistant', 'model') }}\n{{ m.content | trim }}"
        "<end_of_turn>\n" + ASK + "<start_of_turn>model\n{% endif %}",
    ),
    # Asks for the date, and puts a control token right before the answer.
    "granite": (
        "granite",
        ["<|start_of_text|>", "<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>"],
        "{% set today = strftime_now('%B %d, %Y') %}{% if messages[0].role != 'system' %}{{ "
        "today }}{% endif %}"
        + TURNS + "<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content }}<|end_of_text|>\n"
        + ASK + "<|start_of_role|>assistant<|end_of_role|>{% endif %}",
    ),
}  # fmt: skip
_WORDS = (
    "Agent and assistant alone together choose chooses chose Choose get gets got If Last message "
    "model round "
    "Round says sentence short system to user Write you You one the not each with"
)


def vocabulary(family):
    """Tokens, their kinds and their merges. Words are built up a letter at a time."""
    architecture, control, _ = FAMILIES[family]
    sentencepiece = architecture == "gemma2"
    space = "▁" if sentencepiece else "Ġ"
    words = [lead + word for word in [*_WORDS.split(), "A", "B"] for lead in (space, "")]
    grown = dict.fromkeys(word[:end] for word in words for end in range(2, len(word) + 1))
    if sentencepiece:
        raw = [f"<0x{byte:02X}>" for byte in range(256)]
        plain = [space, *map(chr, range(33, 127)), *grown]
    else:
        raw, plain = [], [*bytes_to_unicode().values(), *grown]
    kinds = {
        gguf.TokenType.CONTROL: control,
        gguf.TokenType.USER_DEFINED: ["<tool>", *["\n", "\n\n"] * sentencepiece],
        gguf.TokenType.BYTE: raw,
        gguf.TokenType.NORMAL: plain,
    }
    tokens = {token: kind for kind, group in kinds.items() for token in group}
    return list(tokens), list(tokens.values()), [f"{word[:-1]} {word[-1]}" for word in grown]


def random_weights(family, seed=0):
    architecture, rng = FAMILIES[family][0], np.random.default_rng(seed)
    size = len(vocabulary(family)[0])

    def matrix(rows, columns, gain=1.0):
        return rng.normal(0, gain / columns**0.5, (rows, columns))

    weights = {"token_embd.weight": matrix(size, WIDTH, 1.5), "output_norm.weight": np.ones(WIDTH)}
    if architecture != "gemma2":
        weights["output.weight"] = matrix(size, WIDTH, 1.5)
    norms = ["attn_norm", "ffn_norm"] + ["post_attention_norm", "post_ffw_norm"] * (
        architecture == "gemma2"
    )
    for block in (f"blk.{layer}" for layer in range(DEPTH)):
        for name, rows in {"q": WIDTH, "k": HEAD, "v": HEAD}.items():
            weights[f"{block}.attn_{name}.weight"] = matrix(rows, WIDTH, 1.3)
            if architecture == "qwen2":
                weights[f"{block}.attn_{name}.bias"] = rng.normal(0, 0.1, rows)
        weights[f"{block}.attn_output.weight"] = matrix(WIDTH, WIDTH, 0.5)
        weights[f"{block}.ffn_gate.weight"] = matrix(FEED_FORWARD, WIDTH)
        weights[f"{block}.ffn_up.weight"] = matrix(FEED_FORWARD, WIDTH)
        weights[f"{block}.ffn_down.weight"] = matrix(WIDTH, FEED_FORWARD, 0.5)
        weights |= {f"{block}.{norm}.weight": rng.normal(1, 0.1, WIDTH) for norm in norms}
    return weights


def write_model(
    path, family="qwen", weights=None, seed=0, tensors_per_shard=0, context=8192, **more
):
    """`more` names further settings by GGUFWriter's methods, or another `architecture`."""
    architecture, template = more.pop("architecture", FAMILIES[family][0]), FAMILIES[family][2]
    tokens, kinds, merges = vocabulary(family)
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=tensors_per_shard)
    writer.add_name(f"random {family}")
    writer.add_block_count(DEPTH)
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(WIDTH // HEAD)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(10_000.0 if architecture == "gemma2" else 1e6)
    writer.add_vocab_size(len(tokens))
    if architecture == "gemma2":
        writer.add_key_length(HEAD)
        writer.add_value_length(HEAD)
        writer.add_sliding_window(48)
        writer.add_attn_logit_softcapping(5.0)
        writer.add_final_logit_softcapping(8.0)
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([float(len(token)) for token in tokens])
        writer.add_add_space_prefix(False)
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(
            {"qwen": "qwen2", "falcon": "falcon3", "granite": "refact"}[family]
        )
        writer.add_token_merges(merges)
    if architecture == "granite":
        writer.add_logit_scale(2.0)
        writer.add_residual_scale(0.5)
        writer.add_embedding_scale(3.0)
        writer.add_attention_scale(0.1)
    for setting, value in more.items():
        getattr(writer, f"add_{setting}")(value)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(1)
    writer.add_add_bos_token(family in ("falcon", "gemma"))
    writer.add_chat_template(template)
    for name, values in (weights or random_weights(family, seed)).items():
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_leaning_model(path, favoured, lead, lean=3):
    """A Qwen that favours some tokens: every embedding leans one way, and so do their outputs."""
    weights, tokens = random_weights("qwen"), vocabulary("qwen")[0]
    weights["token_embd.weight"][:, 0] = lean
    weights["output.weight"][[tokens.index(token) for token in favoured], 0] = lead
    return write_model(path, weights=weights)
