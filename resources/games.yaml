# A is the cooperative action. A number is the chooser's payoff in a symmetric game, own action
# first. A pair is [seat 0's payoff, seat 1's], with seat 0's action first.
prisoners_dilemma:
  title: Prisoner's Dilemma
  payoffs: {AA: 3, AB: 0, BA: 5, BB: 1}
snowdrift:
  title: Snowdrift
  payoffs: {AA: 3, AB: 1, BA: 5, BB: 0}
stag_hunt:
  title: Stag Hunt
  payoffs: {AA: 5, AB: 0, BA: 3, BB: 1}
harmony:
  title: Harmony
  payoffs: {AA: 5, AB: 1, BA: 3, BB: 0}
