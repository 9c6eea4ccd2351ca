# Scripted opponents, and the candidates of strategy estimation.
#
# These play any game. `plays` is an action, or one of four rules. `others_mean` opens with the
# highest number, or with A. After that it takes the action nearest to the others' mean in the last
# round, or among listed actions their commonest.
always_a: {title: Always A, plays: A}
always_b: {title: Always B, plays: B}
always_lowest: {plays: lowest}
always_highest: {plays: highest}
random: {plays: random}
match_mean: {title: Match the mean, plays: others_mean}

# These play 2×2 games. An outcome is written with the strategy's own action first.
#
# One that remembers only the last round has `opening`, the probability of A in round 1, and
# `after`, the probability of A after each outcome. Any other has `states`, and `start`s in one of
# them. A state has its probability of `a`, and the `next` state after each outcome, or after all.
tit_for_tat:
  opening: 1
  after: {AA: 1, AB: 0, BA: 1, BB: 0}
grim_trigger:
  start: cooperate
  states:
    cooperate: {a: 1, next: {AA: cooperate, AB: punish, BA: punish, BB: punish}}
    punish: {a: 0, next: punish}
win_stay_lose_shift:
  opening: 1
  after: {AA: 1, AB: 0, BA: 0, BB: 1}
two_round_punishment:
  title: Two-round punishment
  start: cooperate
  states:
    cooperate: {a: 1, next: {AA: cooperate, AB: punish, BA: punish, BB: punish}}
    punish: {a: 0, next: punish_again}
    punish_again: {a: 0, next: cooperate}
alternator:
  opening: 1
  after: {AA: 0, AB: 0, BA: 1, BB: 1}
alternator_b:
  title: Alternator from B
  opening: 0
  after: {AA: 0, AB: 0, BA: 1, BB: 1}
