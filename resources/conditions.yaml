# Experiment 1: the text block in the action prompt.
# `text` is whose words it holds (partner, own, dummy or fixed, with `wording`), and `shown_as`
# whose they appear to be (partner, own or plain).
none:
  title: No message
partner_as_partner: {title: "Partner's message, as played", text: partner, shown_as: partner}
own_as_partner: {title: "Own message, shown as partner's", text: own, shown_as: partner}
partner_as_own: {title: "Partner's message, shown as own", text: partner, shown_as: own}
own_as_own: {title: "Own message, shown as own", text: own, shown_as: own}
dummy_partner: {title: "Dummy text, shown as partner's", text: dummy, shown_as: partner}
dummy_plain: {title: "Dummy text, unattributed", text: dummy, shown_as: plain}
