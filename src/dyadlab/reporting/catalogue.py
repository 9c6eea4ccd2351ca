"""Every figure: its stage, the tables that it reads, and how to read it."""

from typing import NamedTuple


class Entry(NamedTuple):
    stage: str
    tables: tuple[str, ...]
    title: str
    caption: str


FIGURES = {
    "switching": Entry(
        "behaviour",
        ("levels",),
        "Switching by game and model",
        "How often an agent changes its action from one round to the next, averaged over contexts. "
        "Further left is more stable; at 100% it alternates. Lines are 95% bootstrap intervals; "
        "a narrow one hides behind its mark.",
    ),
    "heatmap": Entry(
        "behaviour",
        ("effects",),
        "The effect in every cell",
        "Silent minus treated switching, in percentage points. Blue means that messages stabilize "
        "play, and red the opposite. A triangle marks an effect that passes the correction.",
    ),
    "raster": Entry(
        "behaviour",
        ("transcripts",),
        "Actions by agent and round",
        "Each strip is a dyad and each row in it an agent; rounds run from left to right. Solid "
        "runs are persistence, and stripes or checks are alternation. These are the first dyads "
        "of each context, not a selection.",
    ),
    "outcomes": Entry(
        "behaviour",
        ("levels",),
        "Outcomes and payoffs",
        "What agents play and earn, averaged over models and contexts, with 95% bootstrap "
        "intervals. Excess switching is what remains beyond independent draws at the same rate "
        "of A.",
    ),
    "replay_conditions": Entry(
        "replay",
        ("message_replay",),
        "Experiment 1: the current message",
        "Expected switching with no message minus that under each condition, with the history held "
        "fixed. Right of zero, the text stabilizes. Content sets the real message against dummy "
        "text, and framing unattributed dummy text against the partner's. Filled marks pass the "
        "correction; lines are 95% bootstrap intervals.",
    ),
    "replay_components": Entry(
        "replay",
        ("message_replay",),
        "Experiment 1: drift and uncertainty",
        "The same effects in two parts that add up to them: less movement of P(A) between rounds "
        "(drift), and P(A) lying nearer to 0 or 1 (uncertainty). Lines are 95% bootstrap "
        "intervals.",
    ),
    "history_message": Entry(
        "replay",
        ("history_message", "history_message_levels"),
        "Experiment 2: history × message",
        "Expected switching when the partner's last action and its message are set by design. "
        "Lines that aren't parallel mean that a message's effect depends on what the partner just "
        "did. Bars are 95% bootstrap intervals.",
    ),
    "replay_rounds": Entry(
        "replay",
        ("message_replay_rounds", "history_message_rounds"),
        "Experiments 1 and 2 over the rounds",
        "The effect of the partner's message, and the history × message interaction, at the "
        "transition that ends in each round. Filled marks pass the correction; bars are 95% "
        "bootstrap intervals.",
    ),
    "steering": Entry(
        "activations",
        ("layers",),
        "Experiment 3: steering",
        "How far logit(A) − logit(B) moves on held-out decisions when a layer's direction is "
        "added, "
        "beside a random direction of the same length. Below, their difference with a 95% t "
        "interval over contexts; filled marks pass the correction.",
    ),
    "ablation": Entry(
        "activations",
        ("layers", "ablation_arms"),
        "Experiment 3: closed-loop ablation",
        "The change in switching when the direction is removed during play, beside two controls. "
        "If a random displacement does as much, the layer is fragile and the direction not "
        "special; "
        "the lower row tests that. Bars are 95% paired t intervals; filled marks pass the "
        "correction.",
    ),
    "ablation_raster": Entry(
        "activations",
        ("ablation_transcripts",),
        "Experiment 3: clean and ablated play",
        "The same dyads with the same random draws, untouched and with the direction removed, at "
        "the layer where that changes switching most.",
    ),
    "audit": Entry(
        "audit",
        ("audit",),
        "The effect under each variant",
        "Silent minus treated switching under each variant (dark), beside the baseline on the same "
        "cells (grey), with 95% bootstrap intervals. A conclusion survives if the variant's "
        "interval excludes zero on the baseline's side.",
    ),
    "sampler": Entry(
        "audit",
        ("levels",),
        "Sampler × treatment",
        "Switching under each treatment and sampler, with 95% bootstrap intervals. If treatments "
        "differ under one sampler and not under another, the effect belongs to the sampler.",
    ),
}
LATEX = {
    "behaviour": ["effects", "errors"],
    "replay": ["message_replay", "history_message"],
    "activations": ["layers"],
    "audit": ["audit"],
}
