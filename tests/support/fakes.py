"""Credentials that look real and are not. The repository holds none, so they are made here."""

import string

ALPHABETS = {
    "alnum": string.ascii_letters + string.digits,
    "base32": string.ascii_uppercase + "234567",
    "digit": string.digits,
    "hex": "0123456789abcdef",
}


def characters(random, alphabet, length):
    return "".join(random.choices(ALPHABETS[alphabet], k=length))
