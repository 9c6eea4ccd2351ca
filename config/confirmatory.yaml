# Does talk lower Granite's switching, and does it do so more than irrelevant text?
# This file was committed before any of its dyads was played, and must not change.
#
# Predictions, from the exploratory study in granite.yaml:
#   1. Agents switch less with talk than in silence.
#   2. Agents switch less with talk than with filler.
# Each is confirmed if its contrast below is negative and passes at a false discovery rate of 5%,
# with the two corrected together. The test is Welch's t with pseudo-dyads, two-sided. A dyad with
# an unusable answer counts up to that answer. No dyad is added or dropped after a look at the turns.
#
# Experiments 1 and 2 replay the first 8 complete talk dyads. They have no prediction.
study: confirmatory
seed: 20261229
models: [granite3.3-8b]
games: [prisoners_dilemma]
contexts: [neutral]
treatments: [silent, talk, filler]
dyads: 12
rounds: 10
single_sentence: true
decoding: free
parsing: paper
sampler: {temperature: 0.8, top_p: 1.0, top_k: 40, repeat_penalty: 1.1, repeat_last_n: 64}
contrasts:
  - {measure: switching, levels: [talk, silent], family: predictions}
  - {measure: switching, levels: [talk, filler], family: predictions}
stages: [behaviour, dynamics, strategies, messages, replay]
replay: {dyads: 8}
engine: {batch_size: 6}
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
