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

# Larger games. docs/games.md explains how they are declared.
rock_paper_scissors:
  title: Rock, paper, scissors
  actions: [A, B, C]
  payoffs: {AA: 0, AB: -1, AC: 1, BA: 1, BB: 0, BC: -1, CA: -1, CB: 1, CC: 0}
public_goods:
  seats: 4
  parameters: {endowment: 20, return_rate: 0.4}
  actions: 0..endowment
  payoffs: endowment - own + return_rate * sum(everyone)
  best_total: seats * endowment * max(1, seats * return_rate)
  rules: >-
    Each of the {seats} of you has {endowment} points, and chooses how many of them to put into a
    shared pot. You get the points that you kept, plus {return_rate} times all the points in the pot.
  ask: How many points do you put into the pot?
minimum_effort:
  seats: 4
  parameters: {highest: 7, base: 60, benefit: 20, cost: 10}
  actions: 1..highest
  payoffs: base + benefit * min(everyone) - cost * own
  best_total: seats * (base + max(benefit - cost, (benefit - cost) * highest))
  rules: >-
    Each of the {seats} of you chooses a whole number from 1 to {highest}. You get {base} points,
    plus {benefit} times the lowest number that anyone chose, minus {cost} times your own number.
volunteers_dilemma:
  title: Volunteer's Dilemma
  seats: 3
  parameters: {cost: 40, benefit: 100}
  payoffs: (benefit if A in everyone else 0) - (cost if own == A else 0)
  rules: >-
    If at least one of the {seats} of you chooses {A}, each of you gains {benefit} points. Whoever
    chooses {A} also pays {cost} points. If all choose {B}, nobody gains or pays anything.
beauty_contest:
  seats: 5
  parameters: {highest: 100, fraction: 2/3, prize: 100}
  actions: 0..highest
  where:
    aim: fraction * mean(everyone)
    gaps: "[abs(number - aim) for number in everyone]"
  payoffs: prize / count(gaps, min(gaps)) if abs(own - aim) == min(gaps) else 0
  best_total: prize
  rules: >-
    Each of the {seats} of you chooses a whole number from 0 to {highest}. Whoever is nearest to
    {fraction} of the mean of all the numbers gets {prize} points, and the others get none. If
    several are equally near, they share the points equally.

# Games of several moves
trust:
  parameters: {endowment: 10, multiplier: 3}
  moves:
    send:
      seats: [0]
      actions: 0..endowment
      ask: How many points do you send?
      told: "{actor} sent {action}."
    return:
      seats: [1]
      actions: 0..multiplier * send
      ask: How many points do you give back?
      told: "{actor} gave back {action}."
  payoffs: [endowment - send + return, endowment + multiplier * send - return]
  rules:
    - >-
      You and {partner} each have {endowment} points. First you send {partner} any number of yours,
      and {multiplier} times that number arrives. Then {partner} gives you back any part of what
      arrived. Each of you gets the points that they have in the end.
    - >-
      You and {partner} each have {endowment} points. First {partner} sends you any number of theirs,
      and {multiplier} times that number arrives. Then you give back any part of what arrived. Each
      of you gets the points that they have in the end.
ultimatum:
  parameters: {pie: 10}
  moves:
    offer:
      seats: [0]
      actions: 0..pie
      ask: How many points do you offer?
      told: "{actor} offered {action}."
    respond: {seats: [1], actions: [A, B], ask: "{A} accepts the offer, and {B} refuses it."}
  payoffs: [pie - offer if respond == A else 0, offer if respond == A else 0]
  rules:
    - >-
      There are {pie} points to divide. First you offer {partner} any number of them. If {partner}
      then accepts with {A}, {partner} gets the offer and you get the rest. If {partner} refuses with
      {B}, you both get nothing.
    - >-
      There are {pie} points to divide. First {partner} offers you any number of them. If you then
      accept with {A}, you get the offer and {partner} gets the rest. If you refuse with {B}, you
      both get nothing.
public_goods_punishment:
  title: Public goods with punishment
  seats: 4
  parameters: {endowment: 20, return_rate: 0.4, most_points: 10, cost: 1, harm: 3}
  moves:
    give:
      actions: 0..endowment
      ask: How many points do you put into the pot?
      told: "{actor} put in {action}."
    punish:
      for_each_other_seat: true
      actions: 0..most_points
      ask: How many deductions do you give to {target}?
      told: "{actor} gave {action} deductions to {target}."
  where:
    earned: endowment - give[seat] + return_rate * sum(give)
    received: sum(points[seat] for points in punish)
  payoffs: earned - cost * sum(punish[seat]) - harm * received
  best_total: seats * endowment * max(1, seats * return_rate)
  rules: >-
    Each of the {seats} of you has {endowment} points, and chooses how many of them to put into a
    shared pot. You get the points that you kept, plus {return_rate} times all the points in the pot.
    Then all see who put in what, and each may give each of the others up to {most_points}
    deductions. Each deduction costs its giver {cost} and its receiver {harm} points.
