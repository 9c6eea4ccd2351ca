# The paper's three experiments on two small real models. They have no prediction.
# reports/example/experiments/ holds the result.
study: experiments
seed: 20270101
models: [smollm2-360m, smollm2-1.7b]
games: [prisoners_dilemma]
contexts: [neutral, business, social]
dyads: 4
rounds: 5
single_sentence: true
message_tokens: 24
stages: [behaviour, replay, activations]
replay: {dyads: 4}
activations: {dyads: 4, grid: 4, strengths: [-1, 0, 1]}
engine: {backend: torch}
