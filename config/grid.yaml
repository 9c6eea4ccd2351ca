# Does silent Granite alternate in all of the paper's games and contexts?
study: grid
seed: 20261231
models: [granite3.3-8b]
games: all
contexts: all
treatments: [silent]
dyads: 6
rounds: 10
decoding: free
parsing: paper
sampler: {temperature: 0.8, top_p: 1.0, top_k: 40, repeat_penalty: 1.1, repeat_last_n: 64}
stages: [behaviour]
define:
  models:
    # From the makers' own weights, at the quantization of Ollama's granite3.3:8b.
    granite3.3-8b:
      title: Granite 3.3 8B
      repo: ibm-granite/granite-3.3-8b-instruct
      revision: 51dd4bc2ade4059a6bd87649d68aa11e4fb2529b
      quantization: Q4_K_M
      billions: 8.2
      depth: 40
