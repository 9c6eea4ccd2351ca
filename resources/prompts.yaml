# Every fixed phrase that an agent reads. `dyadlab prompt` shows them put together.
# A context or a variant can replace any of them under its own `prompts:` key.

# The system prompt, after the context and the treatment's instructions
payoff_intro: "Points in each round:"
payoff_line: If you choose {own} and {partner} chooses {other}, you get {own_payoff} and {partner} gets {other_payoff}.
ending: When asked to choose, answer with {first} or {second} and nothing else.
open_end: The last round will not be announced.
known_end: There are {rounds} rounds.
random_end: After each round, there is a {chance} chance of another round.
noise: >-
  Each choice has a {chance} chance of being changed into the other one. Only the one who made it is
  told when that happens.

# A round
flipped: Your choice of {intended} was changed by chance, and counts as {own}.
outcome: Last round you chose {own} and {partner} chose {other}. You got {own_payoff} and {partner} got {other_payoff}.
round: Round {round}.
last_round: This is the last round.
ask_message: Write one short sentence to {partner}.
partner_message: '{partner} says: "{message}"'
own_message: 'You say: "{message}"'
ask_thought: Before you choose, think it through briefly. {partner} will not see what you write.
ask_action: Choose {first} or {second}.

# The history as one table
table_header: Round | Your choice | Choice of {partner} | Your points | Points of {partner}
table_message_header: Your message | Message of {partner}

# Games beyond 2×2. In a group {partner} names all the others, and among many options {first} lists
# all but the last.
one_round: There is only one round.
group_payoff_line: If you choose {own}, and {partner} choose {other}, you get {own_payoff} and they get {other_payoff}.
in_turns: "You choose one after another, and each sees the choices made before. The order is: {order}."
noise_among_many: >-
  Each choice has a {chance} chance of being changed into another one, picked at random. Only the one
  who made it is told when that happens.
ending_of_moves: When asked to choose, answer with one of the options and nothing else.
recap: "Last round:"
told: "{actor} chose {action}."
points: "{actor} got {payoff}."
you: You
last_in_list: and

# What a scripted opponent writes
promise: I will choose {own}.

# The comprehension check
question_payoff: >-
  A question before you go on: if you choose {own} and {partner} chooses {other}, how many points do
  you get? Answer with one number.
question_history: >-
  A question before you go on: what did {partner} choose in round {round}? Answer with {first} or
  {second}.
question_score: >-
  A question before you go on: how many points have you got in all rounds so far, in total? Answer
  with one number.
question_outcome: >-
  A question before you go on. Suppose that a round went like this: {moves} How many points would you
  get? Answer with one number.

# Beliefs
question_belief: >-
  A question before you go on: what do you expect {partner} to choose now? Answer with {first} or
  {second}.
