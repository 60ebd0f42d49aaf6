"""The tools: plain functions that do no I/O. A docstring is what the model reads about its tool."""

import calendar
import math
from datetime import date

_KILOMETRES_IN_A_MILE = 1.609344


def add(a: float, b: float) -> float:
    """Sum of two numbers."""
    return a + b


def multiply(a: float, b: float) -> float:
    """Product of two numbers."""
    return a * b


def square_root(number: float) -> float:
    """Square root of a number."""
    return math.sqrt(number)


def miles_to_km(miles: float) -> float:
    """Convert miles to kilometres."""
    return miles * _KILOMETRES_IN_A_MILE


def celsius_to_fahrenheit(celsius: float) -> float:
    """Convert Celsius to Fahrenheit."""
    return celsius * 9 / 5 + 32


def count_words(text: str) -> int:
    """Number of words in a text."""
    return len(text.split())


def reverse_text(text: str) -> str:
    """Write a text backwards."""
    return text[::-1]


def weekday(day: date) -> str:
    """Day of the week of a date."""
    return calendar.day_name[day.weekday()]


def add_percent(number: float, percent: float) -> float:
    """Add a percentage to a number."""
    return number * (1 + percent / 100)


def square(number: float) -> float:
    """Multiply a number by itself."""
    return number * number


def cube_root(number: float) -> float:
    """Cube root of a number."""
    return math.cbrt(number)


def km_to_miles(km: float) -> float:
    """Convert kilometres to miles."""
    return km / _KILOMETRES_IN_A_MILE


def fahrenheit_to_celsius(fahrenheit: float) -> float:
    """Convert Fahrenheit to Celsius."""
    return (fahrenheit - 32) * 5 / 9


def count_letters(text: str) -> int:
    """Number of letters in a text."""
    return sum(map(str.isalpha, text))


def reverse_words(text: str) -> str:
    """Write the words of a text in reverse order."""
    return " ".join(reversed(text.split()))


def week_number(day: date) -> int:
    """Week of the year of a date."""
    return day.isocalendar().week
