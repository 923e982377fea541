"""Stripe's rules for currencies and amounts, which are integers in the currency's minor unit."""

from params import Params
from wire import ApiError

ZERO_DECIMAL = "bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf".split()
THREE_DECIMAL = "bhd jod kwd omr tnd".split()
# Sent with two decimals, which must both be zero.
WHOLE_UNITS = ["isk", "ugx"]
TWO_DECIMAL = """
    aed afn all amd ang aoa ars aud awg azn bam bbd bdt bgn bmd bnd bob brl bsd bwp byn bzd cad cdf chf cny
    cop crc cve czk dkk dop dzd egp etb eur fjd fkp gbp gel gip gmd gtq gyd hkd hnl htg huf idr ils inr jmd
    kes kgs khr kyd kzt lak lbp lkr lrd lsl mad mdl mkd mmk mnt mop mur mvr mwk mxn myr mzn nad ngn nio nok
    npr nzd pab pen pgk php pkr pln qar ron rsd rub sar sbd scr sek sgd shp sos srd szl thb tjs top try ttd
    twd tzs uah usd uyu uzs wst xcd yer zar zmw
""".split()

MINIMUM = {"usd": 50, "eur": 50, "gbp": 30, "jpy": 50}
# Stripe's minimum for the rest depends on exchange rates, which the fake does not have.
OTHER_MINIMUM = 50
MAXIMUM = 99_999_999


def read_currency(params: Params) -> str:
    currency = params.text("currency").lower()
    if currency not in ZERO_DECIMAL + THREE_DECIMAL + WHOLE_UNITS + TWO_DECIMAL:
        raise params.invalid("currency", "a supported three-letter ISO code")
    return currency


def display(amount: int, currency: str) -> str:
    decimals = 0 if currency in ZERO_DECIMAL else 3 if currency in THREE_DECIMAL else 2
    whole, fraction = divmod(amount, 10**decimals)
    return f"{whole:,}.{fraction:0{decimals}} {currency}" if decimals else f"{whole:,} {currency}"


def check_step(amount: int, currency: str, param: str) -> None:
    step = 10 if currency in THREE_DECIMAL else 100 if currency in WHOLE_UNITS else 1
    if amount % step:
        raise ApiError(f"Amounts in {currency} must be evenly divisible by {step}.", param=param)


def check_charge(amount: int, currency: str, param: str) -> None:
    minimum = MINIMUM.get(currency, OTHER_MINIMUM)
    if amount < minimum:
        message = f"Amount must be at least {display(minimum, currency)}."
        raise ApiError(message, code="amount_too_small", param=param)
    if amount > MAXIMUM:
        message = f"Amount must be no more than {display(MAXIMUM, currency)}."
        raise ApiError(message, code="amount_too_large", param=param)
    check_step(amount, currency, param)
