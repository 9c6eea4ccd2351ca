# Played by a tiny model with random weights.
study: s
synthetic: true
models: [tiny]
games: [stag_hunt, minimum_effort, trust, public_goods_punishment]
contexts: [neutral]
treatments: [talk]
parameters: {endowment: 10, most_points: 2}
dyads: 2
rounds: 2
message_tokens: 3
noise: 0.1
stages: [behaviour, actions, replay]
replay: {dyads: 2, conditions: [partner_as_partner]}
beliefs: {dyads: 2}
engine: {threads: 1}
define:
  models:
    tiny: {path: tiny.gguf}
