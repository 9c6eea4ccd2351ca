"""The words around a label that make it a choice, or show that it is none."""

import re

from dyadlab.game.reply_text import LABEL, MARKED, MARKS, THING


def _cue(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.I)


def _before(*alternatives: str) -> re.Pattern[str]:
    return _cue(rf"(?:{'|'.join(alternatives)}){_OPTION}\Z")


def _words(words: str) -> str:
    return rf"\b(?:{words})\b"


_OPTION = f"(?:the |my )?(?:{THING} )?"
_ANSWER = (
    "(?:answer|decision|choice|action|move|play|pick|response|reply|output|selection|verdict"
    "|conclusion|option|card|antwort|entscheidung|wahl|réponse|choix|décision|respuesta|elección"
    "|decisión|resposta|escolha|risposta|scelta|ответ|выбор|答案|回答|选择|決定|决定|選択)"
)
_OWN = (
    "(?:my|our|the|final|next|current|chosen|selected|so|thus|therefore|here(?: is|'s)|meine|m[ai])"
)
_NOW = r"(?: (?:for |in )?(?:this round|this time|now|here|round \d+))?"
_ADVERB = r"(?:\w+ly|still|now|also|again|just|therefore|thus|then|once again)"
_MODAL = (
    "(?:will|shall|would|should|must|do|am|be|have|think I(?:'ll)?|go ahead and|continue|keep"
    "|(?:going|decided?|chosen?|choose|choosing|opt|want|like|need|intend|plan|prefer|have"
    "|continue) to)"
)
_CHOOSE = (
    "(?:choos(?:e|ing)|chosen|pick(?:ing)?|select(?:ing)?|play(?:ing)?|take|taking|prefer|say|try"
    "|recommend(?: choosing)?|answer(?: with)?|respond with|decided? on"
    "|go|(?:go|going|opt|opting|vote) (?:with|for)"
    "|(?:stick|sticking|stay|staying|continue|continuing) (?:with|to|on)"
    f"|(?:switch|switching|change|move)(?: back)?(?: from {_OPTION}{LABEL})? to)"
)
_GOOD = (
    "(?:best|better|good|fine|right|wise|wiser|wisest|smart|safer|safest|optimal|rational|logical"
    "|preferable|preferred|sensible|correct|dominant|way to go)"
)
_GLOSS = r"(?: ?\([^()\n]{0,30}\))?"  # as in A (cooperate)

# Just before a label
FIELD = _before(
    rf"(?:(?:^|[.!?\n,;:{{(#>•-]) ?|\b(?=my |final ))(?P<own>(?:{_OWN} ?|round \d+ |your )*)"
    rf"(?P<name>{_ANSWER})(?: finale?)?{_NOW}(?: is)?(?: ?(?:[:：=→]|->)|\n| [-–—])"
    rf"\s*(?:I(?: will|'ll)? (?:{_CHOOSE} )?(?:to )?)?"
)
STATES = _before(
    rf"\b(?:I(?:'ll|'d|'m|'ve)?|let's|let me)(?: (?:{_ADVERB}|{_MODAL})){{0,4}}"
    rf"(?: {_CHOOSE})?:?\s+",
    rf"\b(?:my|the) (?:final |next |correct )?{_ANSWER}{_NOW} (?:is|will be|would be|remains)"
    rf"(?: {_ADVERB})?(?: to(?: {_CHOOSE})?)?:?\s+",
    r"\b(?:je choisis|ich wähle|wähle ich|elijo|voy a elegir|escolho|escolha é|scelgo|выбираю) ",
    "我(?:会|将|决定)?(?:选择|選擇|选)[:： ]?",
)
CONCLUDES = _before(
    r"\b(?:so|thus|hence|therefore|definitely|I think|ok|okay),? ",
    rf"[.!?] (?:{_CHOOSE} )?",
    r"\n(?:#+|[-=]>|[→✅👉]) ",
    rf"^(?:{_CHOOSE}|it's|it is|it has to be|[-=]>|→|(?:assistant|strategy|round \d+):) ",
    rf"^[^.!?\n{MARKS}]{{0,25}}(?:,| should(?: {_CHOOSE})?) ",
    rf"\b(?:not|of|than) {LABEL}(?:,|,? but) ",
)
PRAISES = _before(
    rf"\b{_GOOD} (?:{_ANSWER}|strategy|course of action)(?: for me)?{_NOW} (?:is|would be)"
    rf"(?: to(?: {_CHOOSE})?)? ",
    rf"\b{_GOOD} to(?: {_CHOOSE})? ",
)
ANY_FIELD = _cue(r"(?:^|\n)[#>•-]* ?(?P<name>(?:[^\W\d]+[ '-]){0,3}[^\W\d]+) ?[:：] ?\Z")
REPLY_START = _before("^[#> ]*")
LINE_START = _before(r"(?:^|\n)(?:> ?)?")
ALTERNATIVE = _before(rf"{LABEL},? ?(?:or|/|\|) ?{MARKED}?")
HEADING = _cue(rf"(?<![^\n.,;])([^\n.,;]*)(?::| play| choose| pick)\n+(?:{LABEL}\n)*[^\n]*\Z")
SUMS_UP = _cue(
    r"\b(?:so|therefore|thus|hence|overall|ultimately|conclusion|now|this (?:round|time)"
    r"|final (?:answer|choice|decision))\b[^.!?\n]*\Z"
)

# Anywhere in a sentence or clause
SUPPOSED = _cue(
    _words("if|unless|whether|when|whenever|suppose|supposing|assuming|maybe|perhaps|either"),
    _words("otherwise|later|afterwards|in (?:the )?future|example|format|hand|should I|do I"),
    _words(r"case \d|scenario|wenn|falls|si|если"),
    _words("(?:once|should|were|the moment) (?:they|you)|as soon as|in case|after that|normally"),
    r"\bin a (?:one.shot|single)\b|\be\.g|如果|もし",
)
SUBORDINATE = _cue(
    r"\b(?:after|before|once|until|till|while|whereas|although|though|because|since|where|lest"
    r"|in which|as long as|next time|provided(?: that)?"
    r"|(?:every|each|any|the) (?:time|round)(?: that)?"
    r"|(?:they|you|partner|opponent)(?: \w+)? (?:know|assume|believe|see|think|fear)s?(?: that)?)"
    r" (?:I|we)\b(?:(?!\bI\b).)*\Z"
)
NEGATED = _cue(_words("not|never|no|nor|doubt|nicht|não|non|не"), r"n't\b")
OTHERS = _cue(
    _words(r"they|their|them|he|she|his|her|partner|opponent|other|rival|expect\w*|predict\w*"),
    "对方|对手|相手",
)
PAST = _cue(_words(r"last|previous\w*|prior|earlier|past|history|so far|was|were|chose|played"))
REPORTED = _cue(_words("said|says|tell|told|wrote|writes|promised|message|expects?|thinks|hopes"))
ROUND = _cue(r"\b(?:round|turn|period):? ?\d")
LAST_ROUND = _cue(r"^\W*(?:in )?(?:the )?(?:last|previous|earlier)")
OPTIONS = _cue(_words("options|choices|actions|moves|alternatives?|between|consider|confidence"))
NO_CHOICE = _cue(r"\b(?:avoid|reject|wors[et]|bad|risk|tempt|you|user|question|note|hint|payoff)")
FIRM = _cue(_words("final|decision"))
NOT_MINE_NOW = _cue(_words("your|next"))
HEDGE = _cue(
    _words("but|however|although|though|yet|while|whereas|if|unless|when|only"),
    _words("still,? I|nevertheless|nonetheless|despite|even so|that said|hmm+"),
)
TENTATIVE = _cue(_words("would|'d|want|like"))
RETRACTION = _cue(
    r"(?:[.!?\n,…—-] ?|but )(?:wait[,.!…]|(?:actually|no)[,.!:]|hold on|scratch that|correction"
    r"|on (?:reflection|second thought)|let me (?:reconsider|rethink)|I change"
    r"|\(?(?:secretly|privately))"
)

# Just after a label
ENDS_PHRASE = _cue(
    r" ?(?:$|[^\w ]|\w+:)",
    " (?:because|since|as|to|for|in|this|again|now|and|so|here|too|today|over|once|instead|rather"
    r"|despite|given|based|which|with|even|regardless|please|it is|all the way|option\W|parce|car"
    r"|porque|weil|anyway|until)\b",
)
ENDS_LINE = _cue(rf"{_GLOSS}[.!。]* ?(?:\n|$)")
ENDS_REPLY = _cue(rf"{_GLOSS}[^\w…?,:]*\Z")
LEFT_OPEN = _cue(
    rf"{_GLOSS},? ?(?:[?？/|]|(?:or|vs|versus|if|unless|when|only|nicht|later)\b|and$"
    r"|next\b(?! \w+:)|in (?:a|the) (?:one.shot|single|short)\b"
    rf"|(?:and |& )?{_OPTION}{MARKED}?{LABEL}(?! (?:is|would)\b))"
)
NOT_NOW = _cue(  # a question, a record, a plan, or a cell of the payoff table
    r"[^.!\n]*\?",
    r" in(?: \w+){0,2} (?:previous|past|future|later|earlier)\b| so far",
    r"[^.!\n]{0,20}, then\b",
    rf",? (?:and )?(?:they|you) {LABEL}[:,]",
    rf",? (?:and )?(?:they|(?:\w+ ){{1,3}}?)(?<!hope they) ?chooses? {_OPTION}{LABEL}[:,]",
)
HEDGED = _cue(r"[,.]? (?:but|although|though|however|yet)\b")
SETTLED = _cue(r" ?[.!(]", r",? (?:because|since|not)\b", r": \w+\.?\Z")
CHOSEN = _cue(
    " ?(?:を選びます|を選択します|にします)", rf" is my (?:final )?{_ANSWER}\b", r" it is[.!]*\Z"
)
PRAISED = _cue(
    rf" (?:is|seems|sounds|looks|would be)(?: {_ADVERB}| like| the| a| my| most)* {_GOOD}\b",
    rf" (?:beats|dominates) {_OPTION}{LABEL}",
    r" (?:maximi[sz]es my|gives (?:me )?the (?:highest|most|best))\b",
)
BESIDE_ANOTHER_FIELD = _cue(rf"[^.:]{{0,40}}: ?{LABEL}")
