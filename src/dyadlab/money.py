"""Sums of money as text. They are in whatever currency a study gives its prices in."""


def money(amount: float) -> str:
    """Write an amount to the cent, or a small one to two significant digits."""
    if amount >= 0.1 or not amount:
        return f"{amount:,.2f}"
    exponent = int(f"{amount:.1e}".partition("e")[2])
    return f"{amount:.{1 - exponent}f}"
