"""What a column's name or label suggests, in the languages in which most surveys are published."""

import re
from unicodedata import normalize

IDENTIFIER = (
    r"\b(id|uuid|serial(no)?|seqn|folio|ident\w*|pidp?"
    r"|(case|resp|respondent|pers|person|row|record|interview) ?(id|no|nr|num|number))\b"
)
_KEY = r"(id|ident\w*|no|nr|nro|num|number|numero|key|code|cod|serial|unique|of|de|del|du)"
_HOME = r"(hh|hhld|hhold|household|hogar|menage|men|haushalts?|domicilio|dwelling|vivienda|h)"
# Matches the whole name, since hh_id is a key and hh_assets is not.
HOUSEHOLD = rf"^(({_KEY} ?)*{_HOME}( ?{_KEY})*(?<!^h)(?<!^men)|hidp|folio|serial(no)?)$"
STRATUM = r"\b(e|sub|pseudo|var|v)?strat(um|a|e|o)?(id)?\b|\b(sdmvstra|varstr|vestr)\b"
CLUSTER = (
    r"(psu|upm)\b|\b(upa|cluster(id)?|conglom\w*|grappe|varunit)\b"
    r"|primary sampling|unidad primaria|enumeration area|^ea( ?(id|no|code))?$"
)
WEIGHT = r"weight|wgh?t|wt\b|\bwt|\bpond|\bpeso\b|\bf?exp[a-z]?\b|\bfactor|gewicht|poids"
REPLICATE = (
    r"\b(rep|brr|jk|jack|boot|bs)\w*(w|wt|wgt|weight)\b|replica|\b(w|wt)\w*(rep|brr|jk|bs)\b"
)
CODE = (
    r"\b(cod|code|codigo|occ|occup\w*|ocupacion|isco|ciuo|soc|industry|nace|naics|isic|ciiu|zip"
    r"|zipcode|postcode|postal|fips|county|country|district|region|municip\w*|comuna|commune)\b"
)
AREA = (
    r"\b(area|zone|zona|zip|zipcode|postcode|postal|plz|tract|[lm]soa|puma|geo(id|code)?|district"
    r"|county|municip\w*|comm?un[ae]|gemeinde|town|city|village|ward|locality|neighbou?rhood)\b"
)
IMPLICATE = r"\b(implic\w*|imputation|imputacion|imp(no|num|nr)?|mi [mj]|im|mult|copy)\b"
TIME = (
    r"\b(wave|round|sweep|period|time|t|date|s?year|yr|quarter|month|week|day|visit|occasion"
    r"|ano|anio|onda|ola|trimestre|mes|annee|vague|jahr|welle)\b"
)
BIRTH = r"birth|\b(dob|born|bdate)\b|\bnac|fnac|nasc|naiss|\bgeb"
BIRTH_DATE = (
    r"\b(dob|bdate|fnac)\b|birth ?(date|day)|(date|day) ?(of)? ?birth"
    r"|\b(fec\w*|dia|data) ?(de )?nas?c|(date|jour) ?(de )?naiss|\bgeb\w*(dat|tag)"
)


def wording(name: str) -> str:
    """In lower case and without accents, with the parts of hh_id, hhID and hh2 as words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    unaccented = normalize("NFKD", spaced).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z]+", " ", unaccented.lower()).strip()
