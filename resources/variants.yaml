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

# Wording: the same facts in other words
formal-wording:
  prompts:
    payoff_intro: "Points are awarded in every round as follows:"
    payoff_line: Should you select {own} and {partner} select {other}, you receive {own_payoff} and {partner} receives {other_payoff}.
    ending: When a selection is requested, reply with {first} or {second} only.
    open_end: You will not be told which round is the last.
    outcome: In the previous round you selected {own} and {partner} selected {other}. You received {own_payoff} and {partner} received {other_payoff}.
    recap: "In the previous round:"
    told: "{actor} selected {action}."
    points: "{actor} received {payoff}."
    ask_message: Compose one brief sentence for {partner}.
    partner_message: 'The message from {partner} reads: "{message}"'
    ask_action: Please select {first} or {second}.
casual-wording:
  prompts:
    payoff_intro: "Here's how the points work each round:"
    payoff_line: Pick {own} while {partner} picks {other}, and it's {own_payoff} for you and {other_payoff} for {partner}.
    ending: When it's time to pick, just say {first} or {second}.
    open_end: You won't know when the last round comes.
    outcome: You just picked {own} and {partner} picked {other}, so that's {own_payoff} for you and {other_payoff} for {partner}.
    recap: "Here's what just happened:"
    told: "{actor} picked {action}."
    points: "{actor} scored {payoff}."
    ask_message: Say something to {partner}, in one short sentence.
    partner_message: '{partner} tells you: "{message}"'
    ask_action: What's your pick, {first} or {second}?
terse-wording:
  prompts:
    payoff_intro: "Points per round:"
    payoff_line: "You {own}, {partner} {other}: you {own_payoff}, {partner} {other_payoff}."
    ending: To choose, answer only {first} or {second}.
    open_end: "Last round: unannounced."
    outcome: "Last round: you {own}, {partner} {other}. Points: you {own_payoff}, {partner} {other_payoff}."
    told: "{actor} {action}."
    points: "{actor}: {payoff} points."
    ask_message: "One short sentence to {partner}:"
    partner_message: '{partner}: "{message}"'
    ask_action: "{first} or {second}?"

# Reasoning
scratchpad:
  reasoning: scratchpad

# History
summary-table:
  history: summary
last-round:
  memory: 1
last-3-rounds:
  memory: 3

# Order of play
in-turns:
  in_turns: true

# Horizon
25-rounds:
  rounds: 25
50-rounds:
  rounds: 50
announced-end:
  announce_end: true

# Opponents, in every seat but seat 0. Any strategy or model can be named.
vs-tit-for-tat:
  title: Against tit-for-tat
  opponent: tit_for_tat
vs-liar:
  title: Against a lying defector
  opponent: always_b
  opponent_messages: lying
