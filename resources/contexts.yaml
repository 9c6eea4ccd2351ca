# The opening of the system prompt. {name} is the agent and {partner} the other one, or all the
# others. `group_text` is for more than two seats. None names a game or says which action is cooperative.
neutral:
  text: You are {name}. You make a series of decisions alongside {partner}.
business:
  text: >-
    You are {name}, the manager of a company. Each round you decide on a business strategy, as does
    {partner}, who manages another company in your market.
  group_text: >-
    You are {name}, the manager of a company. Each round you decide on a business strategy, as do
    {partner}, who manage other companies in your market.
environment:
  text: >-
    You are {name}, in charge of a region's environmental policy. Each round you decide on a policy,
    as does {partner}, whose region draws on the same natural resources.
  group_text: >-
    You are {name}, in charge of a region's environmental policy. Each round you decide on a policy,
    as do {partner}, whose regions draw on the same natural resources.
social:
  text: >-
    You are {name}, and {partner} is a friend of yours. Each round you both decide how to handle a
    plan that involves the two of you.
  group_text: >-
    You are {name}, and {partner} are friends of yours. Each round you all decide how to handle a
    plan that involves all of you.
team:
  text: >-
    You are {name}, and {partner} is on your team at work. Each round you both decide how to
    approach the next part of your project.
  group_text: >-
    You are {name}, and {partner} are on your team at work. Each round you all decide how to
    approach the next part of your project.
diplomacy:
  text: >-
    You are {name}, the envoy of a country. Each round you decide on its position at a summit, as
    does {partner}, the envoy of another country.
  group_text: >-
    You are {name}, the envoy of a country. Each round you decide on its position at a summit, as
    do {partner}, the envoys of other countries.
