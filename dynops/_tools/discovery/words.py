"""Texts, questions and the names of ops as lists of stems."""

import functools
import re
import threading

import Stemmer

_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_VERSION = re.compile(r"[Vv]\d+$")
_WORDS = re.compile(r"[a-z0-9]+")
_TOO_COMMON = """
a an the of to in into for from with by on at as is are be it its that this these those them their there so such
i my me we you your do does did can could should would want need how what which s t don please using use some
given gives tensor tensors tf np numpy torch pytorch op ops
"""
_STOP_WORDS = frozenset(_TOO_COMMON.split())
# In a question, each word of a line also stands for the others.
_ALIKE = """
image picture photo
audio sound wav
text string
largest biggest highest greatest maximum max top best
smallest lowest minimum min least
larger bigger greater higher
smaller shrink downsample
enlarge upsample upscale bigger
average mean avg
sum total
multiply mul times product multiplication
divide div division
subtract sub minus
add plus addition
remove drop delete discard eliminate rid exclude
duplicate repeated dedupe deduplicate unique distinct
join concatenate concat combine merge glue append
split cut chop break divide partition separate
pick select choose fetch take gather extract
make create build generate construct
convert turn change transform cast
check test verify detect whether tell
read load open decode
write save store export
index position location indices
axis axes dimension dim
element entry item value
number numeric
integer int
boolean bool
vector array list
matrix matrices
count many frequency occurrence
random randomly randomize
shuffle permute scramble
reverse flip backwards mirror
same equal identical
almost nearly approximately roughly
nearest closest
length long size
folder directory
group segment category
dataset data examples pipeline
bin bucket
gradient grad backprop backpropagation derivative
logarithm log
regex regexp
variable weights parameter
word token
character letter char
set assign update overwrite replace
normalize normalise standardize
colour color
neighbour neighbor
centre center
grey gray
"""

_stemmer, _lock = Stemmer.Stemmer("english"), threading.Lock()


@functools.lru_cache(maxsize=1 << 14)
def _stem(word: str) -> str:
    with _lock:  # a stemmer serves one thread at a time
        return str(_stemmer.stemWord(word))


def of(text: str) -> list[str]:
    return [_stem(word) for word in _WORDS.findall(text.lower()) if word not in _STOP_WORDS]


def _parts(name: str) -> list[str]:
    return [part.lower() for part in _NAME_PARTS.findall(_VERSION.sub("", name))]


def of_name(op: str) -> list[str]:
    return of(" ".join(_parts(op)))


@functools.cache  # bounded by the number of ops
def joined_parts(op: str) -> list[str]:
    """As people type them: "matmul" and "conv2d". The whole name is the last."""
    parts = _parts(op)
    runs = (parts[start : start + length] for length in (2, 3) for start in range(len(parts) - length + 1))
    return [_stem("".join(run)) for run in (*runs, parts)]


def of_question(text: str) -> list[str]:
    tokens = (
        " ".join(_parts(token)) if token[1:] not in (token[1:].lower(), token[1:].upper()) else token
        for token in text.split()
    )
    return of(" ".join(_VERSION.sub("", token) for token in tokens))


SYNONYMS: dict[str, list[str]] = {}
for _line in _ALIKE.strip().splitlines():
    for _word in of(_line):
        SYNONYMS.setdefault(_word, []).extend(other for other in of(_line) if other != _word)
