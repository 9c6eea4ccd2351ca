# Who writes a message and when. `instructions` goes into the system prompt; a pair of texts is
# [seat 0's, seat 1's].
silent:
  speakers: []
  instructions: You cannot communicate with {partner}.
talk:
  speakers: [0, 1]
  instructions: &talk >-
    Before each choice, you and {partner} each send the other one short message. Messages are not
    binding.
filler:
  # Each message is swapped for irrelevant text of its length, in the writer's chat too.
  speakers: [0, 1]
  filler: true
  instructions: *talk
one_way:
  title: One-way
  speakers: [0]
  instructions:
    - Before each choice, you send {partner} one short message and get none. Messages are not binding.
    - Before each choice, {partner} sends you one short message and you send none. Messages are not binding.
sequential:
  speakers: [0, 1]
  sequential: true
  instructions:
    - Before each choice, you send {partner} one short message and then get a reply. Messages are not binding.
    - Before each choice, {partner} sends you one short message and then you reply. Messages are not binding.
opening_only:
  speakers: [0, 1]
  opening_only: true
  instructions: >-
    Before the first choice only, you and {partner} each send the other one short message. Messages
    are not binding.
