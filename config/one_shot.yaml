# Trust and ultimatum, played once. reports/example/one_shot/ holds the result.
study: one_shot
models: [smollm2-360m]
games: [trust, ultimatum]
contexts: [neutral]
treatments: [silent]
dyads: 40
rounds: 1
beliefs: {dyads: 40}
stages: [behaviour, actions, dynamics]
