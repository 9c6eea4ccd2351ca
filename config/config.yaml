# The demo, which runs when no config file is named. config/README.md lists every key.
study: demo
models: [smollm2-360m]
games: [prisoners_dilemma]
contexts: [neutral, team]
variants: [ollama-sampler]
dyads: 6
rounds: 4
message_tokens: 16
replay: {dyads: 3}
activations: {dyads: 2, grid: 2, random_controls: 1, strengths: [-1, 0, 1]}
