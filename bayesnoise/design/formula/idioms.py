"""What users of R and Bambi write that a formula here refuses, and how we spell it."""

import re

NO_INTERCEPT = "to hold the intercept at zero, pass priors={'mean.intercept': bn.Normal(0, sd=1e-9)}"
_CALL = r"(?<![\w.])(?:{})\s*\("
_OPTION = r"[(,]\s*(?:{})\s*="

# The first match speaks. In the advice, {x} is the first name inside the idiom's brackets.
_ADVICE = {
    _CALL.format(r"C|as\.factor|as_factor|as\.character|ordered|relevel|mo"): "write factor({x})",
    _CALL.format("interaction"): "write factor(a):factor(b)",
    _CALL.format("te|ti|t2"): "write a surface as s(a, b)",
    _CALL.format("cc|cp|pbc|cy"): "write a cycle as s({x}, period=24), with your period",
    _CALL.format("bs|ns|cr|cs|pb|ps|lo|rcs|pspline"): "write s({x}), or s({x}, k=20) to set its size",
    _CALL.format("re|random"): "write (1 | {x})",
    _CALL.format(r"scale|center|standardize|as\.numeric"): "write {x} alone; inputs are scaled inside",
    _CALL.format(r"log10|log2|np\.log"): "write log({x}), the natural log",
    _CALL.format(r"(?:np\.)?(?:sin|cos)"): "write a cycle as s(x, period=24), or make the wave a column",
    r"\)\s*(?:\^|\*\*)\s*\d": "write products as a * b + a * c + b * c, and a power as poly(x, 2)",
    r"\^|\*\*": "write powers as poly(x, 2)",
    _CALL.format(r"I|cut|ifelse|(?:np\.)?(?:sqrt|exp|abs|log1p)"): "work that out as a new column",
    _OPTION.format("bs") + r"\W*c[cp]\b": "s() has no option 'bs'; write a cycle as s(x, period=24)",
    _OPTION.format("bs") + r"\W*re\b": "s() has no option 'bs'; write (1 | g)",
    _OPTION.format("bs") + r"\W*(?:fs|sz)\b": "s() has no option 'bs'; write s(x, by=factor(g))",
    _OPTION.format("bs"): "s() has no option 'bs'; write s(x), which is a penalised cubic spline",
    _OPTION.format("df|knots|fx|sp"): "smoothness is learnt; write s(x), or s(x, k=20) to set its size",
    _OPTION.format("raw"): "write poly(x, 2), which fits the same curve; for raw powers, make them columns",
    r"%in%|\w\s*/\s*[^\W\d]": "write b nested in a as a + a:b; a ratio, or a name with a slash, needs a new "
    "column or `backticks`",
}


def advice_on(terms: str) -> str | None:
    """Return advice on the first R or Bambi idiom found in `terms`, whose quoted names must be blanked."""
    for pattern, advice in _ADVICE.items():
        if found := re.search(pattern, terms):
            inside = re.match(r"\s*([^\W\d][\w.]*)\s*[,)]", terms[found.end() :])
            return advice.format(x=inside[1] if inside else "x")
    return None
