"""Which ops a question is about.

A word counts by how rare it is, as in BM25, and by the best place in which an op has it. An op then gains for words
that stand together in both texts, and loses for being a kind of op that the question does not ask for.
"""

import collections
import itertools
import math
import re
from collections.abc import Iterator, Mapping

from dynops._core.schema import prose, records
from dynops._core.schema.spec import Spec
from dynops._tools.discovery import public, words

# How much a word counts, by where an op has it.
_NAME, _START_OF_PURPOSE, _PURPOSE, _FUNCTION_NAME, _SUMMARY, _DESCRIPTION = 0.8, 1.0, 0.9, 0.9, 0.45, 0.2
_FIRST_WORDS = 4
_AGAIN = 0.1  # of what each further place counts
_SYNONYM, _ABBREVIATION = 0.75, 0.6
_PAIR = 0.25  # of the rarity of two words, if they stand together
_CHARACTERS = 400  # that are read of a description or a docstring
# Factors of an op's score.
_NOT_ASKED_FOR, _NO_FUNCTION, _SUPERSEDED, _NO_PURPOSE, _SAME_FAMILY = 0.8, 0.85, 0.75, 0.7, 0.7
_OTHER_WORD, _ONLY_ITS_NAME = 0.98, 1.3  # for each word of a name that was not asked; for a question that is the name
_WHOLE_NAME = 0.15  # what an op gains if the question has every word of its name
# An op with one of these in its name is for those who ask for it.
_KINDS = frozenset(
    words.of(
        "sparse ragged quantized grad gradient backprop stateless stateful xla tpu boosted collective debug reader "
        "list array queue stage unstage dataset iterator resource summary fused experimental legacy anonymous"
    )
)
_FAMILY = re.compile(r"(?:Experimental)?(.+?)(?:[Vv](\d))?")


def _family(op: str) -> tuple[str, int]:
    """What its versions share of their names, and its own version."""
    name, version = _FAMILY.fullmatch(op).groups()  # type: ignore[union-attr]
    return name, 0 if op.startswith("Experimental") else int(version or 1)


class Index:
    """Look-up tables from the stems of words to ops."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self._weights: dict[str, dict[str, float]] = collections.defaultdict(dict)
        self._pairs: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
        self._names = {op: words.of_name(op) for op in specs}
        self._name_parts = {part for name in self._names.values() for part in name}
        self._families = {op: _family(op) for op in specs}
        newest = dict(sorted(self._families.values()))
        self._factors: dict[str, float] = {}
        for op, spec in specs.items():
            self._add(op, spec)
            family, version = self._families[op]
            factor = 1 if public.users(op) else _SUPERSEDED if version < newest[family] else _NO_FUNCTION
            self._factors[op] = factor * (1 if records.docs(op).purpose else _NO_PURPOSE)

    def _add(self, op: str, spec: Spec) -> None:
        summary, description = prose.overview(spec)
        functions = public.standing_for(op)
        summaries, descriptions = [summary], [description]
        for function in set(functions.values()):
            first, _, rest = (function.__doc__ or "").strip().partition("\n\n")
            summaries.append(first)
            descriptions.append(rest)
        purpose = words.of(records.docs(op).purpose)
        places = [
            (_NAME, [*self._names[op], *words.joined_parts(op)]),
            (_START_OF_PURPOSE, purpose[:_FIRST_WORDS]),
            (_PURPOSE, purpose[_FIRST_WORDS:]),
            (_FUNCTION_NAME, words.of(" ".join(name.rpartition(".")[2] for name in functions))),
            (_SUMMARY, words.of(" ".join(summaries))),
            (_DESCRIPTION, words.of(" ".join(text[:_CHARACTERS] for text in descriptions))),
        ]
        for weight, stems in places:
            for stem in set(stems):
                found = self._weights[stem]
                earlier = found.get(op)
                found[op] = weight if earlier is None else max(earlier, weight) + _AGAIN * min(earlier, weight)
        for pair in (*itertools.pairwise(purpose), *itertools.pairwise(self._names[op])):
            self._pairs[pair].add(op)

    def _spellings(self, word: str) -> Iterator[tuple[str, float]]:
        yield word, 1.0
        yield from ((other, _SYNONYM) for other in words.SYNONYMS.get(word, ()))
        if len(word) > 3 and word not in self._weights:  # it may be cut short, or spelt out where a name is not
            parts = (part for part in self._name_parts if len(part) > 2)
            yield from ((part, _ABBREVIATION) for part in parts if part.startswith(word) or word.startswith(part))

    def _rarity(self, stem: str) -> float:
        count = sum(weight if weight < 1 else 1 for weight in self._weights.get(stem, {}).values())
        return math.log(1 + len(self._names) / (count + 5))

    def scores(self, text: str) -> dict[str, float]:
        """A positive score for each op that has any of the words."""
        asked = words.of_question(text)
        found: dict[str, float] = collections.defaultdict(float)
        spelt: set[str] = set()
        for word in dict.fromkeys(asked):
            best: dict[str, float] = {}
            rarity = self._rarity(word)
            for spelling, share in self._spellings(word):
                spelt.add(spelling)
                worth = share * min(self._rarity(spelling), rarity)
                for op, weight in self._weights.get(spelling, {}).items():
                    best[op] = max(best.get(op, 0), worth * weight)
            for op, score in best.items():
                found[op] += score
        for pair in set(itertools.pairwise(asked)):
            gain = _PAIR * sum(map(self._rarity, pair))
            for op in self._pairs.get(pair, ()):
                found[op] += gain
        return self._spread({op: score * self._fit(op, spelt, len(asked)) for op, score in found.items()})

    def _fit(self, op: str, asked: set[str], length: int) -> float:
        """A factor for how much of the op's name the question has. `length` is the question's, in words."""
        name = self._names[op]
        is_spelt_whole = not asked.isdisjoint(words.joined_parts(op)[-1:])
        unasked = [] if is_spelt_whole else [part for part in name if part not in asked]
        share = 1 - len(unasked) / len(name) if name else 0
        factor = self._factors[op] * (1 + _WHOLE_NAME * share) * _OTHER_WORD ** len(unasked)
        if not unasked and length <= len(name):
            return factor * _ONLY_ITS_NAME
        return factor * _NOT_ASKED_FOR ** len(_KINDS.intersection(unasked))

    def _spread(self, scores: dict[str, float]) -> dict[str, float]:
        """So that the versions of one op do not fill the first places."""
        seen: collections.Counter[str] = collections.Counter()
        for op in sorted(scores, key=lambda op: (-scores[op], -self._families[op][1])):
            family = self._families[op][0]
            scores[op] *= _SAME_FAMILY ** seen[family]
            seen[family] += 1
        return scores
