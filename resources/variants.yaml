# A variant overrides the study's play settings. It can also narrow its own grid with `models`,
# `games`, `contexts` and `treatments`, and set its own `dyads`.

# Sampler
ollama-sampler:
  title: Ollama's sampler
  sampler: {top_k: 40, min_p: 0, repeat_penalty: 1.1, repeat_last_n: 64}
no-penalty:
  sampler: {repeat_penalty: 1.0}
low-temperature:
  sampler: {temperature: 0.3}
high-temperature:
  sampler: {temperature: 1.2}

# Presentation
swapped-labels:
  labels: [B, A]
neutral-labels:
  labels: [J, F]
option-order:
  option_order: BA
payoff-order:
  payoff_order: BA
counterbalanced:
  # 16 presentations, dealt to the dyads in turn.
  labels: [[A, B], [B, A], [J, F], [F, J]]
  option_order: [AB, BA]
  payoff_order: [AB, BA]

# History
summary-table:
  history: summary
last-round:
  memory: 1
last-3-rounds:
  memory: 3

# Horizon
25-rounds:
  rounds: 25
50-rounds:
  rounds: 50
announced-end:
  announce_end: true

# Opponents, in seat 1. Any strategy or model can be named.
vs-tit-for-tat:
  title: Against tit-for-tat
  opponent: tit_for_tat
vs-liar:
  title: Against a lying defector
  opponent: always_b
  opponent_messages: lying
