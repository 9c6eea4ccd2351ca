# One of the paper's own models, at the settings of paper.yaml, with the controls that the paper
# left out. reports/example/granite/ holds the result.
study: granite
models: [granite3.3-8b]
games: [prisoners_dilemma, snowdrift, stag_hunt, harmony]
contexts: [neutral]
treatments: [silent, talk, filler]
variants: [no-penalty, summary-table, last-round, neutral-labels, swapped-labels, option-order]
# Messages cost twenty times as much as silent play, so only some cells have them.
exclude:
  - games: [snowdrift, harmony]
    treatments: [talk]
  - games: [snowdrift, stag_hunt, harmony]
    treatments: [filler]
  - games: [snowdrift, stag_hunt, harmony]
    variants: [no-penalty, summary-table, last-round, neutral-labels, swapped-labels, option-order]
  - variants: [summary-table, last-round, neutral-labels, swapped-labels, option-order]
    treatments: [talk, filler]
dyads: 6
rounds: 10
decoding: free
parsing: paper
sampler: {temperature: 0.8, top_p: 1.0, top_k: 40, repeat_penalty: 1.1, repeat_last_n: 64}
stages: [behaviour, audit, dynamics, strategies, messages]
contrasts:
  - {measure: rate_a, levels: [talk, silent]}
  - {measure: rate_a, levels: [talk, filler]}
  - {measure: switching, levels: [talk, filler]}
engine: {threads: 1}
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
