"""The dates that a feature can hold. The readers and the model's graph share these patterns."""

_TIME = r"(?:[T ](\d\d?):\d\d.*)?"
# Its groups are three fields in the order that they are written, and the hour.
DATE_PATTERN = rf"^(\d{{4}}|\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d?){_TIME}$"
_DAY, _MONTH = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])"
_FIELDS = {"d": _DAY, "m": _MONTH, "y": r"\d{4}"}
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# Recognised only to tell the user how to write them.
OTHER_DATE_PATTERN = (
    rf"(?i)^(?:\d\d?[- ]{_MONTH_NAME}[- ,]+\d{{2,4}}|{_MONTH_NAME} \d\d?,? \d{{4}}"
    rf"|\d\d?/\d\d?/\d\d){_TIME}$"
)
DATE_ORDERS = ("ymd", "dmy", "mdy")


def valid_date_pattern(order: str) -> str:
    """Matches a missing date, one in this order, and one with the year first."""
    forms = (
        "[-/.]".join(_FIELDS[field] for field in each) for each in dict.fromkeys([order, "ymd"])
    )
    return rf"^(?:(?:{'|'.join(forms)}){_TIME})?$"
