# Scripted opponents. `opening` is the probability of A in round 1, and `after` the probability
# of A given the last round, own action first.
always_a:
  title: Always A
  opening: 1
  after: {AA: 1, AB: 1, BA: 1, BB: 1}
always_b:
  title: Always B
  opening: 0
  after: {AA: 0, AB: 0, BA: 0, BB: 0}
tit_for_tat:
  opening: 1
  after: {AA: 1, AB: 0, BA: 1, BB: 0}
grim_trigger:
  opening: 1
  after: {AA: 1, AB: 0, BA: 0, BB: 0}
win_stay_lose_shift:
  opening: 1
  after: {AA: 1, AB: 0, BA: 0, BB: 1}
alternator:
  opening: 1
  after: {AA: 0, AB: 0, BA: 1, BB: 1}
random:
  opening: 0.5
  after: {AA: 0.5, AB: 0.5, BA: 0.5, BB: 0.5}
