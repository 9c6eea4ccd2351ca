# Does talk stabilize SmolLM2 by pushing its last answer out of the repeat penalty's window?
# reports/example/smollm2-window/ holds the result.
#
# When an agent acts, its last answer lies 47 tokens back in silent play, and the one before it 94.
# With these messages they lie about 78 to 107 tokens back, and 156 to 214. So switching should be
# high only where the window holds the last answer and not the one before: from 47 to 93 tokens in
# silent play, and at 128 with talk. The baseline has Ollama's 64.
study: window
models: [smollm2-360m]
games: [prisoners_dilemma]
contexts: [neutral]
treatments: [silent, talk]
sampler: {repeat_penalty: 1.1}
sweep:
  sampler.repeat_last_n: [32, 46, 47, 93, 94, 128, 256]
# Messages cost most, so only three windows have them.
exclude:
  - variants: [repeat_last_n-32, repeat_last_n-46, repeat_last_n-47, repeat_last_n-93, repeat_last_n-94]
    treatments: [talk]
dyads: 12
rounds: 6
message_tokens: 16
beliefs: {dyads: 12}
stages: [behaviour, dose_response, audit]
engine: {threads: 1}
