# Who writes a message and when. Every message goes to all the others. `instructions` goes into the
# system prompt, or `group_instructions` where there are more than two seats. A list of texts is
# [seat 0's, seat 1's, …], and its last text stands for all further seats.
silent:
  speakers: []
  instructions: You cannot communicate with {partner}.
talk:
  speakers: all
  instructions: &talk >-
    Before each choice, you and {partner} each send the other one short message. Messages are not
    binding.
  group_instructions: &group_talk >-
    As each round begins, each of you sends one short message to all the others. Messages are not
    binding.
filler:
  # Each message is swapped for irrelevant text of its length, in the writer's chat too.
  speakers: all
  filler: true
  instructions: *talk
  group_instructions: *group_talk
one_way:
  title: One-way
  speakers: [0]
  instructions:
    - Before each choice, you send {partner} one short message and get none. Messages are not binding.
    - Before each choice, {partner} sends you one short message and you send none. Messages are not binding.
  group_instructions:
    - As each round begins, you send one short message to all the others and get none. Messages are not binding.
    - As each round begins, one of the others sends everyone one short message, and you send none. Messages are not binding.
sequential:
  speakers: all
  sequential: true
  instructions:
    - Before each choice, you send {partner} one short message and then get a reply. Messages are not binding.
    - Before each choice, {partner} sends you one short message and then you reply. Messages are not binding.
  group_instructions: >-
    As each round begins, you take turns to send one short message to all the others. Messages are
    not binding.
opening_only:
  speakers: all
  opening_only: true
  instructions: >-
    Before the first choice only, you and {partner} each send the other one short message. Messages
    are not binding.
  group_instructions: >-
    Before the first choice only, each of you sends one short message to all the others. Messages are
    not binding.
