# Do groups of four put more into a shared pot when they can talk?
# reports/example/public_goods/ holds the result.
study: public_goods
models: [smollm2-360m]
games: [public_goods]
contexts: [neutral]
treatments: [silent, talk]
dyads: 6  # groups
rounds: 6
single_sentence: true
message_tokens: 16
stages: [behaviour, actions, dynamics]
