"""What Superset needs for perfql. Add it to your own superset_config.py."""

# Superset has no time grains for a database that it does not know, which it calls "base".
_UNITS = {
    "PT1S": "second",
    "PT1M": "minute",
    "PT1H": "hour",
    "P1D": "day",
    "P1W": "week",
    "P1M": "month",
}
TIME_GRAIN_ADDON_EXPRESSIONS: dict[str, dict[str, str]] = {
    "base": {grain: f"date_trunc('{unit}', {{col}})" for grain, unit in _UNITS.items()}
}
