"""Takes the Markdown, HTML and TeX out of an op's documentation. Only the backticks around code stay.

TensorFlow's prose is not valid Markdown: it has bare doctests, `<T>` and `a*b*c`, which a parser would swallow. So only
the forms that are surely markup are touched.
"""

import re
import textwrap

_FENCE = re.compile(r"^[ \t]*```[^\n`]*$\n?(.*?)(?:\n[ \t]*```[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
_CODE_BLOCK = re.compile(r"(\0[^\0]*\0)")  # as `plain` marks it
_TAG = r"</?(?:a|b|br|code|div|em|i|img|p|strong)(?:\s+\w+=[^<>]*)?\s*/?>"
_INLINE = re.compile(
    rf"""(?=[`\[\\$*<@\#])(?:  # which spares most characters the alternatives
        ```(?:python\s)?\s*(?P<fenced>[^`]+?)\s*```
      | (?P<code>`[^`]+`)
      | \[(?P<link>[^\[\]]+)\]\s?\(\s*(?P<address>(?:https?:|\.*/)[^\s()]+(?:\([^\s()]*\)[^\s()]*)?)\)
      | \\\\?\((?P<tex>(?:(?!\\\\?[()]).)+)\\\\?\)
      | \$\$(?P<shown_tex>[^$]+)\$\$
      | \$(?P<short_tex>[^$\n"]+)\$(?!\w)
      | (?<![\w*)\]])(?P<stars>\*\*?)(?P<stressed>[A-Za-z](?:[^*\n]*[^*\s])?)(?P=stars)(?![\w*(])
      | {_TAG} | @compatibility\(\w+\)\s* | @end_compatibility | ^\#{{2,}}\ )""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_ARGUMENT = r"\{((?:[^{}]|\{[^{}]*\})*)\}"
_TEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:begin|end)\{\w+\}|\\(?:left|right)\b|&", ""),
        (r"\\{4}", ";"),
        (rf"\\(?:text|mathrm|mathbf|operatorname){_ARGUMENT}", r"\1"),
        (rf"\\sqrt{_ARGUMENT}", r"sqrt(\1)"),
        (rf"\\frac{_ARGUMENT}{_ARGUMENT}", r"(\1) / (\2)"),
        (r"\\(?:cdot|times)\b", "*"),
        (r"\\(?=[A-Za-z{}])", ""),
    )
]


def plain(text: str) -> str:
    """Code blocks come out as indented paragraphs. The text must have no NUL character."""
    parts = _CODE_BLOCK.split(_FENCE.sub(lambda found: _marked(found[1]), text))
    parts[::2] = (_DOCTEST.sub(lambda found: _marked(found[0]), part) for part in parts[::2])
    parts = _CODE_BLOCK.split("".join(parts))
    parts[::2] = map(plain_line, parts[::2])
    return re.sub(r"\n\s*\n", "\n\n", "".join(parts).replace("\0", "\n\n")).lstrip("\n").rstrip()


def plain_line(text: str) -> str:
    return _INLINE.sub(_unmarked, text)


def _marked(code: str) -> str:
    return f"\0{textwrap.indent(textwrap.dedent(code), ' ' * 4)}\0"


def _unmarked(found: re.Match[str]) -> str:
    if found["link"]:
        is_usable = found["address"].startswith("http")
        return plain_line(found["link"]) + (f" ({found['address']})" if is_usable else "")
    if formula := found["tex"] or found["shown_tex"] or found["short_tex"]:
        for pattern, replacement in _TEX:
            formula = pattern.sub(replacement, formula)
        return formula.strip()
    if found["fenced"]:
        return f"`{found['fenced']}`"
    return found["code"] or found["stressed"] or ""
