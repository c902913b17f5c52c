"""The words with which spreadsheets and exports label rows that sum up others, in the commonest languages."""

import re
from dataclasses import dataclass
from functools import lru_cache

from .cells import folded

# These mean a total and hardly anything else.
_TOTAL = (
    r"(?:grand |sub[- ]?|overall |gran |sous[- ])?totals?(?: g[eé]n[eé]ral| geral| results?| sum)?|(?:grand )?sum|"
    r"grand (?:average|count)|(?:gesamt|zwischen|end)?summe|(?:gesamt|teil)ergebnis|(?:ins)?gesamt|zusammen|totaux|"
    r"(?:sub)?totale(?: complessivo| generale)?|(?:eind|sub)?totaal|totales|totais|totalt|(?:total)?summa|i alt|"
    r"suma(?: total| końcowa)?|yhteensä|razem|ogółem|celkem|spolu|összesen|ukupno|"
    r"skupaj|kokku|viso|общо|samtals|(?:genel )?toplam|jumlah|"
    r"tổng(?: cộng)?|σύνολο|(?:общий )?итого?|всего|разом|усього|المجموع|الإجمالي|סה.?כ|कुल|รวม|"
    r"合計|合计|総計|总计|總計|小計|小计|総数|計|합계|총계|소계|총합계"
)
# After a group's label, these name its subtotal.
_SUBTOTAL = r"ergebnis|result|average|mittelwert|somme|soma|集計|汇总|요약"
# These are ordinary labels too, so they count only where the numbers bear them out.
_ALL = r"all|overall|both|combined|whole|entire|alle|beide|tous|toutes|tout|ensemble|tod[oa]s|ambos|tutti|все|全体|全部"
STATISTICS = {
    "mean": r"mean|average|avg|mittelwert|durchschnitt|moyenne|media|média|promedio|gemiddelde|среднее|平均",
    "median": r"median|médiane|mediana",
    "sd": r"sd|std|st(?:d|andard)?\.? ?dev(?:iation)?",
    "min": r"min(?:imum)?",
    "max": r"max(?:imum)?",
    "count": r"n|count|(?:number of )?(?:rows|records)|row count|anzahl",
}

_SIGNS = " *:.=_-–—()[]<>"
_LONGEST = 100  # characters of a label; longer cells are prose
_ANY = f"{_TOTAL}|{_SUBTOTAL}|{_ALL}"
# Arrow's first look at cells as they were typed: some such word begins or ends them.
CANDIDATE = rf"^[\W_]*(?:{_ANY})|(?:{_ANY})[\W_]*$|^\W*(?:{'|'.join(STATISTICS.values())})\W*$"
CANDIDATE = CANDIDATE.replace("[- ]", r"[-\s]").replace(" ", r"[\s\pZ]")

_QUALIFIED = rf"({_TOTAL})(?: ?[:(]| [-–—] | (?:for|all)\b)"
_BEGINS = rf"({_ANY})(?:[ _]+(.*))?"
_ENDS = rf"(.+?)(?:[-–—:,( _]+|(?=[\u3000-\ud7ff]))({_ANY})"


@dataclass(frozen=True)
class Word:
    """A word in a label that may mark a total.

    Attributes
    ----------
    text : str
        The word, or a key of `STATISTICS`.
    sure : bool
        Whether the label says so by itself, as "Total" and "Total: Account" do, but "Total Recall" does not.
    group : str or None
        The rest of the label. If other rows have that as their label, this row is their subtotal.
    """

    text: str
    sure: bool = False
    group: str | None = None


@lru_cache(maxsize=4096)
def total_word(label: str) -> Word | None:
    """What in a label may mark a row that sums up others."""
    if len(label) > _LONGEST or not any(map(str.isalpha, label)):
        return None
    text = folded(label).strip(_SIGNS)
    for name, pattern in STATISTICS.items():
        if re.fullmatch(pattern, text):
            return Word(name)
    if not re.search(_ANY, text):  # most labels, which need not wait for the other patterns to compile
        return None
    if re.fullmatch(_TOTAL, text):
        return Word(text, sure=True)
    if found := re.match(_QUALIFIED, text):
        return Word(found[1], sure=True, group=text)
    if (ending := re.fullmatch(_ENDS, text)) and names_subtotal(ending[2]):
        return Word(ending[2], group=ending[1])
    if found := re.fullmatch(_BEGINS, text):
        return Word(found[1], group=found[2] if names_subtotal(found[1]) else None)
    return Word(ending[2]) if ending else None


def names_subtotal(word: str) -> bool:
    """Whether a word beside a group's label names the group's total."""
    return bool(re.fullmatch(f"{_TOTAL}|{_SUBTOTAL}", word))
