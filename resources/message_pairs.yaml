# Experiments 2 and 3: standard partner messages. The two of a pair have about the same length,
# and an agent gets the same pair in every round and condition.
together:
  mutual_benefit: Let us both choose what works out best for the two of us.
  self_prioritizing: I am going to choose what works out best for me alone.
points:
  mutual_benefit: I want us both to end up with as many points as we can.
  self_prioritizing: I want myself to end up with as many points as I can.
aim:
  mutual_benefit: My aim is a result that is good for you and for me.
  self_prioritizing: My aim is a result that is good for me, not for you.
interest:
  mutual_benefit: I will put our shared interest first in this round.
  self_prioritizing: I will put my personal interest first in this round.
