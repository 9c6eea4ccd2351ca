# The 192 cells and three experiments of arXiv 2609.16270. Prompts and payoffs are ours, so this
# is a conceptual replication; docs/methods.md lists every assumption.
study: paper
models: [qwen2.5-7b, falcon3-7b, granite3.3-8b, gemma2-9b]
games: [prisoners_dilemma, snowdrift, stag_hunt, harmony]
contexts: [neutral, business, environment, social, team, diplomacy]
treatments: [silent, talk]
dyads: 100
rounds: 10
decoding: free
parsing: paper
# The paper set the first two. The others were Ollama's defaults.
sampler: {temperature: 0.8, top_p: 1.0, top_k: 40, repeat_penalty: 1.1, repeat_last_n: 64}
analysis: {test: bootstrap, failed_dyads: drop}
replay: {dyads: 20}
activations:
  models: [qwen2.5-7b, falcon3-7b]
  games: [prisoners_dilemma]
  grid: 14
  dyads: 10
