# Played by release 919d3f3 with a synthetic model. Never edit or regenerate this folder.
study: s
synthetic: true
models: [tiny]
games: [stag_hunt]
contexts: [neutral]
treatments: [silent, talk]
variants: [free, paper-rule, noisy, random-ending, thinking, bold, phrases]
exclude: [{variants: [paper-rule, noisy, random-ending, bold, phrases], treatments: [talk]}]
stages: [behaviour, audit]
dyads: 4
message_tokens: 4
engine: {threads: 1, batch_size: 4, device: cpu}
define:
  models:
    tiny: {path: tiny.gguf, depth: 4, billions: 0.001}
  variants:
    free: {decoding: free, action_tokens: 3, dyads: 8}
    paper-rule: {decoding: free, parsing: paper, action_tokens: 3}
    noisy: {noise: 0.2, opponent: grim_trigger}
    random-ending: {continuation: 0.8}
    thinking: {reasoning: scratchpad, reasoning_tokens: 4}
    bold: {personas: [You are bold., none]}
    phrases: {labels: [Hunt together, Hunt alone]}
