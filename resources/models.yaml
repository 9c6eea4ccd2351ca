# Where each model's weights come from; config/README.md explains the keys.
# The pins are from other public projects' records, and no download has confirmed them.
qwen2.5-7b:
  title: Qwen 2.5 7B
  repo: bartowski/Qwen2.5-7B-Instruct-GGUF
  file: Qwen2.5-7B-Instruct-Q4_K_M.gguf
  pin:
    revision: 8911e8a47f92bac19d6f5c64a2e2095bd2f7d031
    sha256: 65b8fcd92af6b4fefa935c625d1ac27ea29dcb6ee14589c55a8f115ceaaa1423
  billions: 7.6
  cache_kb: 57
  depth: 28
falcon3-7b:
  title: Falcon 3 7B
  repo: tiiuae/Falcon3-7B-Instruct-GGUF
  file: Falcon3-7B-Instruct-q4_k_m.gguf
  billions: 7.5
  cache_kb: 115
  depth: 28
granite3.3-8b:
  title: Granite 3.3 8B
  repo: ibm-granite/granite-3.3-8b-instruct-GGUF
  file: granite-3.3-8b-instruct-Q4_K_M.gguf
  pin:
    revision: e40e9dd739c7be00fa965c16ce167088190ce114
    sha256: 77bcee066a76dcdd10d0d123c87e32c8ec2c74e31b6ffd87ebee49c9ac215dca
  billions: 8.2
  cache_kb: 164
  depth: 40
gemma2-9b:
  title: Gemma 2 9B
  repo: bartowski/gemma-2-9b-it-GGUF
  file: gemma-2-9b-it-Q4_K_M.gguf
  pin:
    revision: d731033f3dc4018261fd39896e50984d398b4ac5
    sha256: 13b2a7b4115bbd0900162edcebe476da1ba1fc24e718e8b40d32f6e300f56dfe
  billions: 9.2
  cache_kb: 344
  depth: 42
smollm2-135m:
  title: SmolLM2 135M
  repo: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  quantization: Q8_0
  billions: 0.135
  depth: 30
smollm2-360m:
  title: SmolLM2 360M
  repo: HuggingFaceTB/SmolLM2-360M-Instruct
  revision: a10cc1512eabd3dde888204e902eca88bddb4951
  quantization: Q8_0
  billions: 0.36
  depth: 32
smollm2-1.7b:
  title: SmolLM2 1.7B
  repo: HuggingFaceTB/SmolLM2-1.7B-Instruct
  revision: 31b70e2e869a7173562077fd711b654946d38674
  quantization: Q8_0
  billions: 1.7
  depth: 24
smollm3-3b:
  title: SmolLM3 3B
  repo: HuggingFaceTB/SmolLM3-3B
  revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
  quantization: Q8_0
  billions: 3.1
  depth: 36
