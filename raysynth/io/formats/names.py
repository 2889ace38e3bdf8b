"""Column names that SPSS, Stata and SAS accept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize


@dataclass(frozen=True)
class Naming:
    most_bytes: int
    illegal: str  # patterns: of a character in a name, and of a whole name
    reserved: str
    tells_case: bool = False

    def legal(self, names: Sequence[str]) -> list[str]:
        """Names that the package takes as they are stay; others change as little as need be."""
        wanted = [self._legal(name) for name in names]
        taken: set[str] = set()
        legal = {}
        for place in sorted(range(len(names)), key=lambda place: wanted[place] != names[place]):
            name, number = wanted[place], 1
            while (key := name if self.tells_case else name.upper()) in taken:
                number += 1
                name = f"{cut(wanted[place], self.most_bytes - len(str(number)) - 1)}_{number}"
            taken.add(key)
            legal[place] = name
        return [legal[place] for place in range(len(names))]

    def _legal(self, name: str) -> str:
        if re.search(self.illegal, name):
            unaccented = re.sub("[\u0300-\u036f]", "", normalize("NFKD", name))
            name = re.sub(self.illegal, "_", unaccented)
        if not (name[:1].isalpha() or name[:1] == "_") or re.fullmatch(self.reserved, name):
            name = f"v{name}"
        return re.sub(r"\.$", "_", cut(name, self.most_bytes))


def cut(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore")


SPSS = Naming(64, r"[^\w.@#$]|\.$", "(?i)_.*|all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with")
PORTABLE = Naming(8, r"[^A-Za-z0-9_]", SPSS.reserved)
STATA = Naming(
    32,
    r"\W",
    r"_(all|b|coef|cons|n|N|pi|pred|rc|se|skip|weight|r_(b|ci|cri|crlb|crub|df|lb|p|se|ub|z|z_abs))"
    r"|alias|byte|double|float|if|in|int|long|str\d.*|strL|using|with",
    tells_case=True,
)
SAS = Naming(32, r"[^A-Za-z0-9_]", "(?i)_(all|character|char|error|n|numeric)_")
