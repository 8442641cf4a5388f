"""Lists and objects as Python, NumPy and pandas print them into a cell, rewritten as JSON.

`ast.literal_eval` will not do: it reads NumPy's `['O' 'B-LOC']` as the one string "OB-LOC".
"""

import ast
import json
import re

_STRING = r"""{0}(?:[^{0}\\\n]|\\[\\'"nrtxuU])*+{0}"""
_PIECE = re.compile(
    "|".join([_STRING.format("'"), _STRING.format('"'), r",\s*dtype=[^)]*", r"[\w.+-]+\(?", r"\S"])
)
_WRAPPER = re.compile(r"(?:array|list|np\.\w+)\(")
_FLOAT = re.compile(r"-?\d+\.\d*(?:e[+-]?\d+)?")
_WORDS = {"None": "null", "nan": "null", "True": "true", "False": "false"}
_WORDS |= {"np.True_": "true", "np.False_": "false"}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


class Abridged(ValueError):
    """The cell has lost part of its list."""


def printed_as_json(printed: str) -> str:
    """What is no literal is passed on, for JSON's parser to refuse."""
    if not printed.lstrip().startswith(("[", "{", "(", "array(")):
        raise ValueError("It is no list or object")
    pieces: list[str] = []
    opened: list[str] = []
    spaced = listed = False
    for match in _PIECE.finditer(printed):
        if (piece := match[0]) in "'\"":
            raise ValueError("A quote is never closed")
        is_outermost = set(opened) == {"["}
        after_value = bool(pieces) and pieces[-1] not in ("[", "{", ",", ":")
        if piece in _CLOSERS.values():
            _close(opened.pop() if opened else "", piece, pieces)
        elif piece in (",", ":"):
            pieces.append(piece)
            listed |= is_outermost
        elif not piece.startswith(","):  # An array's dtype is left out.
            # NumPy prints spaces for commas, but not within an object.
            if after_value and is_outermost and printed[match.start() - 1].isspace():
                pieces.append(",")
                spaced = True
            if piece in _CLOSERS:
                opened.append(piece)
                pieces.append(piece.replace("(", "["))
            elif _WRAPPER.fullmatch(piece):
                opened.append(piece)
            else:
                pieces.append(_scalar(piece))
    if spaced and listed:
        raise ValueError("It lacks a comma")
    return " ".join(pieces)


def _close(opener: str, closer: str, pieces: list[str]) -> None:
    if _CLOSERS.get(opener[-1:]) != closer:
        raise ValueError("Its brackets do not match")
    if opener == "(" and pieces[-1] == ",":  # A tuple of one.
        pieces.pop()
    elif opener == "(" and pieces[-2:-1] == ["["] and pieces[-1] not in "[]":
        raise ValueError("A value in parentheses is no tuple")
    if opener in _CLOSERS:
        pieces.append(closer.replace(")", "]"))


def _scalar(piece: str) -> str:
    if piece == "...":
        raise Abridged("NumPy left out its middle, as '...', when it was printed")
    if len(piece) > 1 and piece[0] in "'\"":
        text = ast.literal_eval(piece) if "\\" in piece else piece[1:-1]
        return json.dumps(text)
    return repr(float(piece)) if _FLOAT.fullmatch(piece) else _WORDS.get(piece, piece)
