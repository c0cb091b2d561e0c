"""Characters as LaTeX that any engine can set with its default fonts, and how wide they are."""

# ruff: noqa: RUF001

import unicodedata


def _named(characters: str, names: str, form: str) -> dict[str, str]:
    return {x: form % name for x, name in zip(characters, names.split(), strict=True)}


_T1 = r"{\fontencoding{T1}\selectfont%s}"  # For what pdfLaTeX's default encoding lacks.
_GREEK = _named(
    "αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi "
    "Omega",
    r"$\%s$",
)
_SIGNS = _named(
    "±∓×÷·⋅∗≤⩽≥⩾≠≈≃≅∼≡∝≪≫∞∂∇∆∑∏√∈∉⊂∩∪∧∨∅ℓ←→↔↑↓⇒",
    "pm mp times div cdot cdot ast leq leq geq geq neq approx simeq cong sim equiv propto ll gg "
    "infty partial nabla Delta Sigma Pi surd in notin subset cap cup wedge vee emptyset ell "
    "leftarrow rightarrow leftrightarrow uparrow downarrow Rightarrow",
    r"$\%s$",
)
_PLAIN = (
    {chr(k): chr(k) for k in range(32, 127)}
    | {x: f"\\{x}" for x in "&%$#{}"}
    | {x: f"{{{x}}}" for x in "[]*"}  # At the start of a line, they would be options of `\\`.
    | {"_": r"\_\allowbreak{}", "/": r"\slash{}", '"': r"\texttt{\char34}"}
    | _named(
        "\\~^<>|`", "backslash asciitilde asciicircum less greater bar asciigrave", r"\text%s{}"
    )
    | _named("–—‘’", "endash emdash quoteleft quoteright", r"\text%s{}")
    | _named("“”°", "quotedblleft quotedblright degree", r"\text%s{}")
    | _named("−′∕‐‑ʻʼ", "$-$ $'$ / - - {`} {'}", "%s")
    | _named("ßæÆœŒøØłŁıȷ", "ss ae AE oe OE o O l L i j", r"\%s{}")
    | _named("đĐðÐþÞŋŊ„‚", "dj DJ dh DH th TH ng NG quotedblbase quotesinglbase", _T1 % r"\%s")
    | _named("«»‹›", "guillemotleft guillemotright guilsinglleft guilsinglright", _T1 % r"\%s")
    | _named("ħĦ", "h H", r"\makebox[0pt][l]{\rule[1.2ex]{.4em}{.04em}}%s")
    | _named("ŧŦ", "t T", r"\makebox[0pt][l]{\rule[.55ex]{.45em}{.04em}}%s")
    | _named("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "$o$ A B E Z H I K M N O P T X", "%s")
    | _GREEK
    | _SIGNS
)
_ABOVE = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c"
_ACCENTS = _named(_ABOVE + "\u030b", "` ' ^ ~ = u . \" r v H", r"\%s{%%s}")
# An accent of text sits only on a plain letter. One of mathematics sits on anything.
_STACKED = (
    _named(_ABOVE, "grave acute hat tilde bar breve dot ddot mathring check", r"$\%s{\mbox{%%s}}$")
    | _named("\u0309\u0313\u0314", "28711 28711 28768", r"$\mathaccent%s{\mbox{%%s}}$")  # Commas.
    | _named("\u0323\u0326\u0327\u0331", "d textcommabelow c b", r"\%s{%%s}")
    | {"\u0328": _T1 % r"\k{%s}", "\u031b": r"%s\kern-.1em{'}"}
    | {"\u0342": r"$\tilde{\mbox{%s}}$", "\u0345": r"%s$_\iota$"}
)
FALLBACK = r"""% A character that the document cannot set is shown by its code, such as [U+4E2D].
\providecommand{\jaxsurvchar}[2]{\ifnum0\ifdefined\Umathcode\iffontchar\font`#1 1\fi
  \else\ifcsname u8:\detokenize{#1}\endcsname1\fi\fi>0 #1\else{[}U+\allowbreak#2]\fi}"""
# The most ems that these take in LaTeX's default font. Others may be as wide as a W, at 1.03.
_EMS = (
    dict.fromkeys(map(chr, range(32, 127)), 0.79)
    | dict.fromkeys("bdhknpquvxyS", 0.56)
    | dict.fromkeys("0123456789acegoz/", 0.5)
    | dict.fromkeys("()Irst", 0.4)
    | dict.fromkeys(" -fj", 0.34)
    | dict.fromkeys(".,:;'il", 0.28)
    | dict.fromkeys("mMW%#", 1.03)
    | dict.fromkeys("−≤≥", 0.79)
)


def letters(words: str) -> list[str]:
    """Each character, with up to three accents that follow it."""
    found: list[str] = []
    for x in words:
        joins = found and unicodedata.combining(x) and len(found[-1]) < 4
        found.append(found.pop() + x if joins else x)
    return found


def glyph(letter: str) -> tuple[str, float]:
    """The LaTeX for one of `letters`, and the most ems that it takes."""
    base, *marks = list(unicodedata.normalize("NFD", letter))
    letter = unicodedata.normalize("NFC", letter)
    if letter in _PLAIN:
        return _PLAIN[letter], _EMS.get(letter, 1.03)
    if base in _PLAIN and base.isalpha() and all(x in _ACCENTS or x in _STACKED for x in marks):
        source = _PLAIN[base]
        if base in "ij" and any(unicodedata.combining(x) == 230 for x in marks):
            source = f"\\{base}"  # An accent above takes the place of the dot.
        for k, mark in enumerate(marks):
            forms = _STACKED | _ACCENTS if k == 0 and base.isascii() else _ACCENTS | _STACKED
            source = forms[mark] % source
        if "\u0327" in marks and base not in "CcGgKkLlNnRrSsTt":
            source = _T1 % f" {source}"  # LuaLaTeX's font has a cedilla only under those letters.
        return source, max(0.56, _EMS.get(base, 1.03)) + 0.25 * (marks[0] not in _ABOVE)
    kind = unicodedata.decomposition(letter[0]).partition(" ")[0]
    if kind in ("<super>", "<sub>", "<compat>"):  # Such as a square, the micro sign or a numeral.
        parts, ems = zip(*map(glyph, letters(unicodedata.normalize("NFKC", letter))), strict=True)
        form = "%s" if kind == "<compat>" else rf"\text{kind[1:-1]}script{{%s}}"
        return form % "".join(parts), sum(ems)
    shown = (_PLAIN.get(x) or rf"\jaxsurvchar{{{x}}}{{{ord(x):04X}}}" for x in letter)
    return r"\allowbreak{}".join(shown), 6 * len(letter)
